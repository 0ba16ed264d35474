"""MOTChallenge's folders and files, as tracking, scoring and training all read them."""

import configparser
import csv
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from motserve_client.errors import SourceError

SEQUENCE_FILE = "seqinfo.ini"
VIDEO_FILE = "video.mp4"
TRUTH = Path("gt", "gt.txt")
DETECTIONS = Path("det", "det.txt")
BOX_COLUMNS = ("frame", "id", "left", "top", "width", "height")


def find_sequences(path: Path) -> list[Path]:
    """The labelled sequence that `path` is, or those that it or its `train` folder holds."""
    for prefix in ("", "*/", "train/*/"):
        if found := sorted(path.glob(prefix + TRUTH.as_posix())):
            return [file.parent.parent for file in found]
    return []


class SequenceInfo:
    """What a sequence's seqinfo.ini states, which is nothing if it has none."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / SEQUENCE_FILE
        self._values = _read_section(self.path) if self.path.exists() else {}
        self.images = folder / self._values.get("imdir", "img1")
        self.video = folder / VIDEO_FILE

    def number(self, key: str) -> float | None:
        """A value that must be above 0, if it is stated."""
        if (text := self._values.get(key.lower())) is None:
            return None
        if not (value := _finite(text)) or value < 0:
            raise SourceError(f"{self.path}: {key} is {text!r}, which is not a number above 0")
        return value


def read_lines(path: Path) -> list[str]:
    """The lines of a UTF-8 file, or SourceError."""
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SourceError(f"{path} is not UTF-8 text: save it as UTF-8") from None


def split_row(line: str) -> list[str]:
    """A row's cells, between commas, semicolons, tabs, bars or spaces. Raises ValueError."""
    # Commas come last: beside any other separator they are decimal commas.
    for separator in (";", "\t", "|", ","):
        if line.count(separator) >= len(BOX_COLUMNS) - 1:
            try:
                return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
            except csv.Error as error:
                raise ValueError(str(error)) from None
    return line.split()


def parse_number(column: str, cell: str) -> float:
    """A cell's value, with a decimal point or comma. Raises ValueError."""
    if "," in cell and column != "score" and re.fullmatch(r"-?[1-9]\d?,\d{3}", cell):
        raise ValueError(
            f"the {column} {cell!r} is ambiguous: write it with a decimal point and no thousands separator"
        )
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        raise ValueError(f"the {column} is {cell[:40]!r}, which is not a plain number") from None


def read_rows(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, list[float]]]:
    """Each row of ground truth or results, after its line number: these columns, and any numbers that follow them."""
    for line_number, line in enumerate(read_lines(path), start=1):
        text, row, cause = line.partition("#")[0], [], f"got {line[:60]!r}"
        try:
            for column, cell in zip(itertools.chain(columns, itertools.repeat("value")), split_row(text), strict=False):
                if not math.isfinite(value := parse_number(column, cell.strip('"'))):
                    break
                row.append(value)
        except ValueError as error:
            cause = f"but {error}"
        if len(row) >= len(columns):
            yield line_number, row
        elif text.strip(' \t",;|'):
            raise SourceError(f"{path}, line {line_number}: expected {', '.join(columns)}, {cause}")


def _finite(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _read_section(path: Path) -> dict[str, str]:
    """The [Sequence] section, with its keys in lower case."""
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=("#", ";"))
    try:
        parser.read_file(read_lines(path), source=path.name)
    except configparser.Error as error:
        raise SourceError(f"cannot read {path}: {' '.join(str(error).split())}") from None
    sections = [name for name in parser.sections() if name.strip().lower() == "sequence"]
    if not sections:
        raise SourceError(f"{path} has no [Sequence] section")
    return dict(parser[sections[0]])
