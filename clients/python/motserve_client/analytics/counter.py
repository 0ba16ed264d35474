"""One stream's results in, events and counts out."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict

from motserve_client.analytics.events import Event
from motserve_client.analytics.history import History
from motserve_client.analytics.shapes import Line, Mask, Shape, Zone
from motserve_client.analytics.sightings import ANCHOR_DEPTHS, Anchor, Sighting, frame_size, sight
from motserve_client.results import Result

STATE_VERSION = 1


class Analytics:
    """Counts one stream's objects at its lines and zones.

    `anchor` is an object's place: the middle of its box's lower edge, of the box, or of its upper edge. `state` is
    an earlier instance's, to carry on from there.
    """

    def __init__(self, shapes: Iterable[Shape], anchor: Anchor = "bottom", state: str | None = None) -> None:
        if anchor not in ANCHOR_DEPTHS:
            raise ValueError(f"anchor must be one of {', '.join(ANCHOR_DEPTHS)}, not {anchor!r}")
        self._anchor = anchor
        self._histories: dict[int, History] = {}
        self.crossings: Counter[tuple[str, str, str]] = Counter()
        """By line, direction and class."""
        self.visits: Counter[tuple[str, str]] = Counter()
        """Entries, by zone and class."""
        self.dwell_seconds: defaultdict[tuple[str, str], float] = defaultdict(float)
        """The total length of the visits that have ended, by zone and class."""
        self.set_shapes(shapes)
        if state is not None:
            self._restore(state)

    def set_shapes(self, shapes: Iterable[Shape]) -> None:
        """Use other shapes from the next result on. Counts stay with their names."""
        shapes = list(shapes)
        lines = {shape.name: shape for shape in shapes if isinstance(shape, Line)}
        zones = {shape.name: shape for shape in shapes if isinstance(shape, Zone)}
        masks = [shape for shape in shapes if isinstance(shape, Mask)]
        if len(lines) + len(zones) + len(masks) < len(shapes):
            raise ValueError("two lines or two zones have the same name")
        self._lines, self._zones, self._masks = list(lines.values()), zones, masks

    @property
    def occupancy(self) -> Counter[tuple[str, str]]:
        """The objects that are in each zone now, by zone and class. Those that are briefly hidden are among them."""
        visits = (item for history in self._histories.values() for item in history.visits.items())
        return Counter((name, visit.class_name) for name, visit in visits)

    def update(self, result: Result) -> list[Event]:
        """Take in the stream's next result, and return the events that it settles."""
        if result.dropped or result.error:
            return []
        if result.frame.time is None:
            raise ValueError("a frame needs its time, since events and visits are timed")
        # A new epoch gives the same IDs to other objects.
        events = self._end([track for track, history in self._histories.items() if history.epoch != result.epoch])
        # The box of an object that the detector has lost may coast over a line at which the object has stopped.
        if seen := [track for track in result.tracks if not track.missed]:
            size = frame_size(result.frame)
            for track in seen:
                events += self._follow(result.epoch, track.id, sight(track, result.frame.time, size, self._anchor))
        return self._count(events + self._end(result.ended_ids))

    def finish(self) -> list[Event]:
        """The stream is over: count the crossings that are under way, and end every visit."""
        return self._count(self._end(list(self._histories)))

    @property
    def state(self) -> str:
        """The counts and all that is remembered, as JSON. Store it with the stream's checkpoint."""
        totals = {name: list(getattr(self, name).items()) for name in ("crossings", "visits", "dwell_seconds")}
        histories = [asdict(history) for history in self._histories.values()]
        return json.dumps({"version": STATE_VERSION, "totals": totals, "histories": histories})

    def _restore(self, state: str) -> None:
        saved = json.loads(state)
        if saved["version"] != STATE_VERSION:
            raise ValueError(f"the state has format {saved['version']}, and this version reads {STATE_VERSION}")
        for name, totals in saved["totals"].items():
            getattr(self, name).update({tuple(key): total for key, total in totals})
        self._histories = {history["track"]: History.from_json(history) for history in saved["histories"]}

    def _follow(self, epoch: str, track: int, sighting: Sighting) -> Iterator[Event]:
        is_masked = any(mask.applies_to(sighting) and mask.contains(sighting) for mask in self._masks)
        if track not in self._histories:
            if is_masked:
                return
            self._histories[track] = History(epoch, track, sighting)
        history = self._histories[track]
        yield from [history.leave(name) for name in list(history.visits) if name not in self._zones]
        for zone in self._zones.values():
            yield from history.follow_zone(zone, sighting, is_masked)
        if not is_masked:
            for line in self._lines:
                yield from history.follow_line(line, sighting)
            history.last = sighting

    def _end(self, tracks: Iterable[int]) -> list[Event]:
        events: list[Event] = []
        for track in tracks:
            if history := self._histories.pop(track, None):
                events += (event for line in self._lines for event in history.end_at_line(line))
                events += [history.leave(name) for name in list(history.visits)]
        return events

    def _count(self, events: list[Event]) -> list[Event]:
        for event in events:
            if event.direction is not None:
                self.crossings[event.name, event.direction, event.class_name] += 1
            elif event.dwell_seconds is not None:
                self.dwell_seconds[event.name, event.class_name] += event.dwell_seconds
            else:
                self.visits[event.name, event.class_name] += 1
        return events
