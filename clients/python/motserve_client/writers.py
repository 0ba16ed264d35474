"""Writing results to files: MOTChallenge rows, CSV, JSON Lines or an annotated video."""

import io
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import av
import cv2
import numpy as np

from motserve_client.drawing import draw_tracks
from motserve_client.errors import ClientError
from motserve_client.frames import Frame
from motserve_client.results import Result, Track
from motserve_client.spreadsheets import csv_rows
from motserve_client.timeline import DEFAULT_FPS, RecordingTimeline

# Written in pieces of a second, so that the file plays however the program ends. An MP4 gets its index at the end.
FRAGMENTS = {"movflags": "hybrid_fragmented", "frag_duration": "1000000"}
VIDEO_FORMATS = {
    ".mp4": ("mp4", FRAGMENTS),
    ".mkv": ("matroska", {"cluster_time_limit": "1000"}),
    ".mov": ("mov", FRAGMENTS),
}
VIDEO_SUFFIXES = tuple(VIDEO_FORMATS)
TICKS_PER_SECOND = 90_000
# An MP4 cannot show one frame for longer, so a longer pause is left out, as when the machine's clock is set.
LONGEST_PAUSE_SECONDS = (2**31 - 1) // TICKS_PER_SECOND
BLANK_SIZE = (1920, 1080)
STANDARD_OUTPUT = Path("-")
CSV_HEADER = "frame,time,id,left,top,width,height,score,class_id,class_name,predicted,missed\n"


class Writer(ABC):
    """Takes one stream's results, in order."""

    @abstractmethod
    def write(self, result: Result) -> None:
        """Add one frame's result."""

    @abstractmethod
    def close(self) -> None:
        """Finish the file."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


def mot_rows(result: Result) -> str:
    """A MOTChallenge row for each track: frame, ID, left, top, width, height, score, and three unused columns."""
    rows = []
    for track in result.tracks:
        left, top, right, bottom = track.box
        box = f"{left:.2f},{top:.2f},{right - left:.2f},{bottom - top:.2f}"
        rows.append(f"{result.sequence},{track.id},{box},{track.score:.3f},-1,-1,-1\n")
    return "".join(rows)


def csv_track_rows(result: Result) -> str:
    """A row for each track, with the columns of CSV_HEADER."""
    rows = []
    time = None if result.frame.time is None else round(result.time, 6)
    for track in result.tracks:
        left, top, right, bottom = track.box
        box = (round(value, 2) for value in (left, top, right - left, bottom - top))
        label, flags = (track.class_id, track.class_name), (int(track.predicted), int(track.missed))
        rows.append([result.sequence, time, track.id, *box, round(track.score, 3), *label, *flags])
    return csv_rows(rows)


def json_line(result: Result) -> str:
    """One line for the frame, whatever became of it."""
    time = None if result.frame.time is None else result.time
    record: dict[str, Any] = {"frame": result.sequence, "time": time, "epoch": result.epoch}
    record["detected"] = result.detected
    record |= {"tracks": [_track_record(track) for track in result.tracks], "ended_ids": result.ended_ids}
    if result.frame.captured_at is not None:
        record |= {"age_seconds": round(result.age_seconds, 3), "skipped": result.skipped}
    notes = {"dropped": result.dropped, "error": result.error, "rejected_detections": result.rejected_detections}
    return json.dumps(record | {key: value for key, value in notes.items() if value}) + "\n"


def _track_record(track: Track) -> dict[str, Any]:
    record = {
        "id": track.id,
        "box": [round(edge, 2) for edge in track.box],
        "score": round(track.score, 3),
        "class_id": track.class_id,
        "class_name": track.class_name,
        "predicted": track.predicted,
        "missed": track.missed,
        "detection_index": track.detection_index,
        "visible_share": round(track.visible_share, 3),
    }
    if track.visibility is not None:
        record["visibility"] = track.visibility.astype(int).tolist()
    if track.embedding is not None:
        record["embedding"] = track.embedding.astype(float).round(5).tolist()
    return record


TEXT_FORMATS = {".txt": mot_rows, ".csv": csv_track_rows, ".jsonl": json_line}


class TextWriter(Writer):
    """Writes each frame's lines at once, so that the file holds whole frames however the program ends."""

    def __init__(self, path: Path, format_result: Callable[[Result], str], header: str = "") -> None:
        if path == STANDARD_OUTPUT:
            # By its number, since a progress display may have taken over sys.stdout.
            self._name, self._file = "standard output", io.FileIO(1, "w", closefd=False)
        else:
            self._name, self._file = str(path), io.FileIO(path, "w")
        self._format_result = format_result
        try:
            self._append(header)
        except OSError:
            self.close()
            raise

    def write(self, result: Result) -> None:
        self._append(self._format_result(result))

    def _append(self, text: str) -> None:
        data, written = text.encode(), 0
        try:
            while written < len(data):
                written += os.write(self._file.fileno(), data[written:])
        except OSError as error:
            if written:
                with suppress(OSError):  # A pipe or a device cannot take anything back.
                    self._file.truncate(self._file.seek(-written, os.SEEK_CUR))
            raise OSError(error.errno, error.strerror, self._name) from None

    def close(self) -> None:
        self._file.close()


class _FailSafeFile(io.FileIO):
    """Keeps a failed write from FFmpeg, which would crash as it closed the file."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = OSError(error.errno, error.strerror, str(self.name))
        return len(data)


class VideoWriter(Writer):
    """Draws the tracks on each frame and encodes it as H.264, at its capture time and the first frame's shape."""

    def __init__(self, path: Path) -> None:
        self._file = _FailSafeFile(path, "w")
        kind, options = VIDEO_FORMATS[path.suffix.lower()]
        self._container = av.open(self._file, "w", kind, options | {"flush_packets": "1"})
        self._video: av.VideoStream | None = None
        self._timeline = RecordingTimeline(1 / DEFAULT_FPS, LONGEST_PAUSE_SECONDS)
        self._last_tick = -1
        self._grids: dict[int, np.ndarray | None] = {}

    def write(self, result: Result) -> None:
        if result.dropped or result.error:
            return
        if result.detected:
            self._grids = {track.id: track.visibility for track in result.tracks}
        # Only the detector gives grids, and they would flash if they were not kept until it runs again.
        tracks = (replace(track, visibility=self._grids.get(track.id)) for track in result.tracks)
        image = draw_tracks(pixels_of(result.frame), tracks)
        time = self._timeline.advance(result.time, None)
        if self._video is None:
            height, width = image.shape[:2]
            self._video = self._add_video(round(width * result.frame.pixel_aspect), height)
        encoder = self._video.codec_context
        fitted = np.asarray(cv2.resize(image, (encoder.width, encoder.height)), np.uint8)
        picture = av.VideoFrame.from_ndarray(fitted, format="bgr24")
        # Times must rise, by at least the millisecond that Matroska counts in.
        earliest = self._last_tick + TICKS_PER_SECOND // 1000 if self._last_tick >= 0 else 0
        picture.pts = self._last_tick = max(earliest, round(time * TICKS_PER_SECOND))
        self._container.mux(self._video.encode(picture))
        if self._file.error:
            raise self._file.error

    def close(self) -> None:
        video, self._video, known_error = self._video, None, self._file.error
        with self._file:
            if video is not None:
                self._container.mux(video.encode(None))
            self._container.close()
        if self._file.error and not known_error:
            raise self._file.error

    def _add_video(self, width: int, height: int) -> av.VideoStream:
        # With no B-frames, packets leave in the order of their times, and players get the length right at any rate.
        video = self._container.add_stream("h264", round(DEFAULT_FPS), options={"preset": "veryfast", "bf": "0"})
        encoder = video.codec_context
        encoder.height, encoder.width = (side + side % 2 for side in (height, width))  # 4:2:0 needs even sides.
        encoder.pix_fmt = "yuv420p"
        encoder.time_base = Fraction(1, TICKS_PER_SECOND)
        return video


def pixels_of(frame: Frame) -> np.ndarray:
    """The frame at the size that its boxes refer to; black if it has no image."""
    image = frame.image
    if image is not None and not isinstance(image, np.ndarray):
        image = cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_COLOR) if image else None
    if image is None:
        width, height = frame.source_size or BLANK_SIZE
        return np.zeros((height, width, 3), np.uint8)
    return cv2.resize(image, frame.source_size) if frame.source_size else image


def open_writer(path: str | Path, suffix: str | None = None) -> Writer:
    """The writer for a file's suffix: .txt, .csv, .jsonl, .mp4, .mkv or .mov. Missing folders are made.

    The path "-" is standard output, which gets JSON Lines. A text format's `suffix` wins over the path's.
    """
    path = Path(path)
    kind = suffix or (".jsonl" if path == STANDARD_OUTPUT else path.suffix.lower())
    known = [*TEXT_FORMATS, *(() if suffix else VIDEO_SUFFIXES)]
    if kind not in known:
        raise ClientError(f"{suffix or path} must end in one of {', '.join(known)}")
    path.parent.mkdir(parents=True, exist_ok=True)
    if kind in VIDEO_SUFFIXES:
        return VideoWriter(path)
    return TextWriter(path, TEXT_FORMATS[kind], CSV_HEADER if kind == ".csv" else "")
