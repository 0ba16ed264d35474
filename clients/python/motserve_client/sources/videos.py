"""Video files."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from motserve_client.errors import SourceError
from motserve_client.frames import Frame
from motserve_client.sources.source import DEFAULT_FPS, Source

log = logging.getLogger(__name__)

TEXT_FORMAT = "tty"  # FFmpeg would play a text file as a film of its letters.
# Cameras write titles in any encoding. From version 19 PyAV passes such text by itself, and has no such option.
LENIENT_METADATA: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}


def open_video(path: Path) -> Source:
    """A video's frames as a player shows them, at their own timestamps."""
    with _open(path) as container:
        frame_count = container.streams.video[0].frames or None
    return Source(path.stem, lambda _stopped: _read(path, frame_count), frame_count, inputs=(path,))


def upright_pixels(picture: av.VideoFrame) -> np.ndarray:
    """The picture as BGR, turned as its rotation tag says."""
    return np.ascontiguousarray(np.rot90(picture.to_ndarray(format="bgr24"), round(picture.rotation / 90)))


def _open(path: Path) -> av.container.InputContainer:
    try:
        # An absolute path, or FFmpeg takes the "12" of "12:30.mp4" for a protocol.
        container = av.open(str(path.absolute()), **LENIENT_METADATA)
    except av.InvalidDataError:
        raise SourceError(f"{path} is not a video, or was cut off before its index was written") from None
    except av.FFmpegError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}") from None
    if not container.streams.video or container.format.name == TEXT_FORMAT:
        container.close()
        raise SourceError(f"{path} holds no video")
    return container


def _read(path: Path, frame_count: int | None) -> Iterator[Frame]:
    count, time, origin = 0, 0.0, None
    with _open(path) as container:
        interval = 1 / float(container.streams.video[0].guessed_rate or DEFAULT_FPS)
        for count, picture in enumerate(_decode(container, path), start=1):
            if picture.pts is not None:
                origin = picture.time if origin is None else origin
                time = picture.time - origin
            else:  # A bare H.264 stream has no timestamps.
                time = (count - 1) * interval
            yield Frame(upright_pixels(picture), time)
    if not count:
        raise SourceError(f"{path} has no frame that can be decoded")
    if frame_count and count < frame_count:
        log.warning("%s ended after %d of its %d frames", path, count, frame_count)


def _decode(container: av.container.InputContainer, path: Path) -> Iterator[av.VideoFrame]:
    video = container.streams.video[0]
    video.codec_context.thread_type = "AUTO"  # Several frames at once. A file, unlike a camera, can be read ahead.
    damaged = 0
    try:
        for packet in container.demux(video):
            try:
                yield from video.decode(packet)
            except av.InvalidDataError:
                damaged += 1
    except av.FFmpegError as error:
        log.warning("%s is cut off or damaged, and was read up to there: %s", path, error.strerror)
    if damaged:
        log.warning("%s: skipped %d damaged frames", path, damaged)
