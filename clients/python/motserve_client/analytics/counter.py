"""One stream's results in, events and counts out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from motserve_client.analytics.events import Event
from motserve_client.analytics.history import History
from motserve_client.analytics.outlines import Outline, Successor, find_successors
from motserve_client.analytics.shapes import Line, Mask, Shape, Zone
from motserve_client.analytics.sightings import ANCHOR_DEPTHS, Anchor, Sighting, frame_size, sight
from motserve_client.analytics.state import State, Totals, read_state, write_state
from motserve_client.results import Result, Track

#: A step between frames is a gap if it is longer than this, and than this many of the step before it.
GAP_SECONDS = 2.0
GAP_INTERVALS = 5


class Analytics:
    """Counts one stream's objects at its lines and zones.

    `anchor` is an object's place: the middle of its box's lower edge, of the box, or of its upper edge. `state` is
    an earlier instance's, to carry on from there. A damaged one raises ValueError.
    """

    def __init__(self, shapes: Iterable[Shape], anchor: Anchor = "bottom", state: str | None = None) -> None:
        if anchor not in ANCHOR_DEPTHS:
            raise ValueError(f"anchor must be one of {', '.join(ANCHOR_DEPTHS)}, not {anchor!r}")
        shapes = list(shapes)
        saved = State(Totals([], [], []), []) if state is None else read_state(state)
        self.crossings: Counter[tuple[str, str, str]] = Counter(dict(saved.totals.crossings))
        """By line, direction and class."""
        self.visits: Counter[tuple[str, str]] = Counter(dict(saved.totals.visits))
        """Entries, by zone and class."""
        self.dwell_seconds: defaultdict[tuple[str, str], float] = defaultdict(float, saved.totals.dwell_seconds)
        """The total length of the visits that have ended, by zone and class."""
        self._anchor = anchor
        self._histories = {history.track: history for history in saved.histories}
        self._unreported = saved.unreported
        """Counted between two results, and returned with the next."""
        last_seen = max((history.last.time for history in saved.histories), default=None)
        self._time, self._interval = last_seen if saved.time is None else saved.time, saved.interval
        # A state that does not say what its shapes were is taken to have had these.
        self._line_outlines = _outlines(shapes, Line) if saved.lines is None else saved.lines
        self._zone_outlines = _outlines(shapes, Zone) if saved.zones is None else saved.zones
        self.set_shapes(shapes)
        if saved.anchor not in (None, anchor):  # The step from an old place to a new one might cross a line.
            self._unreported = self.finish()

    def set_shapes(self, shapes: Iterable[Shape]) -> None:
        """Use other shapes from the next result on.

        Counts follow a shape that keeps its points or its name. Those of a deleted one stay under its name until
        another shape takes that.
        """
        shapes = list(shapes)
        lines, zones = _outlines(shapes, Line), _outlines(shapes, Zone)
        if any(len({shape.name for shape in kind}) < len(kind) for kind in (lines, zones)):
            raise ValueError("two lines or two zones have the same name")
        line_successors = find_successors(self._line_outlines, lines)
        zone_successors = find_successors(self._zone_outlines, zones)
        for history in self._histories.values():
            ended = [name for name in history.visits if name not in zone_successors]
            self._unreported += self._count([history.leave(name) for name in ended])
            history.rename(line_successors, zone_successors)
        _move_counts(self.crossings, line_successors, lines)
        _move_counts(self.visits, zone_successors, zones)
        _move_counts(self.dwell_seconds, zone_successors, zones)
        self._line_outlines = lines + _deleted(self._line_outlines, line_successors, lines)
        self._zone_outlines = zones + _deleted(self._zone_outlines, zone_successors, zones)
        self._lines = [shape for shape in shapes if isinstance(shape, Line)]
        self._zones = [shape for shape in shapes if isinstance(shape, Zone)]
        self._masks = [shape for shape in shapes if isinstance(shape, Mask)]
        self._needing_names = next((shape for shape in shapes if shape.named_classes), None)

    @property
    def occupancy(self) -> Counter[tuple[str, str]]:
        """The objects that are in each zone now, by zone and class. Those that are briefly hidden are among them."""
        visits = (item for history in self._histories.values() for item in history.visits.items())
        return Counter((name, visit.class_name) for name, visit in visits)

    def update(self, result: Result) -> list[Event]:
        """Take in the stream's next result, and return the events that it settles."""
        if result.dropped or result.error:
            return []
        if (shape := self._needing_names) and result.frame.detections is not None:
            raise ValueError(
                f"{shape.name!r} is for the class {shape.named_classes[0]!r}, but your own detections have no class "
                "names: give their class IDs as its classes"
            )
        # A new epoch gives the same IDs to other objects.
        events = self._end([track for track, history in self._histories.items() if history.epoch != result.epoch])
        if self._advance_finds_gap(result.time):
            # The tracker believes a gap only at the next frame, so what it says of old tracks here means nothing.
            for history in self._histories.values():
                history.is_in_doubt = True
            seen = [track for track in result.tracks if not track.missed and track.id not in self._histories]
        else:
            seen = [track for track in result.tracks if self._is_seen(track)]
        if seen:
            size = frame_size(result.frame)
            for track in seen:
                events += self._follow(result.epoch, track.id, sight(track, result.time, size, self._anchor))
        events += self._end(result.ended_ids)
        self._time = result.time if self._histories else None
        return self._report(events)

    def finish(self) -> list[Event]:
        """The stream is over: count the crossings that are under way, and end every visit."""
        return self._report(self._end(list(self._histories)))

    @property
    def state(self) -> str:
        """The counts and all that is remembered, as JSON. Store it with the stream's checkpoint."""
        totals = Totals(list(self.crossings.items()), list(self.visits.items()), list(self.dwell_seconds.items()))
        histories, outlines = list(self._histories.values()), (self._line_outlines, self._zone_outlines)
        return write_state(
            State(totals, histories, self._anchor, *outlines, self._unreported, self._time, self._interval)
        )

    def _advance_finds_gap(self, time: float) -> bool:
        if self._time is None:
            return False
        if (step := time - self._time) < 0:  # The machine's clock was set back.
            for history in self._histories.values():
                history.shift(step)
            return False
        usual, self._interval = self._interval, step
        return step > GAP_SECONDS and step > GAP_INTERVALS * usual

    def _is_seen(self, track: Track) -> bool:
        """The box of an object that the detector has lost may coast over a line at which the object has stopped."""
        history = self._histories.get(track.id)
        return not (track.missed or (history and history.is_in_doubt and track.predicted))

    def _follow(self, epoch: str, track: int, sighting: Sighting) -> Iterator[Event]:
        is_masked = any(mask.applies_to(sighting) and mask.contains(sighting) for mask in self._masks)
        if track not in self._histories:
            if is_masked:
                return
            self._histories[track] = History(epoch, track, sighting)
        history = self._histories[track]
        history.is_in_doubt = False
        for zone in self._zones:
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

    def _report(self, events: list[Event]) -> list[Event]:
        earlier, self._unreported = self._unreported, []
        return earlier + self._count(events)

    def _count(self, events: list[Event]) -> list[Event]:
        for event in events:
            if event.direction is not None:
                self.crossings[event.name, event.direction, event.class_name] += 1
            elif event.dwell_seconds is not None:
                self.dwell_seconds[event.name, event.class_name] += event.dwell_seconds
            else:
                self.visits[event.name, event.class_name] += 1
        return events


def _outlines(shapes: list[Shape], kind: type[Line] | type[Zone]) -> list[Outline]:
    return [Outline.of(shape) for shape in shapes if isinstance(shape, kind)]


def _deleted(before: list[Outline], successors: dict[str, Successor], after: list[Outline]) -> list[Outline]:
    gone = {shape.name for shape in before} - successors.keys() - {shape.name for shape in after}
    return [shape._replace(is_deleted=True) for shape in before if shape.name in gone]


def _move_counts(counts: dict[Any, Any], successors: dict[str, Successor], after: list[Outline]) -> None:
    """The keys are a shape's name, a line's direction, and a class."""
    before, taken = dict(counts), {shape.name for shape in after}
    counts.clear()
    for (name, *ways, class_name), count in before.items():
        if successor := successors.get(name):
            counts[successor.name, *(successor.directions.get(way, way) for way in ways), class_name] += count
        elif name not in taken:
            counts[name, *ways, class_name] += count
