"""Where frames come from: videos, folders of images or videos, MOTChallenge sequences, and cameras."""

import datetime
import math
import os
import re
from pathlib import Path

from motserve_client.errors import SourceError
from motserve_client.motchallenge import SEQUENCE_FILE
from motserve_client.sources.cameras import check_url, open_attached_camera, open_network_camera
from motserve_client.sources.images import IMAGE_SUFFIXES, list_files, list_images, open_images
from motserve_client.sources.playlists import list_videos, open_dated_video, open_playlist
from motserve_client.sources.sequences import open_sequence, with_detections
from motserve_client.sources.source import Source
from motserve_client.sources.urls import looks_like_url, without_secrets
from motserve_client.timeline import DEFAULT_FPS

__all__ = ["Source", "check_source", "open_source"]

# OpenCV reads the hundreds as a backend, and 0001 is how folders are named.
CAMERA_INDEX = re.compile(r"[1-9]?[0-9]")


def open_source(
    location: str | Path | int,
    detections: str | Path | None = None,
    fps: float | None = None,
    timezone: datetime.tzinfo | None = None,
) -> Source:
    """Open a path, a camera's URL or a camera index, or raise SourceError.

    `detections` is a MOTChallenge det.txt, whose rows then travel with the frames. `fps` spaces a recording's frames
    evenly at that rate. By default they keep their own times, and a folder's images come 30 to a second.
    `timezone` is that of a time in a video's name, and by default the machine's.
    """
    text = str(location)
    if check_source(location, fps, detections is not None):
        return open_network_camera(text) if "://" in text else open_attached_camera(int(text))
    source = _open_path(Path(text), fps, timezone, needs_images=detections is None)
    return source if detections is None else with_detections(source, Path(detections))


def check_source(location: str | Path | int, fps: float | None = None, has_detections: bool = False) -> bool:
    """Whether the source is a live camera. Raises SourceError for what is wrong before anything is opened."""
    text = str(location)
    if fps is not None and not 0 < fps < math.inf:
        raise SourceError(f"the frame rate must be above 0, not {fps}")
    if isinstance(location, int):
        if not CAMERA_INDEX.fullmatch(text):
            raise SourceError(f"a camera's index is from 0 to 99, not {location}")
    elif "://" not in text and _exists(text):
        return False
    elif looks_like_url(text):
        check_url(text)
    elif not CAMERA_INDEX.fullmatch(text):
        return False
    if has_detections:
        raise SourceError(f"{without_secrets(text)} is a live camera, which a detection file cannot describe")
    if fps is not None:
        raise SourceError(f"{without_secrets(text)} is a live camera, which keeps its own rate: leave out fps")
    return True


def _exists(text: str) -> bool:
    """Unlike `Path.exists`, it raises no error that would quote the text."""
    return os.access(text, os.F_OK) if "\0" not in text else False


def _open_path(path: Path, fps: float | None, timezone: datetime.tzinfo | None, needs_images: bool) -> Source:
    if not path.exists():
        raise SourceError(f"{path}: no such file or folder")
    if (path / SEQUENCE_FILE).is_file():
        return open_sequence(path, fps, needs_images)
    if not path.is_dir():
        return open_dated_video(path, fps, timezone)
    # A recorder may leave a thumbnail beside each video, and a folder of images may hold a film made of them.
    if (videos := list_videos(path)) and len(videos) >= len(list_files(path, IMAGE_SUFFIXES)):
        return open_playlist(path.resolve().name, videos, fps, timezone)
    return open_images(path.resolve().name, list_images(path), fps or DEFAULT_FPS)
