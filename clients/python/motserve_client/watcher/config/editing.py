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
    """A change that the page asks for."""

    action: Literal["add", "move", "delete"]
    camera: str
    kind: Literal["lines", "zones", "masks"]
    name: Name
    points: tuple[Point, ...] = ()
    old_points: tuple[Point, ...] = ()
    """The shape as the page knew it. One that has been changed in the file since is left alone."""

    @property
    def rounded_points(self) -> tuple[Point, ...]:
        return tuple((round(x, DECIMALS), round(y, DECIMALS)) for x, y in self.points)

    def __str__(self) -> str:
        shape = f"the {self.kind.removesuffix('s')} {self.name!r} of the camera {self.camera!r}"
        points = [list(point) for point in self.rounded_points]
        return f"the deletion of {shape}" if self.action == "delete" else f"{shape}, with points = {points}"


class EditLog:
    """The page's changes, which an editor would undo in silence by saving an older copy of the file."""

    def __init__(self) -> None:
        self._by_shape: dict[tuple[str, str, str], list[Edit]] = {}

    def add(self, edit: Edit) -> None:
        self._by_shape.setdefault((edit.camera, edit.kind, edit.name), []).append(edit)

    def take_undone(self, site: settings.SiteSettings) -> list[Edit]:
        """The last change to each shape that these settings have as it once was, or not at all."""
        cameras = {camera.name: camera for camera in site.cameras}
        undone = []
        for (camera, kind, name), edits in list(self._by_shape.items()):
            if camera in cameras and _is_undone(edits, getattr(cameras[camera], kind)):
                undone.append(self._by_shape.pop((camera, kind, name))[-1])
        return undone


def _is_undone(edits: list[Edit], shapes: Sequence[settings.ShapeSettings]) -> bool:
    last, former_points = edits[-1], {edit.old_points for edit in edits}
    namesakes = [shape.points for shape in shapes if shape.name == last.name]
    is_as_before = not former_points.isdisjoint(namesakes)
    if last.action == "delete":
        return is_as_before
    is_kept = any(shape.points == last.rounded_points for shape in shapes)
    return not is_kept and (is_as_before or not namesakes)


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
    points = [list(point) for point in edit.rounded_points]
    if edit.action == "add":
        _add(camera, edit.kind, {"name": edit.name, "points": points})
    else:
        shapes = [(shape.name, shape.points) for shape in getattr(cameras[number], edit.kind)]
        if (edit.name, edit.old_points) not in shapes:
            raise SiteError(f"{edit.name!r} has been changed in {path} meanwhile")
        index = shapes.index((edit.name, edit.old_points))
        if edit.action == "move":
            camera[edit.kind][index]["points"] = points
        else:
            _delete(camera, edit.kind, index)
    changed = re.sub(rf"(?m)(^\n)?^.*{DELETED}.*\n?", "", document.as_string())
    changed = changed.replace("\n", "\r\n" if "\r\n" in text else "\n")
    parse_site(changed, path)
    return changed


def _add(camera: Any, kind: str, values: dict[str, Any]) -> None:
    if not isinstance(camera, Table) or not isinstance(camera.get(kind, AoT([])), AoT):
        shape = tomlkit.inline_table()  # The file's author writes `lines = [{...}]`.
        shape.update(values)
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
        camera.append(kind, AoT([table]))


def _delete(camera: Any, kind: str, index: int) -> None:
    shapes = camera[kind]
    if isinstance(shapes, AoT):
        # Deleting the table would take the comments at its end, which are about the next one.
        shapes[index].clear()
        shapes[index].comment(DELETED)
    else:
        del shapes[index]


def _take_trailing(table: Table) -> list[tuple[Any, Item]]:
    """Remove and return the comments and blank lines at the very end of a table, sub-tables included."""
    body = table.value.body
    if body and isinstance(last := body[-1][1], AoT):
        return _take_trailing(last[-1])
    trailing: list[tuple[Any, Item]] = []
    while body and isinstance(body[-1][1], Comment | Whitespace):
        trailing.insert(0, body.pop())
    return trailing
