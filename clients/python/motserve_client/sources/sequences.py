"""MOTChallenge sequence folders, and detections that travel with a source's frames."""

import configparser
import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from threading import Event

import numpy as np

from motserve_client.detection_files import read_detections
from motserve_client.errors import SourceError
from motserve_client.frames import Detections, Frame
from motserve_client.sources.images import open_image_folder
from motserve_client.sources.source import DEFAULT_FPS, Source
from motserve_client.sources.videos import open_video

log = logging.getLogger(__name__)

SEQUENCE_FILE = "seqinfo.ini"


def open_sequence(folder: Path, fps: float | None, needs_images: bool) -> Source:
    """A sequence's frames at the rate that its seqinfo.ini states. With no images there, the frames are empty."""
    info = _SequenceInfo(folder / SEQUENCE_FILE)
    rate = fps or info.number("frameRate") or DEFAULT_FPS
    images = folder / info.values.get("imDir", "img1")
    if images.is_dir():
        source = open_image_folder(images, rate)
    elif (folder / "video.mp4").is_file():
        source = open_video(folder / "video.mp4")
    elif needs_images:
        raise SourceError(f"{folder} has neither {images.name}/ nor video.mp4, so it needs a detection file")
    else:
        source = _empty_frames(info)

    def read(stopped: Event) -> Iterator[Frame]:
        return (replace(frame, time=index / rate) for index, frame in enumerate(source.read(stopped)))

    labels = (info.path, folder / "gt" / "gt.txt", folder / "det" / "det.txt")
    return Source(folder.resolve().name, read, source.frame_count, inputs=(*labels, *source.inputs))


def with_detections(source: Source, path: Path) -> Source:
    """The same frames, each with its rows of a detection file."""
    detections = read_detections(path)
    if not detections:
        log.warning("%s holds no detections", path)
    last = max(detections, default=0)
    nothing = Detections(np.empty((0, 4)), np.empty(0))

    def read(stopped: Event) -> Iterator[Frame]:
        number = 0
        for number, frame in enumerate(source.read(stopped), start=1):
            yield replace(frame, detections=detections.get(number, nothing))
        if number < last:
            log.warning("%s goes on to frame %d, but %s has only %d frames", path, last, source.name, number)

    return replace(source, read=read, inputs=(*source.inputs, path))


class _SequenceInfo:
    def __init__(self, path: Path) -> None:
        parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=("#", ";"))
        try:
            parser.read_string(path.read_text(encoding="utf-8-sig"), source=path.name)
        except (OSError, UnicodeDecodeError, configparser.Error) as error:
            raise SourceError(f"cannot read {path}: {' '.join(str(error).split())}") from None
        sections = [name for name in parser.sections() if name.strip().lower() == "sequence"]
        if not sections:
            raise SourceError(f"{path} has no [Sequence] section")
        self.path, self.values = path, parser[sections[0]]

    def number(self, key: str) -> float | None:
        if key not in self.values:
            return None
        try:
            if 0 < (value := float(self.values[key])) < math.inf:
                return value
        except ValueError:
            pass
        raise SourceError(f"{self.path}: {key} is {self.values[key]!r}, which is not a number above 0")


def _empty_frames(info: _SequenceInfo) -> Source:
    length, width, height = (info.number(key) for key in ("seqLength", "imWidth", "imHeight"))
    if length is None:
        raise SourceError(f"{info.path} has no seqLength, and there are no images to count")
    frame, count = Frame(source_size=(int(width), int(height)) if width and height else None), int(length)
    return Source("", lambda _stopped: (frame for _ in range(count)), count)
