"""MOTChallenge's folders and files, as tracking, scoring and training all read them."""

import configparser
import math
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


def read_rows(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, list[float]]]:
    """Each row of ground truth or results, after its line number: these columns, and any numbers that follow them."""
    for line_number, line in enumerate(read_lines(path), start=1):
        text = line.partition("#")[0]
        cells = [cell.strip(' "') for cell in (text.split(",") if "," in text else text.split())]
        if not any(cells):
            continue
        row = []
        for cell in cells:
            if (value := _finite(cell)) is None:
                break
            row.append(value)
        if len(row) < len(columns):
            raise SourceError(
                f"{path}, line {line_number}: expected plain numbers between commas ({', '.join(columns)}),"
                f" got {line[:60]!r}"
            )
        yield line_number, row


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
