"""One recording's thread: it counts the file to its end, and again whenever the file changes."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from motserve_client import RefusedError, Stream
from motserve_client.detection_files import read_detections
from motserve_client.sources import Source
from motserve_client.watcher.cameras.camera import Camera, Playback
from motserve_client.watcher.cameras.job import Job, Stamps, digest_files, digest_settings, stamps_of, start_of
from motserve_client.watcher.config.settings import CameraSettings
from motserve_client.watcher.errors import SiteError
from motserve_client.watcher.servers import Server
from motserve_client.watcher.state.store import Progress, Store

log = logging.getLogger(__name__)

#: A file that is still being written would be counted again for ever.
MAX_PASSES = 3
POLL_SECONDS = 1.0
PROGRESS_SECONDS = 30.0


class Recording(Camera):
    """`present` gives the names of the site's cameras."""

    tally: Job
    tally_kind = Job

    def __init__(
        self,
        settings: CameraSettings,
        store: Store,
        server: Server,
        playback: Playback,
        present: Callable[[], Sequence[str]],
    ) -> None:
        super().__init__(settings, store, server, playback)
        self._present = present
        self._paths = [Path(settings.source), *filter(None, [settings.detections])]
        self._was_finished = False
        self._digested: tuple[Stamps, str] | None = None
        self._expected_frames: int | None = None
        self._last_told: tuple[float, float] | None = None

    @property
    def share_counted(self) -> float | None:
        return min(self.tally.progress.frames / self._expected_frames, 1.0) if self._expected_frames else None

    def check_silence(self) -> None:
        """A long count also tells how far it has come."""
        if not self.has_ended:
            super().check_silence()
        now, share = time.monotonic(), self.share_counted or 0.0
        if self.state != "up" or not self._last_told:
            self._last_told = now, share
        elif (seconds := now - self._last_told[0]) >= PROGRESS_SECONDS:
            pace = (share - self._last_told[1]) / seconds
            rest = f" ({share:.0%}); about {(1 - share) / pace / 60:.0f} min to go" if pace > 0 else ""
            log.info("%s: %d frames so far%s", self.problem.subject, self.tally.progress.frames, rest)
            self._last_told = now, share

    def takes(self, settings: CameraSettings) -> bool:
        return settings == self.settings

    def stop(self, ends_tracks: bool = False) -> None:
        """Tracks are never ended early, since the count may be resumed."""
        super().stop()

    def _work(self) -> None:
        for _ in range(MAX_PASSES):
            stamps = stamps_of(self._paths)
            if not (upset := self._make_pass(stamps)):
                self._conclude()
                break
            self.tally.spoil()
            log.warning("%s is counted again from its start: %s", self.problem.subject, upset)
        else:
            self._fail(f"it was given up after {MAX_PASSES} tries: {upset}")
        while stamps_of(self._paths) == stamps and not self._stopped.wait(POLL_SECONDS):
            if self._playback.is_preview and self.has_ended:
                self._replay()
        if not self._stopped.is_set():
            self.has_ended = self.has_failed = False

    def _replay(self) -> None:
        """To be looked at. The counts stay those of one pass."""
        with self._open_stream() as stream:
            for _ in self._results(stream, self._playback.opener(self.settings)):
                pass

    def _make_pass(self, stamps: Stamps) -> str | None:
        """Count what is left to count. Returns why the counts cannot stand, if they can't."""
        source = self._playback.opener(self.settings)
        input_stamps, self._expected_frames = stamps_of(source.inputs), source.expected_frames
        if not self._digested or self._digested[0] != input_stamps:
            self._digested = input_stamps, digest_files(source, self._paths[0].is_dir())
        with self._open_stream() as stream:
            self._learn_classes(stream, source)
            settings, started_at = digest_settings(self.settings, source, stream), start_of(self.settings, source)
            wanted = Progress(self._digested[1], settings=settings, started_at=started_at)
            if inherited := self.tally.inherited(source):
                with closing(self._results(stream, self._playback.opener(self.settings))) as results:
                    self.tally.adopt(inherited, wanted, results)
        self.tally.begin(wanted, self._present(), source.parts)
        start = self.tally.progress
        self._was_finished = start.is_finished
        if start.is_finished:
            return None
        try:
            with self._open_stream(start.checkpoint) as stream:
                self._count(stream, source, start.frames)
        except RefusedError as error:
            if not start.frames:
                raise
            return f"it cannot be resumed: {error}"
        if (stamps, input_stamps) != (stamps_of(self._paths), stamps_of(source.inputs)):
            return "it changed while it was being read"
        if digest_settings(self.settings, source, stream) != wanted.settings:
            return "the server's model changed"
        if self.tally.refusals and start.frames:
            return f"frames were refused after it was resumed: {self.tally.first_refusal}"
        self.tally.end()
        if self.tally.save_error:
            raise self.tally.save_error
        return None

    def _learn_classes(self, stream: Stream, source: Source) -> None:
        super()._learn_classes(stream, source)
        path, wanted = self.settings.detections, {name for shape in self.settings.shapes() for name in shape.classes}
        if path and wanted - {"0"} and any(rows.class_ids is None for rows in read_detections(path).values()):
            raise SiteError(f"its shapes have classes, but {path} has no column of classes")

    def _conclude(self) -> None:
        subject, progress, refusals = self.problem.subject, self.tally.progress, self.tally.refusals
        counted = progress.frames - progress.damaged - refusals
        share = f"{counted} of its {progress.frames} frames were counted"
        if refusals:
            return self._fail(f"only {share}, since the server refused {refusals}: {self.tally.first_refusal}")
        if not counted:
            return self._fail("none of its frames can be decoded")
        when = " in an earlier run, with the same settings" if self._was_finished else ""
        if not (totals := self.tally.totals()):
            hint = "on the page" if self._playback.is_preview else "with --preview"
            log.warning("%s has no line or zone, so nothing was counted: draw them %s", subject, hint)
        elif progress.damaged:
            log.warning("%s: %s%s; the others are damaged", subject, share, when)
        else:
            log.info("%s: all %d frames were counted%s", subject, counted, when)
        for total in totals:
            log.info("%s: %s", subject, total)
        self.problem.message, self.has_failed, self.has_ended = None, False, True
        return None

    def _fail(self, cause: str) -> None:
        """Trying again now would send its events again, to the same end."""
        self.problem.report(cause)
        self.has_failed = True
