"""Recordings as recorders leave them: files that say when they began, and folders of files that follow on."""

import datetime
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from threading import Event

from motserve_client.errors import SourceError
from motserve_client.frames import Frame
from motserve_client.sources.images import list_files
from motserve_client.sources.source import Part, Source
from motserve_client.sources.videos import open_video
from motserve_client.timeline import DEFAULT_FPS

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".flv", ".wmv"),
    *(".asf", ".3gp", ".dav", ".h264", ".264", ".h265", ".265", ".hevc"),
}
#: Such as 20261025_023000, 2026-10-25T02-30-00Z and "2026-10-25 at 02.30.00".
TIME_IN_NAME = re.compile(
    r"(?<!\d)(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?:[-_. T]*| at )"
    r"(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)(?:\.?\d{3})?(?!\d)(Z\b)?"
)
#: A name gives whole seconds, so a file that begins this near to the last one's end follows on from it.
FOLLOWING_SECONDS = 2.0


def list_videos(folder: Path) -> list[Path]:
    return list_files(folder, VIDEO_SUFFIXES)


def open_dated_video(path: Path, fps: float | None, timezone: datetime.tzinfo | None) -> Source:
    """The name's time comes before the metadata's, which a program that copies or cuts a video sets anew."""
    source = open_video(path, fps)
    if not (found := TIME_IN_NAME.search(path.stem)):
        return source
    try:
        wall = datetime.datetime.strptime("".join(found.groups()[:6]), "%Y%m%d%H%M%S")
    except ValueError:
        return source
    wall = wall.replace(tzinfo=datetime.UTC if found[7] else timezone)
    first, second = wall.timestamp(), wall.replace(fold=1).timestamp()
    # An hour comes twice when summer time ends. A file of the first was written before the second's time.
    is_second = first < second <= (source.started_at or path.stat().st_mtime) < second + (second - first)
    return replace(source, started_at=second if is_second else first)


def open_playlist(name: str, paths: Sequence[Path], fps: float | None, timezone: datetime.tzinfo | None) -> Source:
    """The videos as one. If each says when it began, the gaps between them are kept. Otherwise they follow on."""
    videos, unreadable = [], []
    for path in paths:
        try:
            videos.append(open_dated_video(path, fps, timezone))
        except SourceError as error:
            unreadable.append(error)
    if not videos:
        raise unreadable[0]
    is_dated = all(video.started_at is not None for video in videos)
    if is_dated:
        videos.sort(key=lambda video: video.started_at or 0.0)
    elif any(video.started_at for video in videos):
        log.warning("not all videos of %s say when they began, so they are taken to follow on by name", name)
    origin, parts = videos[0].started_at, list[Part]()

    def read(stopped: Event) -> Iterator[Frame]:
        time, interval = -1 / DEFAULT_FPS, 1 / DEFAULT_FPS
        for video in videos:
            start = end = time + interval
            stated = (video.started_at or 0.0) - (origin or 0.0) if is_dated else end
            if stated > end + FOLLOWING_SECONDS:
                start = stated
            elif stated < end - FOLLOWING_SECONDS:
                log.warning(
                    "%s begins %.0f s before the last video's end, and is put after it", video.name, end - stated
                )
            if not parts or start > parts[-1].seconds:  # Otherwise it has been read before.
                parts.append(Part(start, video.inputs[0]))
            try:
                for number, frame in enumerate(video.read(stopped)):
                    before, time = time, start + (frame.time or 0.0)
                    interval = min(time - before, FOLLOWING_SECONDS) if number else interval
                    yield frame.changed(time=time)
            except SourceError as error:
                log.warning("%s; the other videos are read", error)
                yield Frame(b"", time := max(time, start))
        for cause in unreadable:  # Each counts as a damaged frame, so that the folder is not called whole.
            log.warning("%s; the other videos are read", cause)
            yield Frame(b"", time)

    expected = sum(video.expected_frames or 0 for video in videos) or None
    return Source(name, read, inputs=tuple(paths), started_at=origin, parts=parts, estimated_frames=expected)
