"""MOTChallenge sequence folders, and detections that travel with a source's frames."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from threading import Event

import numpy as np

from motserve_client.detection_files import read_detections
from motserve_client.errors import SourceError
from motserve_client.frames import Detections, Frame
from motserve_client.motchallenge import DETECTIONS, TRUTH, SequenceInfo
from motserve_client.sources.images import list_images, open_images
from motserve_client.sources.source import Source
from motserve_client.sources.videos import open_video
from motserve_client.timeline import DEFAULT_FPS

log = logging.getLogger(__name__)


def open_sequence(folder: Path, fps: float | None, needs_images: bool) -> Source:
    """A sequence's frames at the rate that its seqinfo.ini states. With no images there, the frames are empty."""
    info = SequenceInfo(folder)
    rate = fps or info.number("frameRate")
    if info.images.is_dir():
        source = open_images("", _with_gaps(list_images(info.images), _stated_length(info)), rate or DEFAULT_FPS)
    elif info.video.is_file():
        source = open_video(info.video, rate)
    elif needs_images:
        raise SourceError(
            f"{folder} has neither {info.images.name}/ nor {info.video.name}, so it needs a detection file"
        )
    else:
        source = _empty_frames(info, rate or DEFAULT_FPS)
    labels = (info.path, folder / TRUTH, folder / DETECTIONS)
    return replace(source, name=folder.resolve().name, inputs=(*labels, *source.inputs))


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
            yield frame.changed(detections=detections.get(number, nothing))
        if number < last:
            log.warning("%s goes on to frame %d, but %s has only %d frames", path, last, source.name, number)

    return replace(source, read=read, inputs=(*source.inputs, path), has_detections=True)


def _stated_length(info: SequenceInfo) -> float | None:
    try:
        return info.number("seqLength")
    except SourceError:  # The images can be counted without it.
        return None


def _with_gaps(paths: list[Path], length: float | None) -> Sequence[Path | None]:
    """The images by frame, with None for each missing one, where their names tell the frames. Else as they are."""
    by_number = {int(path.stem): path for path in paths if path.stem.isdecimal()}
    if len(by_number) < len(paths) or len(paths) == length:
        return paths
    first, last = min(by_number), max(by_number)
    if last - first + 1 == length:
        start = first
    elif (length and first >= 1 and last <= length) or (first == 1 and last < 2 * len(paths) - 1):
        start = 1  # Without seqLength's word for it most frames must be there, or these are every Nth.
    else:
        return paths
    return [by_number.get(number) for number in range(start, last + 1)]


def _empty_frames(info: SequenceInfo, fps: float) -> Source:
    length, width, height = (info.number(key) for key in ("seqLength", "imWidth", "imHeight"))
    if length is None:
        raise SourceError(f"{info.path} has no seqLength, and there are no images to count")
    size, count = (int(width), int(height)) if width and height else None, int(length)
    return Source("", lambda _stopped: (Frame(time=index / fps, source_size=size) for index in range(count)), count)
