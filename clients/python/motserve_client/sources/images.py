"""Folders of images."""

import logging
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from motserve_client.errors import SourceError
from motserve_client.frames import Frame, Image
from motserve_client.sources.source import Source

log = logging.getLogger(__name__)

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".pgm", ".ppm", ".tif", ".tiff", ".webp"}
SERVER_SIGNATURES = (b"\xff\xd8", b"\x89PNG")


def list_images(folder: Path) -> list[Path]:
    """The folder's images in natural order. Other files are passed over."""
    if not (paths := list_files(folder, IMAGE_SUFFIXES)):
        raise SourceError(f"{folder} has no images, and no seqinfo.ini or videos")
    return paths


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """In natural order, so that 2.jpg comes before 10.jpg."""
    try:
        # macOS leaves a hidden "._1.jpg" beside each file that it copies.
        paths = (path for path in folder.iterdir() if path.suffix.lower() in suffixes and not path.name.startswith("."))
        return sorted(filter(Path.is_file, paths), key=_natural_order)
    except OSError as error:
        raise SourceError(f"cannot read {folder}: {error.strerror}") from None


def open_images(name: str, paths: Sequence[Path | None], fps: float) -> Source:
    """A frame for each image. None stands for a missing one, which keeps its place as a damaged one does."""

    def read(_stopped: object) -> Iterator[Frame]:
        return (Frame(_read_image(path) if path else b"", index / fps) for index, path in enumerate(paths))

    return Source(name, read, len(paths), inputs=tuple(filter(None, paths)))


def _natural_order(path: Path) -> tuple[list[int | str], str]:
    # Splitting on a group puts the numbers at the odd places.
    parts = re.split(r"([0-9]+)", path.stem.casefold())
    if re.fullmatch(r"[0-9]+\.[0-9]+", path.stem):  # Named by timestamp: 1.25 comes before 1.5.
        parts[3] = parts[3].ljust(20, "0")
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], path.name


def _read_image(path: Path) -> Image:
    """JPEG and PNG files travel as they are. So does a file that we can't decode, to get its error in its turn."""
    try:
        data = path.read_bytes()
    except OSError as error:
        log.warning("cannot read %s: %s", path, error.strerror)
        return b""
    if not data or data.startswith(SERVER_SIGNATURES):
        return data
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    return data if pixels is None else pixels
