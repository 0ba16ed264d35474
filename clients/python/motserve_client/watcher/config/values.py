"""The kinds of value in a site's file, and their checks. No error quotes a value that could be a secret."""

import datetime
import os
import re
import zoneinfo
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, unquote, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from motserve_client.errors import SourceError
from motserve_client.sources import check_source

VARIABLE = re.compile(r"\$\{(\w+)\}")
STANDARD_OUTPUT = "-"
EVENT_SUFFIXES = (".jsonl", ".csv")
DATE = "{date}"
DEFAULT_TOPIC = "motserve"
MAX_NAME_CHARACTERS = 100


def _expand(text: str) -> str:
    """Put in each ${VARIABLE}. In a URL's user or password it is escaped, so that it may hold any character."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ValueError(f"the environment variable {match[1]} is not set")
        before, after = text[: match.start()], text[match.end() :]
        follows_host = re.search(r"://[^/]*\.[^/:]*(:\d+)?/", before)
        is_login = "://" in before and "@" in after and not follows_host
        return quote(os.environ[match[1]], safe=":") if is_login else os.environ[match[1]]

    return VARIABLE.sub(value, text)


def _locate(text: Any, info: ValidationInfo) -> Path:
    """A relative path starts at the site's file, wherever the watcher was started."""
    if not isinstance(text, str) or not text:
        raise ValueError("must be a path, in quotes")
    assert info.context
    if "://" in (expanded := _expand(text)) or "\0" in expanded:
        raise ValueError("must be a path on this machine")
    return info.context["folder"] / os.path.expanduser(expanded)  # noqa: PTH111 (That of pathlib can raise.)


def _check_source(source: Any, info: ValidationInfo) -> str:
    if type(source) not in (str, int):
        raise ValueError("must be a URL or a path in quotes, or a camera's index")
    text = _expand(str(source))
    if isinstance(source, str) and "://" not in text and os.access(path := _locate(source, info), os.F_OK):
        return str(path)
    return text if is_camera(source if isinstance(source, int) else text) else str(_locate(source, info))


def is_camera(source: str | int, fps: float | None = None, has_detections: bool = False) -> bool:
    try:
        return check_source(source, fps, has_detections)
    except SourceError as error:
        raise ValueError(str(error)) from None


def _check_server(address: str) -> str:
    if "@" in address:
        raise ValueError("must be HOST:PORT, with no user or password; token_file names the token's file")
    return address


def _check_events(text: str, info: ValidationInfo) -> str:
    if text == STANDARD_OUTPUT:
        return text
    if (path := _locate(text, info)).suffix.lower() not in EVENT_SUFFIXES:
        raise ValueError(f'must end in {" or ".join(EVENT_SUFFIXES)}, or be "-" for standard output')
    if unknown := re.search(r"\{\w*\}", VARIABLE.sub("", text).replace(DATE, "")):
        raise ValueError(f"only {DATE} is filled in, and not {unknown[0]}")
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
        if "#" in text:
            raise ValueError(
                "a topic cannot hold + or #; in a password, write # as %23"
                if "mqtt" in schemes
                else "nothing after a # is sent; in a password, write it as %23"
            )
        return text

    return AfterValidator(check)


def topic_of(url: str) -> str:
    """All that follows the slash after a broker's address."""
    return unquote(urlsplit(url).path.removeprefix("/")) or DEFAULT_TOPIC


def _check_broker(url: str) -> str:
    if re.search(r"[+#\0]", topic_of(url)):
        raise ValueError("a topic cannot hold + or #")
    if "?" in url:
        raise ValueError("a broker's URL takes no options; in a topic or a password, write ? as %3F")
    if urlsplit(url).password and not urlsplit(url).username:
        raise ValueError("a password needs a user")
    return url


def _check_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _check_classes(names: Any) -> Any:
    if names == []:
        raise ValueError("an empty list would count nothing; leave it out for all classes")
    return [str(name) if type(name) is int else name for name in names] if isinstance(names, list) else names


def _check_name(name: str) -> str:
    if not name.strip() or len(name) > MAX_NAME_CHARACTERS or re.search(r"[\0-\x1f\x7f-\x9f\u2028\u2029]", name):
        raise ValueError(f"must be one line of 1 to {MAX_NAME_CHARACTERS} characters")
    return name


def _check_directions(names: tuple[str, str]) -> tuple[str, str]:
    if names[0] == names[1]:
        raise ValueError("the two names must differ")
    return names


def _check_timezone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        hint = "" if zoneinfo.available_timezones() else "; this machine knows none, so install tzdata"
        raise ValueError(f'must be the name of a time zone, such as "Europe/Berlin"{hint}') from None
    return name


def _check_moment(value: Any) -> datetime.datetime:
    with suppress(ValueError):
        moment = datetime.datetime.fromisoformat(value) if isinstance(value, str) else value
        if isinstance(moment, datetime.datetime) and 1971 <= moment.year < 3000:
            return moment
    raise ValueError("must be a date with a time, such as 2026-10-25T02:30:00+02:00")


def _check_prefix(value: Any) -> Any:
    if not (isinstance(value, bool) or (isinstance(value, str) and re.fullmatch(r"[^+#\0]*[^+#\0/]", value))):
        raise ValueError('must be true, false, or a discovery prefix such as "homeassistant"')
    return value


def check_unique(names: Iterable[str], what: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two {what} have the name {repeated[0]!r}")


Text = Annotated[str, AfterValidator(_expand)]
File = Annotated[Path, BeforeValidator(_locate)]
Name = Annotated[str, AfterValidator(_check_name)]
Number = Annotated[float, BeforeValidator(_check_number)]
Score = Annotated[Number, Field(ge=0, le=1)]
Margin = Annotated[Number, Field(ge=0, le=2)]
Classes = Annotated[tuple[str, ...], BeforeValidator(_check_classes)]
Directions = Annotated[tuple[Name, Name], AfterValidator(_check_directions)]
FrameInterval = Annotated[int, BeforeValidator(_check_number), Field(ge=1, le=1000)]
Location = Annotated[str, BeforeValidator(_check_source), Field(repr=False)]
EventsFile = Annotated[str, AfterValidator(_check_events)]
BrokerUrl = Annotated[Text, _url_of("mqtt", "mqtts"), AfterValidator(_check_broker)]
WebhookUrl = Annotated[Text, _url_of("http", "https")]
Address = Annotated[Text, AfterValidator(_check_server)]
TimeZoneName = Annotated[str, AfterValidator(_check_timezone)]
Moment = Annotated[datetime.datetime, BeforeValidator(_check_moment)]
Discovery = Annotated[bool | str, BeforeValidator(_check_prefix)]
