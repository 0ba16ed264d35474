"""The keys of a site's file, and how they go together. docs/sites.md describes them."""

import datetime
import hashlib
import json
import re
import zoneinfo
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from motserve_client.analytics import Ground, Line, Mask, Movement, Shape, Zone
from motserve_client.analytics.layout import Layout
from motserve_client.analytics.shapes import LINE_MARGIN, ZONE_MARGIN
from motserve_client.analytics.sightings import Anchor, Point
from motserve_client.connection import TOKEN_PATTERN, is_loopback
from motserve_client.motchallenge import read_lines
from motserve_client.watcher.config.values import (
    Address,
    BrokerUrl,
    Classes,
    Directions,
    Discovery,
    EventsFile,
    File,
    FrameInterval,
    Location,
    Margin,
    Moment,
    Name,
    Number,
    Score,
    Text,
    TimeZoneName,
    WebhookUrl,
    check_unique,
    is_camera,
)
from motserve_client.watcher.errors import SiteError

SERVER_KEYS = ("token_file", "tls", "ca_certificate", "insecure")


class Table(BaseModel):
    """A misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


class ShapeSettings(Table):
    kind: ClassVar[type[Shape]]
    name: Name
    points: Annotated[tuple[Point, ...], Field(max_length=200)]
    classes: Classes = ()

    def build(self) -> Shape:
        return self.kind(**self.model_dump(exclude={"alert_picture"}))

    @property
    def place(self) -> tuple[object, ...]:
        return self.points

    @model_validator(mode="after")
    def _check_points(self) -> Self:
        try:
            self.build()
        except ValueError as error:
            raise ValueError(f"points: {error}") from None
        return self


class LineSettings(ShapeSettings):
    kind = Line
    directions: Directions = Line.directions
    margin: Margin = LINE_MARGIN


class ZoneSettings(ShapeSettings):
    kind = Zone
    margin: Margin = ZONE_MARGIN
    alert_after_seconds: Annotated[Number, Field(ge=0)] | None = None
    alert_picture: bool = False

    @model_validator(mode="after")
    def _check_alert(self) -> Self:
        if self.alert_picture and self.alert_after_seconds is None:
            raise ValueError("alert_picture needs alert_after_seconds")
        return self


class MaskSettings(ShapeSettings):
    kind = Mask
    name: Name = "mask"


class MovementSettings(Table):
    name: Name
    start: Name = Field(alias="from")
    end: Name = Field(alias="to")

    def build(self) -> Movement:
        return Movement(self.name, self.start, self.end)

    @property
    def place(self) -> tuple[object, ...]:
        return self.start, self.end


class GroundSettings(Table):
    name: ClassVar[str] = "ground"
    points: Annotated[tuple[Point, ...], Field(max_length=16)]
    metres: Annotated[tuple[Point, ...], Field(max_length=16)]

    def build(self) -> Ground:
        return Ground(self.points, self.metres)

    @property
    def place(self) -> tuple[object, ...]:
        return self.points

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.build()
        return self


class CameraSettings(Table):
    name: Name
    source: Location
    classes: Classes = ()
    anchor: Anchor = "bottom"
    detections: File | None = None
    fps: Annotated[Number, Field(gt=0)] | None = None
    detect_every: FrameInterval | None = None
    fine_match: bool = True
    low_score: Score | None = None
    high_score: Score | None = None
    birth_score: Score | None = None
    lines: tuple[LineSettings, ...] = ()
    zones: tuple[ZoneSettings, ...] = ()
    masks: tuple[MaskSettings, ...] = ()
    movements: tuple[MovementSettings, ...] = ()
    ground: GroundSettings | None = None
    started_at: Moment | None = None
    _zone: datetime.tzinfo | None = None

    @property
    def zone(self) -> datetime.tzinfo | None:
        """The site's time zone. None is the machine's."""
        return self._zone

    @property
    def digest(self) -> str:
        """Defaults are left out, so that a key that a later version adds changes nothing."""
        values = self.model_dump(mode="json", exclude={"source", "detections"}, exclude_defaults=True)
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()

    @property
    def is_live(self) -> bool:
        """A recording's path is absolute."""
        return not Path(self.source).is_absolute()

    def shapes(self) -> list[Shape]:
        return [shape.build() for shape in (*self.lines, *self.zones, *self.masks)]

    def layout(self) -> list[Shape | Movement | Ground]:
        """All that its analytics are given."""
        return [
            *self.shapes(),
            *(one.build() for one in self.movements),
            *([self.ground.build()] if self.ground else []),
        ]

    def without_shapes(self) -> Self:
        """All that cannot change while its stream is open."""
        return self.model_copy(update={"lines": (), "zones": (), "masks": (), "movements": (), "ground": None})

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_unique((line.name for line in self.lines), "lines")
        check_unique((zone.name for zone in self.zones), "zones")
        check_unique((movement.name for movement in self.movements), "movements")
        Layout(self.layout())
        if self.is_live and self.started_at:
            raise ValueError("started_at is for a recording; a camera's events have the machine's time")
        if self.detections and (self.classes or (self.detect_every or 1) > 1):
            raise ValueError("detections goes with neither classes nor detect_every")
        if self.is_live:
            is_camera(int(self.source) if self.source.isdecimal() else self.source, self.fps, bool(self.detections))
        for shape in self.shapes():
            if self.detections and shape.named_classes:
                raise ValueError(f"classes of {shape.name!r}: a detection file's classes are numbers, such as [0, 2]")
            if self.classes and (untracked := [name for name in shape.classes if name not in self.classes]):
                raise ValueError(f"classes of {shape.name!r}: {untracked[0]!r} is not among the camera's classes")
        return self


class OutputSettings(Table):
    events: EventsFile | None = None
    mqtt: BrokerUrl | None = Field(default=None, repr=False)
    webhook: WebhookUrl | None = Field(default=None, repr=False)
    webhook_redirects_when_done: bool = False
    home_assistant: Discovery | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.home_assistant and not self.mqtt:
            raise ValueError("home_assistant needs mqtt")
        if self.webhook_redirects_when_done and not self.webhook:
            raise ValueError("webhook_redirects_when_done needs webhook")
        return self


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
    server: Address | None = None
    token_file: File | None = None
    tls: bool = False
    ca_certificate: File | None = None
    insecure: bool = False
    state: File = Field("state", validate_default=True)
    max_state_megabytes: Annotated[Number, Field(ge=1)] = 256
    timezone: TimeZoneName | None = None
    history_years: Annotated[Number, Field(gt=0, le=100)] = 3
    alert_days: Annotated[Number, Field(gt=0, le=3660)] = 7
    output: OutputSettings = OutputSettings()
    page: PageSettings = PageSettings()
    cameras: tuple[CameraSettings, ...]

    @property
    def zone(self) -> datetime.tzinfo | None:
        """None is the machine's."""
        return zoneinfo.ZoneInfo(self.timezone) if self.timezone else None

    def files_in_use(self) -> set[Path]:
        """Those that a report could be written over by mistake."""
        paths = self.output.events, *(camera.detections for camera in self.cameras)
        return {Path(path).resolve() for path in paths if path}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.cameras:
            raise ValueError("cameras: a site needs at least one")
        check_unique((camera.name for camera in self.cameras), "cameras")
        for camera in self.cameras:
            camera._zone = self.zone
        if not self.server and (idle := [key for key in SERVER_KEYS if getattr(self, key)]):
            raise ValueError(f"{idle[0]} is for reaching a server, and the file names none; the page's is under [page]")
        if self.output.events in [str(camera.detections) for camera in self.cameras if camera.detections]:
            raise ValueError("output.events: it is a camera's detections")
        return self


def read_tokens(path: Path, key: str) -> list[str]:
    """A token file's lines, as the server reads its own. Raises ClientError."""
    tokens = [line.strip() for line in read_lines(path) if line.strip()]
    if not tokens or not all(re.fullmatch(TOKEN_PATTERN, token) for token in tokens):
        raise SiteError(f"{key}: {path} must hold a token on each line, in printable ASCII with no spaces")
    return tokens
