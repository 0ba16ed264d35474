"""One camera's counts, kept in step with its checkpoint.

The checkpoint, the analytics and the new events are always saved together, as of one frame, and an event is delivered
only once it is saved. After a crash, the frames since the last save are counted again from exactly that state.
"""

import datetime
import json
import threading
import time
from collections import Counter, deque
from dataclasses import asdict

from motserve_client.analytics import Analytics, Event, Line, Shape, Zone
from motserve_client.results import Result
from motserve_client.watcher.config.settings import CameraSettings
from motserve_client.watcher.errors import SiteError
from motserve_client.watcher.state.schema import FORMAT_1
from motserve_client.watcher.state.store import FIELDS, Progress, Record, Store

#: The longest time between saves. A frame that brings an event is saved at once.
SAVE_SECONDS = 1.0
#: While the disk is full, this many events of a camera wait in memory.
MAX_UNSAVED_EVENTS = 10_000


class Tally:
    """A camera's history. The camera's thread writes. Hold `lock` to read `analytics` from another."""

    is_recording = False
    progress: Progress
    analytics: Analytics

    def __init__(self, settings: CameraSettings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._unsaved: deque[Record] = deque(maxlen=MAX_UNSAVED_EVENTS)
        self._next_save = 0.0
        self._is_closed = False
        self.lock = threading.RLock()
        self.save_error: SiteError | None = None
        self.shapes = settings.shapes()
        self._take(Progress() if self.is_recording else store.load(settings.name))

    @property
    def unsaved_events(self) -> int:
        """How many events wait in memory because the state cannot be saved."""
        return len(self._unsaved) if self.save_error else 0

    def follow(self, source: str) -> None:
        """Carry on with the same IDs if the source's digest is the one that was saved, and else with new ones."""
        with self.lock:
            if source != self.progress.source and not self.progress.source.startswith(FORMAT_1):
                self.finish()
            self.progress = self.progress._replace(source=source)

    def add(self, result: Result, checkpoint: bytes) -> None:
        """Count the next frame."""
        with self.lock:
            if self._is_closed:
                return
            self._record(self.analytics.update(result))
            if result.dropped or result.error:  # The stream may be ahead, by tracks that a later result will end.
                checkpoint = self.progress.checkpoint
            self.progress = self.progress._replace(frames=self.progress.frames + 1, checkpoint=checkpoint)
            if (self._unsaved and not self.save_error) or time.monotonic() >= self._next_save:
                self.save()

    def finish(self) -> None:
        """End every track, and the epoch. The counts stay."""
        with self.lock:
            self._record(self.analytics.finish())
            self.progress = self.progress._replace(checkpoint=b"")
            self.save()

    def totals(self) -> list[str]:
        """Each line's and zone's counts of all classes, in words."""
        with self.lock:
            ways = Counter((name, direction) for name, direction, _ in self.analytics.crossings.elements())
            visits = Counter(name for name, _ in self.analytics.visits.elements())
        totals = []
        for shape in self.shapes:
            if isinstance(shape, Line):
                counts = ", ".join(f"{ways[shape.name, way]} {way}" for way in shape.directions)
                totals.append(f"line {shape.name!r}: {counts}")
            elif isinstance(shape, Zone):
                totals.append(f"zone {shape.name!r}: {visits[shape.name]} visits")
        return totals

    def set_shapes(self, shapes: list[Shape]) -> None:
        with self.lock:
            self.shapes = shapes
            self.analytics.set_shapes(shapes)
            self.save()  # A camera that is down has no frame to save it.

    def save(self) -> None:
        """A failure is kept in `save_error`, and the next save makes up for it."""
        with self.lock:
            if self._is_closed:
                return
            self._next_save = time.monotonic() + SAVE_SECONDS
            self.progress = self.progress._replace(analytics=self.analytics.state)
            try:
                self._store.save(self._settings.name, self.progress, self._unsaved, self.is_recording)
            except SiteError as error:
                self.save_error = error
            else:
                self.save_error = None
                self._unsaved.clear()

    def close(self) -> None:
        """Save for the last time, so that a successor can start while the camera's thread is still winding down."""
        with self.lock:
            self.save()
            self._is_closed = True

    def _take(self, progress: Progress) -> None:
        self.progress = progress
        self.analytics = Analytics(self.shapes, self._settings.anchor, progress.analytics)

    def _record(self, events: list[Event]) -> None:
        for event in events:
            self.progress = self.progress._replace(events=self.progress.events + 1)
            values = asdict(event) | {"id": f"{event.epoch}-{self.progress.events}", "camera": self._settings.name}
            rounded = {key: round(value, 3) if isinstance(value, float) else value for key, value in values.items()}
            fields = {key: rounded[key] for key in FIELDS if rounded[key] is not None}
            # A file's times count from its start, so its events belong to the day on which it is read.
            date = datetime.date.fromtimestamp(event.time if self._settings.is_live else time.time())
            if len(self._unsaved) == MAX_UNSAVED_EVENTS:
                self._store.note_discarded()
            self._unsaved.append(Record(date.isoformat(), json.dumps(fields, ensure_ascii=False)))
