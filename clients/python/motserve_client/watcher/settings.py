"""The keys of a site's file, and the values that each may have. docs/sites.md describes them."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import quote, urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from motserve_client.analytics import Line, Mask, Shape, Zone
from motserve_client.analytics.shapes import LINE_MARGIN, ZONE_MARGIN
from motserve_client.analytics.sightings import Anchor, Point
from motserve_client.connection import TOKEN_PATTERN, is_loopback
from motserve_client.motchallenge import read_lines
from motserve_client.sources import CAMERA_INDEX
from motserve_client.watcher.errors import SiteError

VARIABLE = re.compile(r"\$\{(\w+)\}")
STANDARD_OUTPUT = "-"
EVENT_SUFFIXES = (".jsonl", ".csv")
MAX_NAME_CHARACTERS = 100


def _expand(text: str) -> str:
    """Put in each ${VARIABLE}. In a URL's user or password it is escaped, so that it may hold any character."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ValueError(f"the environment variable {match[1]} is not set")
        is_login = "://" in text[: match.start()] and "@" in text[match.end() :]
        return quote(os.environ[match[1]], safe=":") if is_login else os.environ[match[1]]

    return VARIABLE.sub(value, text)


def _locate(text: Any, info: ValidationInfo) -> Path:
    """A relative path starts at the site's file, wherever the watcher was started."""
    if not isinstance(text, str) or not text:
        raise ValueError("must be a path, in quotes")
    assert info.context
    return info.context["folder"] / Path(_expand(text)).expanduser()


def _check_source(source: Any, info: ValidationInfo) -> str:
    if type(source) not in (str, int):
        raise ValueError("must be a URL or a path in quotes, or a camera's index")
    text = _expand(str(source))
    return text if "://" in text or CAMERA_INDEX.fullmatch(text) else str(_locate(str(source), info))


def _check_events(text: str, info: ValidationInfo) -> str:
    if text == STANDARD_OUTPUT:
        return text
    if (path := _locate(text, info)).suffix.lower() not in EVENT_SUFFIXES:
        raise ValueError(f'must end in {" or ".join(EVENT_SUFFIXES)}, or be "-" for standard output')
    return str(path)


def _url_of(*schemes: str) -> AfterValidator:
    def check(text: str) -> str:
        try:
            url = urlsplit(text)
            is_valid = url.scheme in schemes and url.hostname and url.port != 0
        except ValueError:  # Its message may quote a password.
            is_valid = False
        if not is_valid:
            raise ValueError(f"must be a URL that starts with {':// or '.join(schemes)}:// and names a host")
        return text

    return AfterValidator(check)


def _check_topic(url: str) -> str:
    if "#" in url or "+" in urlsplit(url).path:
        raise ValueError("a topic cannot hold + or #; in a password, write # as %23")
    return url


def _check_name(name: str) -> str:
    if not name.strip() or len(name) > MAX_NAME_CHARACTERS or re.search(r"[\0-\x1f\x7f-\x9f\u2028\u2029]", name):
        raise ValueError(f"must be one line of 1 to {MAX_NAME_CHARACTERS} characters")
    return name


def _check_directions(names: tuple[str, str]) -> tuple[str, str]:
    if names[0] == names[1]:
        raise ValueError("the two names must differ")
    return names


def _check_unique(names: Iterable[str], what: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two {what} have the name {repeated[0]!r}")


Text = Annotated[str, AfterValidator(_expand)]
File = Annotated[Path, BeforeValidator(_locate)]
Name = Annotated[str, AfterValidator(_check_name)]
Score = Annotated[float, Field(ge=0, le=1)]
Margin = Annotated[float, Field(ge=0, le=2)]


class Table(BaseModel):
    """A misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


class ShapeSettings(Table):
    kind: ClassVar[type[Shape]]
    name: Name
    points: Annotated[tuple[Point, ...], Field(max_length=200)]
    classes: tuple[str, ...] = ()

    def build(self) -> Shape:
        return self.kind(**dict(self))

    @model_validator(mode="after")
    def _check_points(self) -> Self:
        try:
            self.build()
        except ValueError as error:
            raise ValueError(f"points: {error}") from None
        return self


class LineSettings(ShapeSettings):
    kind = Line
    directions: Annotated[tuple[Name, Name], AfterValidator(_check_directions)] = Line.directions
    margin: Margin = LINE_MARGIN


class ZoneSettings(ShapeSettings):
    kind = Zone
    margin: Margin = ZONE_MARGIN


class MaskSettings(ShapeSettings):
    kind = Mask
    name: Name = "mask"


class CameraSettings(Table):
    name: Name
    source: Annotated[str, BeforeValidator(_check_source), Field(repr=False)]
    classes: tuple[str, ...] = ()
    anchor: Anchor = "bottom"
    detections: File | None = None
    fps: Annotated[float, Field(gt=0)] | None = None
    detect_every: Annotated[int, Field(ge=1, le=1000)] | None = None
    fine_match: bool = True
    low_score: Score | None = None
    high_score: Score | None = None
    birth_score: Score | None = None
    lines: tuple[LineSettings, ...] = ()
    zones: tuple[ZoneSettings, ...] = ()
    masks: tuple[MaskSettings, ...] = ()

    def shapes(self) -> list[Shape]:
        return [shape.build() for shape in (*self.lines, *self.zones, *self.masks)]

    def without_shapes(self) -> Self:
        """All that cannot change while its stream is open."""
        return self.model_copy(update={"lines": (), "zones": (), "masks": ()})

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_unique((line.name for line in self.lines), "lines")
        _check_unique((zone.name for zone in self.zones), "zones")
        if self.detections and (self.classes or (self.detect_every or 1) > 1):
            raise ValueError("detections goes with neither classes nor detect_every")
        return self


class OutputSettings(Table):
    events: Annotated[str, AfterValidator(_check_events)] | None = None
    mqtt: Annotated[Text, _url_of("mqtt", "mqtts"), AfterValidator(_check_topic)] | None = Field(
        default=None, repr=False
    )
    webhook: Annotated[Text, _url_of("http", "https")] | None = Field(default=None, repr=False)


class PageSettings(Table):
    host: Text = "127.0.0.1"
    token_file: File | None = None
    tls_certificate: File | None = None
    tls_key: File | None = None
    insecure: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.tls_certificate) != bool(self.tls_key):
            raise ValueError("tls_certificate and tls_key go together")
        if not is_loopback(self.host) and not (self.token_file and (self.tls_key or self.insecure)):
            raise ValueError(
                "a host that other machines can reach needs token_file, tls_certificate and tls_key; "
                "behind a proxy that does the TLS, token_file and insecure = true"
            )
        return self


class SiteSettings(Table):
    server: Text | None = None
    token_file: File | None = None
    tls: bool = False
    ca_certificate: File | None = None
    insecure: bool = False
    state: File = Field("state", validate_default=True)
    max_state_megabytes: Annotated[float, Field(ge=1)] = 256
    output: OutputSettings = OutputSettings()
    page: PageSettings = PageSettings()
    cameras: tuple[CameraSettings, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.cameras:
            raise ValueError("cameras: a site needs at least one")
        _check_unique((camera.name for camera in self.cameras), "cameras")
        return self


def read_tokens(path: Path, key: str) -> list[str]:
    """A token file's lines, as the server reads its own. Raises ClientError."""
    tokens = [line.strip() for line in read_lines(path) if line.strip()]
    if not tokens or not all(re.fullmatch(TOKEN_PATTERN, token) for token in tokens):
        raise SiteError(f"{key}: {path} must hold a token on each line, in printable ASCII with no spaces")
    return tokens
