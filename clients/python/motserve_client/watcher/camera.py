"""One camera's thread: read, track and count, and after any failure pause and carry on from the last frame."""

import hashlib
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from motserve_client import (
    Client,
    ClientError,
    Frame,
    PasswordError,
    RefusedError,
    Stream,
    StreamOptions,
    UnreachableError,
)
from motserve_client.sources import Source, open_source
from motserve_client.watcher.errors import Backoff, Problem, SiteError, cause_of
from motserve_client.watcher.health import Health
from motserve_client.watcher.servers import Server
from motserve_client.watcher.settings import CameraSettings
from motserve_client.watcher.store import Store
from motserve_client.watcher.tally import Tally

log = logging.getLogger(__name__)

OpenSource = Callable[[CameraSettings], Source]

DIGEST_BYTES = 2**16
#: The first and the longest pause after a refused password. Cameras lock an account after a few tries in half an hour.
PASSWORD_PAUSE_SECONDS = 10 * 60.0, 60 * 60.0


def open_camera(settings: CameraSettings) -> Source:
    """The source that a camera's settings name."""
    return open_source(settings.source, settings.detections, settings.fps)


class Playback(NamedTuple):
    """How a site's sources are read."""

    opener: OpenSource = open_camera
    realtime: bool = False
    """Whether files are read at their own frame rate."""
    repeats: bool = False
    """Whether a file starts again at its end."""


class Camera(threading.Thread):
    """Runs until it is stopped or its file ends."""

    def __init__(self, settings: CameraSettings, store: Store, server: Server, playback: Playback) -> None:
        super().__init__(name=f"camera {settings.name}", daemon=True)
        self.settings = settings
        self.tally, self.health = Tally(settings, store), Health()
        self.problem = Problem(f"camera {settings.name!r}")
        self.class_problem = Problem(f"camera {settings.name!r}")
        self.classes: tuple[str, ...] = ()
        """Those that are tracked, once the server has said."""
        self.is_live = "://" in settings.source
        self.has_ended = False
        self.has_failed = False
        """Whether it is a file that trying again is unlikely to help."""
        self._server, self._playback = server, playback
        self._stopped = threading.Event()
        self._backoff = Backoff(self._stopped)
        self._password_backoff = Backoff(self._stopped, *PASSWORD_PAUSE_SECONDS)
        self._is_retrying = False
        self._stream: Stream | None = None

    @property
    def state(self) -> Literal["starting", "up", "down", "ended"]:
        if self.has_ended:
            return "ended"
        return "down" if self.problem.message else "up" if self.health.latest else "starting"

    def check_silence(self) -> None:
        """A stalled camera or server raises nothing, so another thread must notice."""
        if not (self.has_ended or self._is_retrying) and (cause := self.health.silence):
            self.problem.report(cause)

    def set_shapes(self, settings: CameraSettings) -> None:
        """Take settings that differ only in their shapes. The stream goes on."""
        self.settings = settings
        self.tally.set_shapes(settings.shapes())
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
        while not (self._stopped.is_set() or self.has_ended):
            try:
                source = self._playback.opener(self.settings)
                self.is_live = source.is_live
                self._track(source)
            except Exception as error:
                if self._stopped.is_set():
                    return
                if not isinstance(error, ClientError | OSError) and cause_of(error) != self.problem.message:
                    log.exception("%s met a bug", self.problem.subject)
                self._is_retrying = True
                self.problem.report(cause_of(error))
                self.has_failed = not (self.is_live or isinstance(error, UnreachableError))
                self.tally.save()
                if isinstance(error, PasswordError):
                    self._password_backoff.pause()
            if not self.has_ended:
                self._backoff.pause()

    def _track(self, source: Source) -> None:
        self.tally.begin(_digest(source), source.is_live)
        counted = self.tally.progress.frames
        try:
            with self._open_stream(self._server.client(), source) as self._stream:
                if self._stopped.is_set():
                    return
                self._count(self._stream, self._remainder(self._stream, source, 0 if source.is_live else counted))
        finally:
            source.stop()
        if not source.is_live:
            self._end_file(source, counted)

    def _end_file(self, source: Source, counted: int) -> None:
        if self.health.frames["error"] and not self.health.frames["tracked"]:
            raise SiteError(f"every frame of {source.name} was refused")
        self.tally.finish()
        if self.tally.save_error:
            raise self.tally.save_error
        if self._playback.repeats:
            self.tally.rewind()
            return
        subject, frames = self.problem.subject, self.tally.progress.frames
        if totals := self.tally.totals():
            note = " in an earlier run; delete the state to count it again" if counted == frames else ""
            log.info("%s: all %d frames were counted%s", subject, frames, note)
            for total in totals:
                log.info("%s: %s", subject, total)
        else:
            log.warning("%s has no line or zone, so nothing was counted: draw them with --preview", subject)
            if not self.tally.progress.events:  # Otherwise it had some once, and their events would be repeated.
                self.tally.rewind()
        self.problem.message, self.has_failed, self.has_ended = None, False, True

    def _count(self, stream: Stream, source: Source) -> None:
        if stream.model is None and not source.has_detections:
            raise SiteError("the server has no model, so the camera needs detections of its own")
        if stream.model and not source.has_detections:
            self.classes = self.settings.classes or tuple(stream.model.class_names)
            self._check_classes()
        self.health.expect_frames()
        for result in stream.track_all(source):
            self.tally.add(result, stream.checkpoint)
            self.health.note_result(result)
            if self.tally.save_error and not source.is_live:  # A file can wait for the disk, and a camera cannot.
                raise self.tally.save_error
            if not (result.dropped or result.error):
                self.has_failed = self._is_retrying = False
                self.problem.clear()
                self._backoff.reset()
                self._password_backoff.reset()

    def _open_stream(self, client: Client, source: Source) -> Stream:
        settings = self.settings
        options = StreamOptions(
            live=source.is_live,
            classes=settings.classes,
            detect_every=settings.detect_every,
            fine_match=settings.fine_match,
            low_score=settings.low_score,
            high_score=settings.high_score,
            birth_score=settings.birth_score,
            fixed_camera=True,  # Shapes are fixed in the picture, so the camera must be.
        )
        if not (checkpoint := self.tally.progress.checkpoint):
            return client.stream(settings.name, **options)
        try:
            return client.stream(settings.name, **options | StreamOptions(checkpoint=checkpoint))
        except RefusedError as error:
            stream = client.stream(settings.name, **options)  # Refused too, unless the checkpoint was the cause.
            log.warning("%s starts a new epoch, and keeps its counts: %s", self.problem.subject, error)
            return stream

    def _remainder(self, stream: Stream, source: Source, counted: int) -> Source:
        def read(stopped: threading.Event) -> Iterator[Frame]:
            for index, frame in enumerate(source.read(stopped)):
                if index == counted - 1 and stream.checkpoint and not source.has_detections:
                    with suppress(RefusedError):  # It was refused the first time too.
                        stream.prime(frame)
                if index < counted:
                    self.health.expect_frames()
                else:
                    self.health.note_read()
                    yield frame

        remainder = replace(source, read=read)
        return remainder.in_real_time() if self._playback.realtime else remainder

    def _check_classes(self) -> None:
        """A misspelt class would count nothing, in silence."""
        for shape in self.tally.shapes if self.classes else ():
            if unknown := [name for name in shape.classes if name not in self.classes]:
                tracked = ", ".join(self.classes)
                return self.class_problem.report(f"classes of {shape.name!r}: {unknown[0]!r} is not among {tracked}")
        return self.class_problem.clear()


def _digest(source: Source) -> str:
    """Tells sources apart. A file that was moved or has grown is the same, and one that was replaced is not."""
    digest = hashlib.sha256(source.name.encode(errors="backslashreplace"))
    if source.inputs:
        with source.inputs[0].open("rb") as file:
            digest.update(file.read(DIGEST_BYTES))
    return digest.hexdigest()
