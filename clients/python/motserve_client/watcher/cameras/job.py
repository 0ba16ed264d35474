"""A recording's counts, which depend only on its file and on the settings."""

import bisect
import hashlib
import io
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from motserve_client import Frame, Stream
from motserve_client.analytics import Analytics, Event
from motserve_client.results import Result
from motserve_client.sources import Source
from motserve_client.sources.source import Part
from motserve_client.watcher.cameras.coverage import Coverage
from motserve_client.watcher.cameras.tally import Tally
from motserve_client.watcher.config.settings import CameraSettings
from motserve_client.watcher.errors import SiteError
from motserve_client.watcher.state.history import Additions
from motserve_client.watcher.state.results import Results
from motserve_client.watcher.state.schema import FORMAT_1
from motserve_client.watcher.state.store import Progress, Store

FORMAT_1_DIGEST_BYTES = 2**16

Stamps = list[tuple[int, ...]]


class Job(Tally):
    """It has no counts until `begin`. Its progress always ends at a tracked frame, whose checkpoint it has."""

    is_recording = True

    def __init__(self, settings: CameraSettings, store: Store) -> None:
        super().__init__(settings, store)
        store.load(settings.name, is_recording=True)  # A damaged row is an error at the start.
        self._results = Results(store)
        self.refusals = 0
        """How many sound frames the server has refused."""
        self.first_refusal = ""
        self._untracked = self._damaged = 0
        self._parts: Sequence[Part] = ()

    def begin(self, wanted: Progress, present: Sequence[str], parts: Sequence[Part]) -> None:
        """Resume the saved count if it is of the `wanted` source and settings, and else start at the first frame."""
        name = self.settings.name
        with self.lock:
            if self._is_closed:
                raise SiteError("the camera has been stopped")
            saved = self._store.load(name, is_recording=True)
            is_same_job = (saved.source, saved.settings) == (wanted.source, wanted.settings)
            progress = saved if is_same_job and self._results.can_supply(name, saved) else wanted
            self._results.begin(name, progress, present)
            self._take(progress)
            self.save_error, self._parts = None, parts
            self.refusals = self._untracked = self._damaged = 0

    def add(self, result: Result, checkpoint: bytes) -> None:
        with self.lock:
            if not (result.dropped or result.error):
                self._pass_untracked()
                return super().add(result, checkpoint)
            self._untracked += 1
            if result.is_damaged and _is_undecodable(result.frame):
                self._damaged += 1
            else:
                self.first_refusal = self.first_refusal if self.refusals else result.error or "it was dropped"
                self.refusals += 1
                self.progress = self.progress._replace(settings="")
        return None

    def spoil(self) -> None:
        """These counts are not to be built on, so the next `begin` starts again."""
        with self.lock:
            self.progress = self.progress._replace(settings="")
            self.save()

    def end(self) -> None:
        """The last frame has been read."""
        with self.lock:
            self._pass_untracked()
            self.progress = self.progress._replace(is_finished=True)
            self._note_periods(self._coverage.end())
            self.finish()

    def save(self) -> None:
        if self.progress.source:
            super().save()

    def inherited(self, source: Source) -> Progress | None:
        """This file's count in a state of format 1, which does not say what settings it was made with."""
        name = self.settings.name
        old = self._store.load(name)
        has_same_times = start_of(self.settings, source) is None
        if not (old.source.startswith(FORMAT_1) and old.events and source.inputs and has_same_times):
            return None
        with source.inputs[0].open("rb") as file:
            start = source.name.encode(errors="backslashreplace") + file.read(FORMAT_1_DIGEST_BYTES)
        is_same_file = old.source == FORMAT_1 + hashlib.sha256(start).hexdigest()
        return old if is_same_file and not self._store.load(name, is_recording=True).source else None

    def adopt(self, old: Progress, wanted: Progress, results: Iterable[Result]) -> None:
        """Take on an inherited count if today's `results` bear it out. Its events then need not be sent again."""
        old = old._replace(source=wanted.source, settings=wanted.settings, is_finished=not old.checkpoint)
        layout, anchor = self.settings.layout(), self.settings.anchor
        then, now = (Analytics(layout, anchor, state) for state in (old.analytics, None))
        frames, additions, coverage = 0, Additions(labels=now.counted), Coverage(None, 0.0, is_recording=True)
        coverage.keys, periods = tuple(now.counted), []
        for result in results:
            if result.error:
                return
            frames += 1
            additions.events += now.update(result)
            periods += coverage.add(result, result.time)
            if frames == old.frames and not old.is_finished:
                break
        else:
            additions.events += now.finish()
            periods += coverage.end()
        found = frames, len(additions.events), now.crossings, now.visits
        if found == (old.frames, old.events, then.crossings, then.visits):
            additions.events = [replace(event, time=round(event.time, 3)) for event in additions.events]
            additions.periods = {period.start: period for period in periods}
            adopted = old._replace(time=coverage.time, interval=coverage.interval)
            self._results.adopt(self.settings.name, adopted, additions)

    def _source_of(self, event: Event) -> dict[str, Any]:
        at = bisect.bisect_right(self._parts, event.time, key=lambda part: part.seconds)
        seconds, path = self._parts[at - 1] if at else Part(0.0, Path(self.settings.source))
        return {"file": os.fsencode(path.name).decode(errors="replace"), "file_seconds": event.time - seconds}

    def _pass_untracked(self) -> None:
        frames, damaged = self.progress.frames + self._untracked, self.progress.damaged + self._damaged
        self.progress, self._untracked, self._damaged = self.progress._replace(frames=frames, damaged=damaged), 0, 0


def stamps_of(paths: Iterable[Path]) -> Stamps:
    """Changes whenever one of the files is written or replaced, and reads none."""
    stamps: Stamps = []
    for path in paths:
        try:
            status = path.stat()
            stamps.append((status.st_ino, status.st_size, status.st_mtime_ns))
        except OSError:
            stamps.append(())
    return stamps


def digest_files(source: Source, is_folder: bool) -> str:
    """Of all that a recording's files hold. In a folder, the names give the frames their order."""
    digest = hashlib.sha256()
    for path in source.inputs:
        if is_folder:
            digest.update(path.name.encode(errors="backslashreplace"))
        if path.is_file():
            try:
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            except OSError:
                pass  # Reading its frames will tell.
    return digest.hexdigest()


def start_of(settings: CameraSettings, source: Source) -> float | None:
    """The Unix time of a recording's first frame."""
    stated = settings.started_at
    return stated.replace(tzinfo=stated.tzinfo or settings.zone).timestamp() if stated else source.started_at


def digest_settings(settings: CameraSettings, source: Source, stream: Stream) -> str:
    """With the server's model, and all else that its events tell."""
    model = stream.model and (stream.model.name, stream.model.fingerprint, list(stream.model.class_names))
    start = start_of(settings, source)
    others = json.dumps([model, Path(settings.source).name, start, start and str(settings.zone)])
    return settings.digest + hashlib.sha256(others.encode()).hexdigest()


def _is_undecodable(frame: Frame) -> bool:
    """The server may also fail on a sound frame, as when it lacks the pictures that the frame refers to."""
    if not isinstance(frame.image, bytes):
        return False
    try:
        with Image.open(io.BytesIO(frame.image)) as image:
            image.load()
    except Image.DecompressionBombError:
        return False
    except (OSError, SyntaxError, ValueError):  # Pillow raises all of these.
        return True
    return False
