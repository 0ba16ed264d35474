"""Reading a site's file, with errors that name the key."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from motserve_client.watcher.config.settings import (
    SERVER_KEYS,
    CameraSettings,
    GroundSettings,
    LineSettings,
    MaskSettings,
    MovementSettings,
    OutputSettings,
    PageSettings,
    SiteSettings,
    Table,
    ZoneSettings,
)
from motserve_client.watcher.errors import SiteError

TABLES: dict[str, type[Table]] = {
    "output": OutputSettings,
    "page": PageSettings,
    "cameras": CameraSettings,
    "lines": LineSettings,
    "zones": ZoneSettings,
    "masks": MaskSettings,
    "movements": MovementSettings,
    "ground": GroundSettings,
}
CONNECTION_KEYS = ("server", *SERVER_KEYS, "page")
ANY_CAMERA = "rtsp://camera.invalid"
#: Pydantic speaks of Python's types, and the file's author knows TOML's.
MESSAGES = {
    "missing": "this is missing",
    "tuple_type": "must be a list: [1, 2] for values, and [[double.brackets]] for tables",
    "model_type": "must be a table",
    "too_long": "has too many items",
}


class SettingError(SiteError):
    """`cause` is its message without the file and the key."""

    def __init__(self, path: Path, key: str, cause: str) -> None:
        super().__init__(": ".join(filter(None, (str(path), key, cause))))
        self.cause = cause.removeprefix("points: ")


def read_text(path: Path) -> str:
    """The file with its own line ends, or SiteError."""
    return decode(read_bytes(path), path)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SiteError(f"cannot read {path}: {error.strerror}") from None


def decode(content: bytes, path: Path) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SiteError(f"{path} is not UTF-8 text: save it as UTF-8") from None


def read_site(path: Path) -> SiteSettings:
    """The settings in a file, or SiteError."""
    return parse_site(read_text(path), path)


def read_site_offline(path: Path) -> SiteSettings:
    """Less all that is only for connecting, so that whoever reads the history needs no password's variable."""
    tables = {key: value for key, value in _tables(read_text(path), path).items() if key not in CONNECTION_KEYS}
    if isinstance(output := tables.get("output"), dict):
        tables["output"] = {"events": output.get("events")}
    for camera in cameras if isinstance(cameras := tables.get("cameras"), list) else ():
        if isinstance(camera, dict) and "://" in str(camera.get("source")):
            camera["source"] = ANY_CAMERA
    return _validate(tables, path)


def parse_site(text: str, path: Path) -> SiteSettings:
    """The settings in the text of the file at `path`. A SiteError quotes no value that could be a password."""
    return _validate(_tables(text, path), path)


def _tables(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise SiteError(f"{path} is not valid TOML: {error}") from None


def _validate(tables: dict[str, Any], path: Path) -> SiteSettings:
    try:
        return SiteSettings.model_validate(tables, context={"folder": path.absolute().parent})
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, and is the better clue.
        first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise SettingError(path, _key(first, tables), _message(first)) from None


def _key(details: ErrorDetails, tables: Any) -> str:
    """Such as cameras['door'].lines['entrance'].points[1], with names in place of numbers where there are any."""
    key = ""
    for part in details["loc"]:
        try:
            tables = tables[part]
        except (LookupError, TypeError):
            tables = None
        if isinstance(part, int):
            name = tables.get("name") if isinstance(tables, dict) else None
            key += f"[{name!r:.60}]" if isinstance(name, str) else f"[{part}]"
        else:
            key += f".{part}" if part.isidentifier() else f".{part!r:.60}"
    return key.removeprefix(".")


def _message(details: ErrorDetails) -> str:
    if details["type"] != "extra_forbidden":
        return MESSAGES.get(details["type"], details["msg"].removeprefix("Value error, "))
    *parents, key = (part for part in details["loc"] if isinstance(part, str))
    fields = (TABLES[parents[-1]] if parents else SiteSettings).model_fields
    known = [field.alias or name for name, field in fields.items()]
    if key not in SiteSettings.model_fields and (close := difflib.get_close_matches(key, known, n=1)):
        return f"there is no such key; did you mean {close[0]}?"
    return f"there is no such key here; there are {', '.join(known)}"
