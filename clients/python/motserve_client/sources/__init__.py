"""Where frames come from: video files, image folders, MOTChallenge sequences, network cameras and attached ones."""

import re
from pathlib import Path

from motserve_client.errors import SourceError
from motserve_client.motchallenge import SEQUENCE_FILE
from motserve_client.sources.cameras import open_attached_camera, open_network_camera
from motserve_client.sources.images import list_images, open_images
from motserve_client.sources.sequences import open_sequence, with_detections
from motserve_client.sources.source import DEFAULT_FPS, Source
from motserve_client.sources.videos import open_video

__all__ = ["Source", "open_source"]

# OpenCV reads the hundreds as a backend, and 0001 is how folders are named.
CAMERA_INDEX = re.compile(r"[1-9]?[0-9]")


def open_source(location: str | Path | int, detections: str | Path | None = None, fps: float | None = None) -> Source:
    """Open a path, a camera's URL or a camera index, or raise SourceError.

    `detections` is a MOTChallenge det.txt, whose rows then travel with the frames. `fps` is the rate of an image
    folder or a sequence; by default a sequence's own, or else 30.
    """
    if fps is not None and not fps > 0:
        raise SourceError(f"the frame rate must be above 0, not {fps}")
    text = str(location)
    if "://" in text:
        source = open_network_camera(text)
    elif CAMERA_INDEX.fullmatch(text) and (isinstance(location, int) or not Path(text).exists()):
        source = open_attached_camera(int(text))
    elif isinstance(location, int):
        raise SourceError(f"a camera's index is from 0 to 99, not {location}")
    else:
        source = _open_path(Path(text), fps, needs_images=detections is None)
    if detections is None:
        return source
    if source.is_live:
        raise SourceError(f"{source.name} is a live camera, which a detection file cannot describe")
    return with_detections(source, Path(detections))


def _open_path(path: Path, fps: float | None, needs_images: bool) -> Source:
    if not path.exists():
        raise SourceError(f"{path}: no such file or folder")
    if (path / SEQUENCE_FILE).is_file():
        return open_sequence(path, fps, needs_images)
    if path.is_dir():
        return open_images(path.resolve().name, list_images(path), fps or DEFAULT_FPS)
    return open_video(path)
