"""One camera's thread: read, track and count, and after any failure pause and carry on from the last frame."""

import hashlib
import logging
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Literal, NamedTuple

from motserve_client import (
    ClientError,
    Frame,
    PasswordError,
    RefusedError,
    Result,
    SourceError,
    Stream,
    StreamOptions,
    UnreachableError,
)
from motserve_client.frames import PAUSE
from motserve_client.sources import Source, open_source
from motserve_client.watcher.cameras.health import NO_ANSWER, Health
from motserve_client.watcher.cameras.tally import Tally
from motserve_client.watcher.config.settings import CameraSettings
from motserve_client.watcher.errors import Backoff, Problem, SiteError, cause_of
from motserve_client.watcher.servers import Server
from motserve_client.watcher.state.store import Store

log = logging.getLogger(__name__)

OpenSource = Callable[[CameraSettings], Source]

#: The first and the longest pause after a refused password. Cameras lock an account after a few tries in half an hour.
PASSWORD_PAUSE_SECONDS = 10 * 60.0, 60 * 60.0


def open_camera(settings: CameraSettings) -> Source:
    """The source that a camera's settings name."""
    location = int(settings.source) if settings.source.isdecimal() else settings.source
    return open_source(location, settings.detections, settings.fps, settings.zone)


class Playback(NamedTuple):
    """How a site's sources are read."""

    opener: OpenSource = open_camera
    realtime: bool = False
    """Whether files are read at their own frame rate."""
    is_preview: bool = False
    """Whether a file is played over and over once it has been counted, and no event is sent."""


class Camera(threading.Thread):
    """Runs until it is stopped."""

    tally_kind = Tally

    def __init__(self, settings: CameraSettings, store: Store, server: Server, playback: Playback) -> None:
        super().__init__(name=f"camera {settings.name}", daemon=True)
        self.settings = settings
        self.tally, self.health = self.tally_kind(settings, store), Health()
        self.problem = Problem(f"camera {settings.name!r}")
        self.class_problem = Problem(f"camera {settings.name!r}")
        self.classes: tuple[str, ...] = ()
        """Those that are tracked, once the server has said."""
        self.has_ended = False
        self.has_failed = False
        """Whether it is a file that trying again is unlikely to help."""
        self._server, self._playback = server, playback
        self._stopped = threading.Event()
        self._backoff = Backoff(self._stopped)
        self._password_backoff = Backoff(self._stopped, *PASSWORD_PAUSE_SECONDS)
        self._failure: Exception | None = None
        """The last one, until a frame is read. It says more than the silence that follows it."""
        self._stream: Stream | None = None

    @property
    def state(self) -> Literal["starting", "up", "down", "ended"]:
        if self.has_ended:
            return "ended"
        return "down" if self.problem.message else "up" if self.health.latest else "starting"

    @property
    def share_counted(self) -> float | None:
        """Of a recording whose length is known."""
        return None

    def check_silence(self) -> None:
        """A stalled camera or server raises nothing, so another thread must notice."""
        if not (silence := self.health.silence):
            return
        cause, since = silence
        if cause == NO_ANSWER and (waiting := self._server.waiting_for):
            if self.state != "starting":
                self.problem.report(waiting)
        elif not self._failure:
            self.problem.report(cause, since)

    def takes(self, settings: CameraSettings) -> bool:
        """Whether it can go on under these settings, with `set_shapes`."""
        return settings.without_shapes() == self.settings.without_shapes()

    def set_shapes(self, settings: CameraSettings) -> None:
        """Take settings that differ only in their shapes. The stream goes on."""
        if settings != self.settings:
            self.settings = settings
            self.tally.set_shapes(settings)
            self._check_classes()

    def stop(self, ends_tracks: bool = False) -> None:
        """Save, and tell the thread to end. It saves nothing more. Tracks are ended if nobody will carry them on."""
        self._stopped.set()
        with self.tally.lock:  # No frame may come in between, or it would begin visits that never end.
            if ends_tracks:
                self.tally.finish()
            self.tally.close()
        if stream := self._stream:
            stream.close()

    def run(self) -> None:
        while not self._stopped.is_set():
            try:
                self._work()
            except Exception as error:
                if self._stopped.is_set():
                    return
                self._note_failure(error)
                self.tally.save()
                if isinstance(error, PasswordError):
                    self._password_backoff.pause()
            self._backoff.pause()

    def _note_failure(self, error: Exception) -> None:
        cause = f"{NO_ANSWER}: {error}" if isinstance(error, UnreachableError) else cause_of(error)
        if not isinstance(error, ClientError | OSError) and cause != self.problem.message:
            log.exception("%s met a bug", self.problem.subject)
        waiting = self._server.waiting_for
        self._failure = error.with_traceback(None)
        self.problem.report(waiting or cause)
        self.has_failed = not (self.settings.is_live or waiting or isinstance(error, UnreachableError))

    def _work(self) -> None:
        source = self._playback.opener(self.settings)
        self.tally.follow(hashlib.sha256(self.settings.source.encode(errors="backslashreplace")).hexdigest())
        try:
            stream = self._open_stream(self.tally.progress.checkpoint)
        except RefusedError as error:
            if not self.tally.progress.checkpoint:
                raise
            stream = self._open_stream()  # Refused too, unless the checkpoint was the cause.
            log.warning("%s starts a new epoch, and keeps its counts: %s", self.problem.subject, error)
        with stream:
            self._learn_classes(stream, source)
            self._count(stream, source)
        if not self.health.latest:
            raise SiteError(f"every frame of {source.name} was refused: {self.health.last_error}")

    def _open_stream(self, checkpoint: bytes = b"") -> Stream:
        settings = self.settings
        options = StreamOptions(
            live=settings.is_live,
            classes=settings.classes,
            detect_every=settings.detect_every,
            fine_match=settings.fine_match,
            low_score=settings.low_score,
            high_score=settings.high_score,
            birth_score=settings.birth_score,
            fixed_camera=True,  # Shapes are fixed in the picture, so the camera must be.
            checkpoint=checkpoint,
        )
        client = self._server.client(self._stopped)
        with self.health.calling():
            stream = self._stream = client.stream(settings.name, **options)
        if not isinstance(self._failure, SourceError | SiteError):  # It was the server's, and is over.
            self._failure = None
        if self._stopped.is_set():
            stream.close()
        return stream

    def _learn_classes(self, stream: Stream, source: Source) -> None:
        if source.has_detections:
            return
        if stream.model is None:
            raise SiteError("the server has no model, so the camera needs detections of its own")
        self.classes = self.settings.classes or tuple(stream.model.class_names)
        self._check_classes()

    def _count(self, stream: Stream, source: Source, counted: int = 0) -> None:
        with closing(self._results(stream, source, counted)) as results:
            for result in results:
                self.tally.add(result, stream.checkpoint)
                if self.tally.save_error and not source.is_live:  # A file can wait for the disk, and a camera cannot.
                    raise self.tally.save_error

    def _results(self, stream: Stream, source: Source, counted: int = 0) -> Generator[Result, None, None]:
        """Of the frames after the first `counted`. The camera's health is kept up meanwhile."""

        def skip(stopped: threading.Event) -> Iterator[Frame]:
            frames = iter(source.read(stopped))
            for number, frame in enumerate(islice((one for one in frames if one is not PAUSE), counted), start=1):
                if stopped.is_set():
                    return
                if number == counted and not source.has_detections:
                    stream.prime(frame)
                self.health.expect_frames()
            yield from frames

        rest = replace(source, read=skip)
        paced = rest.in_real_time() if self._playback.realtime else rest
        try:
            with self.health.tracking(stream):
                for result in stream.track_all(replace(paced, read=lambda stopped: self._noting(paced.read(stopped)))):
                    with self.health.counting(result):
                        yield result
                    if not (result.dropped or result.error):
                        self.has_failed = False
                        self.problem.clear()
                        self._backoff.reset()
                        self._password_backoff.reset()
        finally:
            source.stop()

    def _noting(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        for frame in frames:
            if frame is PAUSE:
                yield frame
            else:
                self._failure, self.health.is_reading = None, False
                yield frame
                self.health.start_reading()

    def _check_classes(self) -> None:
        """A misspelt class would count nothing, in silence."""
        for shape in self.settings.shapes() if self.classes else ():
            if unknown := [name for name in shape.classes if name not in self.classes]:
                tracked = ", ".join(self.classes)
                return self.class_problem.report(f"classes of {shape.name!r}: {unknown[0]!r} is not among {tracked}")
        return self.class_problem.clear()
