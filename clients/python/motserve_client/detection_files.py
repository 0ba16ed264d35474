"""Reading a MOTChallenge detection file, also after a spreadsheet or an editor has had it."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from motserve_client.errors import SourceError
from motserve_client.frames import Detections
from motserve_client.motchallenge import parse_number, read_lines, split_row

MOT_COLUMNS = {"frame": 0, "left": 2, "top": 3, "width": 4, "height": 5, "score": 6}
HEADER_NAMES = {
    "frame": ("frame", "frameid", "framenumber", "frameindex"),
    "left": ("left", "bbleft", "x", "x1", "xmin"),
    "top": ("top", "bbtop", "y", "y1", "ymin"),
    "width": ("width", "bbwidth", "w"),
    "height": ("height", "bbheight", "h"),
    "right": ("right", "x2", "xmax"),
    "bottom": ("bottom", "y2", "ymax"),
    "score": ("score", "conf", "confidence"),
    "class": ("class", "classid", "cls"),
}
EXPECTED_ROW = "frame, id, left, top, width, height, score"
# With the label that may come before the columns' names, as in "# Columns: frame id x y w h conf".
COMMENT_MARKER = re.compile(r"\s*(?:[#%]+|//)(?:[\w ]+:)?")
NUMBER = re.compile(r"[-+−.,;\d]+(e[-+]?\d+)?", re.IGNORECASE)


def read_detections(path: Path) -> dict[int, Detections]:
    """The detections of each frame that has any, by frame number from 1.

    Rows may be in any order, split by commas, semicolons, tabs, bars or spaces, below titles or a header. A header
    may reorder the columns, give right and bottom in place of width and height, and add a class. A comment is a
    header only if it names every column that is needed.
    """
    columns, has_text = MOT_COLUMNS, False
    rows: dict[int, list[list[float]]] = defaultdict(list)
    for number, line in enumerate(read_lines(path), start=1):
        try:
            marker = COMMENT_MARKER.match(line)
            cells = split_row(line[marker.end() :] if marker else line)
            if not any(cells):
                continue
            if marker or _is_text(cells):
                columns = _read_header(cells, is_comment=bool(marker)) or columns
                has_text = has_text or (columns is MOT_COLUMNS and not marker)
            else:
                frame, row = _read_row(cells, columns)
                rows[frame].append(row)
        except ValueError as error:
            raise SourceError(f"{path}, line {number}: {error}") from None
    if has_text and not rows:
        raise SourceError(f"{path} has no rows of {EXPECTED_ROW}")
    tables = {frame: np.array(values) for frame, values in rows.items()}
    return {
        frame: Detections(table[:, :4], table[:, 4], table[:, 5].astype(int) if "class" in columns else None)
        for frame, table in tables.items()
    }


def _is_text(cells: list[str]) -> bool:
    """Whether a line is a title, a header or a note. A damaged row is none of these, and must not pass for one."""
    filled = [cell for cell in cells if cell]
    starts_like_a_row = len(filled) > 1 and NUMBER.fullmatch(filled[0]) and NUMBER.fullmatch(filled[1])
    return not starts_like_a_row and 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in filled) <= len(filled)


def _read_header(cells: list[str], is_comment: bool) -> dict[str, int] | None:
    names = [re.sub(r"[^a-z0-9]", "", cell.lower()) for cell in cells]
    columns = {}
    for column, spellings in HEADER_NAMES.items():
        # The order of the spellings matters: MOTChallenge's own header has bb_left, and also an x in the world.
        if found := [names.index(spelling) for spelling in spellings if spelling in names]:
            columns[column] = found[0]
    has_extent = columns.keys() >= {"width", "height"} or columns.keys() >= {"right", "bottom"}
    if has_extent and columns.keys() >= {"frame", "left", "top", "score"}:
        return columns
    looks_like_a_header = not is_comment and len(cells) >= len(MOT_COLUMNS) and len(columns) > 2
    if looks_like_a_header and not columns.items() <= MOT_COLUMNS.items():
        raise ValueError(f"the header does not say which columns are {', '.join(MOT_COLUMNS)}")
    return None


def _read_row(cells: list[str], columns: dict[str, int]) -> tuple[int, list[float]]:
    if len(cells) <= max(columns.values()):
        raise ValueError(f"too few columns ({len(cells)}); a row is {EXPECTED_ROW}")
    row = {column: parse_number(column, cells[place]) for column, place in columns.items()}
    if "class" in row and not row["class"].is_integer():
        raise ValueError(f"the class is {cells[columns['class']]!r}, which is not a whole number")
    if row["frame"] < 1 or not row["frame"].is_integer():
        raise ValueError(f"the frame is {cells[columns['frame']]}, but frames are whole numbers from 1")
    if not 0 <= row["score"] <= 1:
        raise ValueError(f"the score is {cells[columns['score']]}: scale the scores to lie from 0 to 1")
    if "width" in row and "height" in row:
        row["right"], row["bottom"] = row["left"] + row["width"], row["top"] + row["height"]
    return int(row["frame"]), [row["left"], row["top"], row["right"], row["bottom"], row["score"], row.get("class", 0)]
