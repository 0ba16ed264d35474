"""One camera's counts, kept in step with its checkpoint.

The checkpoint, the analytics, the history and the new events are always saved together, as of one frame, and an event
is delivered only once it is saved. After a crash, the frames since the last save are counted again from that state.
"""

import datetime
import json
import threading
import time
from collections import Counter, deque
from dataclasses import asdict, replace
from typing import Any

from motserve_client.analytics import Analytics, Event, Line, Zone
from motserve_client.results import Result
from motserve_client.watcher.cameras.coverage import Coverage
from motserve_client.watcher.cameras.pictures import jpeg_of
from motserve_client.watcher.config.settings import CameraSettings
from motserve_client.watcher.errors import SiteError
from motserve_client.watcher.state.history import Additions, Period
from motserve_client.watcher.state.latest import KEPT_EVENTS, PICTURES, Notice
from motserve_client.watcher.state.schema import FORMAT_1
from motserve_client.watcher.state.store import FIELDS, Progress, Record, Store

#: The longest time between saves. A frame that brings an event is saved at once.
SAVE_SECONDS = 1.0
#: While the disk is full, this many events of a camera wait in memory.
MAX_UNSAVED_EVENTS = 10_000
ALERT_PICTURE_WIDTH = 1280


class Tally:
    """A camera's counts. The camera's thread writes. Hold `lock` to read `analytics` from another."""

    is_recording = False
    progress: Progress
    analytics: Analytics

    def __init__(self, settings: CameraSettings, store: Store) -> None:
        self.settings, self._store = settings, store
        self._unsaved: deque[Record] = deque(maxlen=MAX_UNSAVED_EVENTS)
        self._notices: deque[Notice] = deque(maxlen=KEPT_EVENTS)
        self._next_save = 0.0
        self._is_closed = False
        self.lock = threading.RLock()
        self.save_error: SiteError | None = None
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
            self._note_periods(self._coverage.add(result, self._start + result.time))
            self._record(self.analytics.update(result), result)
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
            moves = Counter(name for name, _ in self.analytics.movements.elements())
        totals = []
        for shape in self.settings.shapes():
            if isinstance(shape, Line):
                counts = ", ".join(f"{ways[shape.name, way]} {way}" for way in shape.directions)
                totals.append(f"line {shape.name!r}: {counts}")
            elif isinstance(shape, Zone):
                totals.append(f"zone {shape.name!r}: {visits[shape.name]} visits")
        return totals + [f"movement {one.name!r}: {moves[one.name]}" for one in self.settings.movements]

    def set_shapes(self, settings: CameraSettings) -> None:
        with self.lock:
            self.settings = settings
            self.analytics.set_shapes(settings.layout())
            self._note_labels()
            self.save()  # A camera that is down has no frame to save it.

    def save(self) -> None:
        """A failure is kept in `save_error`, and the next save makes up for it."""
        with self.lock:
            if self._is_closed:
                return
            self._next_save = time.monotonic() + SAVE_SECONDS
            coverage, news = self._coverage, (self._additions, self._notices)
            state = self.analytics.state
            self.progress = self.progress._replace(analytics=state, time=coverage.time, interval=coverage.interval)
            try:
                self._store.save(self.settings.name, self.progress, self._unsaved, self.is_recording, *news)
            except SiteError as error:
                self.save_error = error
            else:
                self.save_error = None
                self._forget_unsaved()

    def close(self) -> None:
        """Save for the last time, so that a successor can start while the camera's thread is still winding down."""
        with self.lock:
            self.save()
            self._is_closed = True

    @property
    def _start(self) -> float:
        """What to add to a frame's time."""
        return self.progress.started_at or 0.0

    def _take(self, progress: Progress) -> None:
        self.progress = progress
        self.analytics = Analytics(self.settings.layout(), self.settings.anchor, progress.analytics)
        self._coverage = Coverage(progress.time, progress.interval, not self.settings.is_live)
        self._forget_unsaved()
        self._note_labels()

    def _forget_unsaved(self) -> None:
        self._unsaved.clear()
        self._notices.clear()
        self._additions = Additions()

    def _note_labels(self) -> None:
        self._additions.labels = self.analytics.counted
        self._coverage.keys = tuple(self._additions.labels)

    def _note_periods(self, periods: list[Period]) -> None:
        self._additions.periods.update((period.start, period) for period in periods)

    def _source_of(self, event: Event) -> dict[str, Any]:
        """The fields that say where in a recording the event is."""
        return {}

    def _record(self, events: list[Event], result: Result | None = None) -> None:
        for event in events:
            self.progress = self.progress._replace(events=self.progress.events + 1)
            dated = replace(event, time=round(self._start + event.time, 3))
            values = asdict(dated) | self._source_of(event)
            values |= {"id": f"{event.epoch}-{self.progress.events}", "camera": self.settings.name}
            if jpeg := self._picture_of(event, result):
                values["picture"] = f"{PICTURES}{values['id']}.jpg"
            rounded = {key: round(value, 3) if isinstance(value, float) else value for key, value in values.items()}
            text = json.dumps({key: rounded[key] for key in FIELDS if rounded.get(key) is not None}, ensure_ascii=False)
            # The events of a file whose time is unknown belong to the day on which it is read.
            is_dated = self.settings.is_live or self.progress.started_at is not None
            date = datetime.datetime.fromtimestamp(dated.time if is_dated else time.time(), self.settings.zone).date()
            if len(self._unsaved) == MAX_UNSAVED_EVENTS:
                self._store.note_discarded()
            self._unsaved.append(Record(date.isoformat(), text))
            self._notices.append(Notice(text, event.kind == "stay", values.get("picture"), jpeg))
            self._additions.events.append(dated)

    def _picture_of(self, event: Event, result: Result | None) -> bytes | None:
        asking = (zone.name for zone in self.settings.zones if zone.alert_picture)
        if not (result and event.kind == "stay" and event.name in asking):
            return None
        return jpeg_of(result, ALERT_PICTURE_WIDTH, [track for track in result.tracks if track.id == event.track])
