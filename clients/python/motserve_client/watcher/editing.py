"""Changing one shape in a site's file, and nothing else: comments, order and ${VARIABLES} stay as they are."""

import contextlib
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any, Literal

import tomlkit
from tomlkit.items import AoT, Comment, Item, Table, Whitespace

from motserve_client.analytics.sightings import Point
from motserve_client.watcher import settings
from motserve_client.watcher.errors import SiteError
from motserve_client.watcher.site_file import parse_site, read_text

DECIMALS = 4  # Finer than a pixel of a 4K frame.
#: Marks the header of a table that has been emptied, so that its line can be removed from the text.
DELETED = "d3d1f0c2-deleted-by-the-page"


class Edit(settings.Table):
    """A change that the page asks for."""

    action: Literal["add", "move", "delete"]
    camera: str
    kind: Literal["lines", "zones", "masks"]
    name: settings.Name
    points: tuple[Point, ...] = ()
    old_points: tuple[Point, ...] = ()
    """The shape as the page knew it. One that has been changed in the file since is left alone."""


def apply_edit(path: Path, edit: Edit) -> None:
    """Replace the file in one step, or raise SiteError and leave it as it was."""
    text = read_text(path)
    cameras = parse_site(text, path).cameras
    names = [camera.name for camera in cameras]
    if edit.camera not in names:
        raise SiteError(f"{path} has no camera {edit.camera!r}")
    number = names.index(edit.camera)
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    camera: Any = document["cameras"][number]
    points = [[round(share, DECIMALS) for share in point] for point in edit.points]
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
    try:
        _replace(path.resolve(), changed.encode())
    except OSError as error:
        raise SiteError(f"cannot write {path}: {error.strerror}") from None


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


def _replace(path: Path, content: bytes) -> None:
    with path.open("ab"):  # A file that was made read-only is not replaced, though its folder would allow it.
        pass
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        shutil.copymode(path, draft)
        with contextlib.suppress(PermissionError, AttributeError):  # Only root may, and Windows has no owners.
            os.chown(draft, path.stat().st_uid, path.stat().st_gid)
        draft.replace(path)
