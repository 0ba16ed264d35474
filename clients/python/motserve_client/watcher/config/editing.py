"""Changing one shape in a site's file, and nothing else: comments, order and ${VARIABLES} stay as they are."""

import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import tomlkit
from tomlkit.items import AoT, Comment, Item, Table, Whitespace

from motserve_client.analytics.sightings import Point
from motserve_client.watcher.config import settings
from motserve_client.watcher.config.site_file import decode, parse_site, read_bytes
from motserve_client.watcher.config.values import Name
from motserve_client.watcher.errors import SiteError
from motserve_client.watcher.replacing import ChangedError, replacing

DECIMALS = 4  # Finer than a pixel of a 4K frame.
#: Marks the header of a table that has been emptied, so that its line can be removed from the text.
DELETED = "d3d1f0c2-deleted-by-the-page"
#: If an editor saves the file during a change, the change is made again on what it saved.
TRIES = 5
RETRY_SECONDS = 0.1


class Edit(settings.Table):
    """A change that the page asks for. The ground is a shape whose name is "ground"."""

    action: Literal["add", "move", "delete"]
    camera: str
    kind: Literal["lines", "zones", "masks", "movements", "ground"]
    name: Name
    points: tuple[Point, ...] = ()
    old_points: tuple[Point, ...] = ()
    """The shape as the page knew it. One that has been changed in the file since is left alone."""
    new_name: Name | None = None
    ends: tuple[Name, Name] | None = None
    old_ends: tuple[Name, Name] | None = None
    """A movement has these in place of points."""
    metres: tuple[Point, ...] = ()
    alert_after_seconds: float | None = None
    alert_picture: bool = False
    """A zone's alert is changed only if these are given."""

    @property
    def final_name(self) -> str:
        return self.new_name or self.name

    @property
    def place(self) -> tuple[Any, ...]:
        return self.ends or tuple((round(x, DECIMALS), round(y, DECIMALS)) for x, y in self.points)

    @property
    def old_place(self) -> tuple[Any, ...]:
        return self.old_ends or self.old_points

    def values(self) -> dict[str, Any]:
        """The keys to write. None removes one."""
        values: dict[str, Any] = {} if self.kind == "ground" else {"name": self.final_name}
        if self.ends:
            return values | dict(zip(("from", "to"), self.ends, strict=True))
        values["points"] = list(map(list, self.place))
        if self.kind == "ground":
            values["metres"] = list(map(list, self.metres))
        if "alert_after_seconds" in self.model_fields_set:
            values |= {"alert_after_seconds": self.alert_after_seconds, "alert_picture": self.alert_picture or None}
        return values

    def __str__(self) -> str:
        shape = f"the {self.kind.removesuffix('s')} {self.final_name!r} of the camera {self.camera!r}"
        values = (f"{key} = {value!r}" for key, value in self.values().items() if key != "name" and value is not None)
        return f"the deletion of {shape}" if self.action == "delete" else f"{shape}, with {', '.join(values)}"


class EditLog:
    """The page's changes, which an editor would undo in silence by saving an older copy of the file."""

    def __init__(self) -> None:
        self._by_shape: dict[tuple[str, str, str], list[Edit]] = {}

    def add(self, edit: Edit) -> None:
        earlier = self._by_shape.pop((edit.camera, edit.kind, edit.name), [])
        self._by_shape[edit.camera, edit.kind, edit.final_name] = [*earlier, edit]

    def take_undone(self, site: settings.SiteSettings) -> list[Edit]:
        """The last change to each shape that these settings have as it once was, or not at all."""
        cameras = {camera.name: camera for camera in site.cameras}
        undone = []
        for (camera, kind, name), edits in list(self._by_shape.items()):
            if camera in cameras and _is_undone(edits, _shapes(cameras[camera], kind)):
                undone.append(self._by_shape.pop((camera, kind, name))[-1])
        return undone


def _shapes(camera: settings.CameraSettings, kind: str) -> list[tuple[str, tuple[Any, ...]]]:
    """Their names and places."""
    shapes = filter(None, [camera.ground]) if kind == "ground" else getattr(camera, kind)
    return [(shape.name, shape.place) for shape in shapes]


def _is_undone(edits: list[Edit], shapes: Sequence[tuple[str, tuple[Any, ...]]]) -> bool:
    last = edits[-1]
    is_as_before = any((edit.name, edit.old_place) in shapes for edit in edits)
    if last.action == "delete":
        return is_as_before
    if (last.final_name, last.place) in shapes:
        return False
    return is_as_before or not any(name == last.final_name or place == last.place for name, place in shapes)


def apply_edit(path: Path, edit: Edit) -> str:
    """Replace the file in one step and return its new text, or raise SiteError and leave it as it was."""
    for _ in range(TRIES):
        content = read_bytes(path)
        try:
            changed = _edited(decode(content, path), path, edit)
            with replacing(path, expected=content) as draft:
                draft.write(changed.encode())
            return changed
        except ChangedError:
            time.sleep(RETRY_SECONDS)
        except SiteError:
            time.sleep(RETRY_SECONDS)
            if read_bytes(path) == content:  # Otherwise it was only half written.
                raise
        except OSError as error:
            raise SiteError(f"cannot write {path}: {error.strerror}") from None
    raise SiteError(f"{path} keeps being changed by someone else; save again")


def _edited(text: str, path: Path, edit: Edit) -> str:
    cameras = parse_site(text, path).cameras
    names = [camera.name for camera in cameras]
    if edit.camera not in names:
        raise SiteError(f"{path} has no camera {edit.camera!r}")
    number = names.index(edit.camera)
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    camera: Any = document["cameras"][number]
    shapes = _shapes(cameras[number], edit.kind)
    if edit.action == "add":
        if (edit.name, edit.place) in shapes or (shapes and edit.kind == "ground"):
            raise SiteError(f"{edit.name!r} has been added already")
        _add(camera, edit.kind, {key: value for key, value in edit.values().items() if value is not None})
    elif (edit.name, edit.old_place) not in shapes:
        raise SiteError(f"{edit.name!r} has been changed in {path.name} meanwhile")
    else:
        index = shapes.index((edit.name, edit.old_place))
        is_an_end = edit.kind in ("lines", "zones")
        users = [
            (one, key)
            for one in camera.get("movements", [])
            for key in ("from", "to")
            if is_an_end and one[key] == edit.name
        ]
        if edit.action == "move":
            _update(camera[edit.kind] if edit.kind == "ground" else camera[edit.kind][index], edit.values())
            for movement, key in users:
                _update(movement, {key: edit.final_name})
        elif users:
            raise SiteError(f"the movement {str(users[0][0]['name'])!r} needs {edit.name!r}, so delete that first")
        else:
            _delete(camera, edit.kind, index)
    changed = re.sub(rf"(?m)(^\n)?^.*{DELETED}.*\n?", "", document.as_string())
    changed = changed.replace("\n", "\r\n" if "\r\n" in text else "\n")
    parse_site(changed, path)
    return changed


def _update(table: Any, values: dict[str, Any]) -> None:
    """What stays the same is not touched, and a list keeps the comments on its rows."""
    # A new key goes before the comments that lead up to the next table.
    trailing = _take_trailing(table) if isinstance(table, Table) else []
    for key, value in values.items():
        if value is None:
            table.pop(key, None)
        elif isinstance(value, list) and len(rows := table[key]) <= len(value):
            for at, row in enumerate(value):
                if at == len(rows):
                    rows.append(row)
                elif rows[at] != row:
                    rows[at] = row
        elif table.get(key) != value:
            table[key] = value
    if trailing:
        table.value.body.extend(trailing)


def _add(camera: Any, kind: str, values: dict[str, Any]) -> None:
    if not isinstance(camera, Table) or not isinstance(camera.get(kind, AoT([])), AoT):
        shape = tomlkit.inline_table()  # The file's author writes `lines = [{...}]`.
        shape.update(values)
        if kind == "ground":
            camera[kind] = shape
        else:
            camera.setdefault(kind, tomlkit.array()).append(shape)
        return
    table = tomlkit.table()
    table.update(values)
    table.trivia.indent = "\n"
    # The new table goes before the comments that lead up to the next one.
    table.value.body.extend(_take_trailing(camera[kind][-1] if kind in camera else camera))
    if kind in camera:
        camera[kind].append(table)
    else:
        camera.append(kind, table if kind == "ground" else AoT([table]))


def _delete(camera: Any, kind: str, index: int) -> None:
    shapes = camera[kind]
    table = shapes if kind == "ground" else shapes[index]
    if isinstance(table, Table) and not table.is_super_table():
        # Deleting the table would take the comments at its end, which are about the next one.
        table.clear()
        table.comment(DELETED)
    elif kind == "ground":
        del camera[kind]
    else:
        del shapes[index]


def _take_trailing(table: Table) -> list[tuple[Any, Item]]:
    """Remove and return the comments and blank lines at the very end of a table, sub-tables included."""
    body = table.value.body
    if body and isinstance(last := body[-1][1], AoT):
        return _take_trailing(last[-1])
    if body and isinstance(last, Table):
        return _take_trailing(last)
    trailing: list[tuple[Any, Item]] = []
    while body and isinstance(body[-1][1], Comment | Whitespace):
        trailing.insert(0, body.pop())
    return trailing
