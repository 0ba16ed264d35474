"""One stream's results in, events and counts out."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from motserve_client.analytics.events import SHAPE_KINDS, Event
from motserve_client.analytics.figures import Figure, in_shares
from motserve_client.analytics.ground import Ground
from motserve_client.analytics.journey import Journey
from motserve_client.analytics.layout import Layout
from motserve_client.analytics.outlines import Counted, Outline, Successor, find_successors, succeed
from motserve_client.analytics.shapes import Movement, Shape
from motserve_client.analytics.sightings import ANCHOR_DEPTHS, Anchor, Sighting, class_name_of, frame_size
from motserve_client.analytics.state import State, Totals, read_state, write_state
from motserve_client.frames import Size
from motserve_client.results import Result, Track

#: A step between frames is a gap if it is longer than this, and than this many of the step before it.
GAP_SECONDS = 2.0
GAP_INTERVALS = 5
#: An object that is unseen for this long has gone, though the tracker may keep its ID for minutes in case it returns.
GONE_SECONDS = 10.0


class Analytics:
    """Counts one stream's objects at its lines, zones and movements. With a `Ground` among them, events have speeds.

    `anchor` is an object's place: the middle of its box's lower edge, of the box, or of its upper edge. `state` is
    an earlier instance's, to carry on from there. A damaged one raises ValueError.
    """

    def __init__(
        self, shapes: Iterable[Shape | Movement | Ground], anchor: Anchor = "bottom", state: str | None = None
    ) -> None:
        if anchor not in ANCHOR_DEPTHS:
            raise ValueError(f"anchor must be one of {', '.join(ANCHOR_DEPTHS)}, not {anchor!r}")
        saved = State(Totals([], [], []), []) if state is None else read_state(state)
        self.crossings: Counter[tuple[str, str, str]] = Counter(dict(saved.totals.crossings))
        """By line, direction and class."""
        self.visits: Counter[tuple[str, str]] = Counter(dict(saved.totals.visits))
        """Entries, by zone and class."""
        self.dwell_seconds: defaultdict[tuple[str, str], float] = defaultdict(float, saved.totals.dwell_seconds)
        """The total length of the visits that have ended, by zone and class."""
        self.movements: Counter[tuple[str, str]] = Counter(dict(saved.movements))
        """By movement and class."""
        self._anchor, self._layout = anchor, Layout(shapes)
        self._journeys = {journey.track: journey for journey in saved.histories}
        self._unreported = saved.unreported
        """Counted between two results, and returned with the next."""
        last_seen = max((journey.last.time for journey in saved.histories), default=None)
        self._time, self._interval = last_seen if saved.time is None else saved.time, saved.interval
        self._last_key = saved.last_key
        # A state that does not say what its shapes were is taken to have had these.
        self._outlines = self._layout.outlines if saved.outlines is None else saved.outlines
        self._take(self._layout)
        if saved.anchor not in (None, anchor):  # The step from an old place to a new one might cross a line.
            self._unreported = self.finish()

    def set_shapes(self, shapes: Iterable[Shape | Movement | Ground]) -> None:
        """Use other shapes from the next result on.

        Counts follow a shape that keeps its points or its name. Those of a deleted one stay under its name until
        another shape takes that.
        """
        self._take(Layout(shapes))

    @property
    def occupancy(self) -> Counter[tuple[str, str]]:
        """The objects that are in each zone now, by zone and class. Those that are briefly hidden are among them."""
        visits = (item for one in self._journeys.values() if not one.is_replaced for item in one.visits.items())
        return Counter((name, visit.class_name) for name, visit in visits)

    @property
    def counted(self) -> dict[int, Counted]:
        """What is being counted, by the `key` that its events have."""
        return {
            key: Counted(kind, shape.name, direction)
            for kind, shapes in self._outlines.items()
            for shape in shapes
            if not shape.is_deleted
            for key, direction in shape.ways
        }

    def update(self, result: Result) -> list[Event]:
        """Take in the stream's next result, and return the events that it settles."""
        if result.dropped or result.error:
            return []
        if result.frame.detections is not None:
            self._layout.check_class_numbers()
        # A new epoch gives the same IDs to other objects, and nobody knows where one that returns has been.
        events = self._end([track for track, journey in self._journeys.items() if journey.epoch != result.epoch])
        events += self._end(track.id for track in result.tracks if track.returned)
        if self._advance_finds_gap(result.time):
            # The tracker believes a gap only at the next frame, so what it says of old tracks here means nothing.
            for journey in self._journeys.values():
                journey.is_in_doubt = True
            seen = [track for track in result.tracks if not track.missed and track.id not in self._journeys]
        else:
            seen = [track for track in result.tracks if self._is_seen(track)]
        if seen:
            size = frame_size(result.frame)
            for track in sorted(seen, key=lambda track: track.id not in self._journeys):
                self._follow(result, track, size)
        for journey in self._journeys.values():
            if journey.unseen_seconds > GONE_SECONDS:
                self._settle(journey)
            events += journey.take_measured(self._layout.ground, result.time)
        events += self._end(result.ended_ids)
        self._time = result.time if self._journeys else None
        return self._report(events)

    def finish(self) -> list[Event]:
        """The stream is over: count the crossings that are under way, and end every visit."""
        return self._report(self._end(list(self._journeys)))

    @property
    def state(self) -> str:
        """The counts and all that is remembered, as JSON. Store it with the stream's checkpoint."""
        totals = Totals(list(self.crossings.items()), list(self.visits.items()), list(self.dwell_seconds.items()))
        journeys, movements = list(self._journeys.values()), list(self.movements.items())
        shapes = self._anchor, self._outlines, self._last_key
        return write_state(State(totals, journeys, movements, *shapes, self._unreported, self._time, self._interval))

    def _take(self, layout: Layout) -> None:
        before, after = defaultdict(list, self._outlines), layout.outlines
        successors = {kind: find_successors(before[kind], after[kind]) for kind in after}
        keys = itertools.count(self._last_key + 1)
        outlines = {kind: succeed(before[kind], after[kind], successors[kind], keys) for kind in after}
        for journey in self._journeys.values():
            is_masked = layout.hides(journey.last)  # It was not when it was seen, so the mask is new.
            ended = [name for name in journey.visits if is_masked or name not in successors["zone"]]
            journey.unmeasured += map(journey.leave, ended)
            if ended or outlines != self._outlines:  # These events have the old names.
                self._unreported += self._count(journey.take_measured(self._layout.ground))
            journey.rename(successors["line"], successors["zone"], successors["movement"])
        _move_counts(self.crossings, successors["line"], after["line"])
        _move_counts(self.visits, successors["zone"], after["zone"])
        _move_counts(self.dwell_seconds, successors["zone"], after["zone"])
        _move_counts(self.movements, successors["movement"], after["movement"])
        self._layout, self._outlines, self._last_key = layout, outlines, next(keys) - 1

    def _advance_finds_gap(self, time: float) -> bool:
        if self._time is None:
            return False
        if (step := time - self._time) < 0:  # The machine's clock was set back.
            for journey in self._journeys.values():
                journey.shift(step)
            return False
        for journey in self._journeys.values():
            journey.unseen_seconds += min(step, GAP_SECONDS)
        usual, self._interval = self._interval, step
        return is_gap(step, usual)

    def _is_seen(self, track: Track) -> bool:
        """The box of an object that the detector has lost may coast over a line at which the object has stopped."""
        journey = self._journeys.get(track.id)
        return not (track.missed or (journey and journey.is_in_doubt and track.predicted))

    def _follow(self, result: Result, track: Track, size: Size) -> None:
        earlier = () if track.id in self._journeys else track.earlier
        for time, box in (*earlier, (result.time, track.box)):
            journey = self._journeys.get(track.id)
            figure = Figure.of(in_shares(box, size), time, self._anchor, journey.figure if journey else None)
            sighting = figure.sighting(class_name_of(track), size)
            is_masked = self._layout.hides(sighting)
            if not journey:
                if is_masked:
                    continue
                journey = self._journeys[track.id] = Journey(result.epoch, track.id, sighting)
                if not figure.is_cut() and (lost := self._lost_visitor_near(sighting)):
                    journey.succeed(lost)
            journey.figure, journey.is_in_doubt, journey.is_replaced = figure, False, False
            for zone in self._layout.zones:
                self._note(journey, journey.follow_zone(zone, sighting, is_masked))
            if not is_masked:
                for line in self._layout.lines:
                    self._note(journey, journey.follow_line(line, sighting))
                journey.last, journey.unseen_seconds = sighting, 0.0
                if self._layout.ground and (time < result.time or not track.predicted):
                    journey.extend_trail(Figure.of(in_shares(box, size), time, self._anchor))

    def _lost_visitor_near(self, first: Sighting) -> Journey | None:
        """One who appears in the midst of a zone is most likely the visitor who was lost nearby, with a new ID."""
        zones = {zone.name for zone in self._layout.zones if zone.contains(first)}
        nearest, least = None, math.inf
        for journey in self._journeys.values():
            last, seconds = journey.last, first.time - journey.last.time
            is_lost_there = seconds > 0 and not (journey.is_replaced or zones.isdisjoint(journey.visits))
            if is_lost_there and last.class_name == first.class_name:
                sizes = last.sizes_to(first)
                if sizes < min(least, 1 + seconds):  # A walker goes about one size in a second.
                    nearest, least = journey, sizes
        return nearest

    def _note(self, journey: Journey, events: Iterable[Event]) -> None:
        for event in events:
            journey.unmeasured += [event, *journey.follow_movements(self._layout.movements, event)]

    def _settle(self, journey: Journey) -> None:
        for line in self._layout.lines if journey.crossings else ():
            self._note(journey, journey.end_at_line(line))
        journey.unmeasured += [journey.leave(name) for name in list(journey.visits)]
        journey.edges_passed.clear()

    def _end(self, tracks: Iterable[int]) -> list[Event]:
        events: list[Event] = []
        for track in tracks:
            if journey := self._journeys.pop(track, None):
                self._settle(journey)
                events += journey.take_measured(self._layout.ground)
        return events

    def _report(self, events: list[Event]) -> list[Event]:
        earlier, self._unreported = self._unreported, []
        return earlier + self._count(events)

    def _count(self, events: list[Event]) -> list[Event]:
        """Returns them with their keys."""
        for event in events:
            if event.direction is not None:
                self.crossings[event.name, event.direction, event.class_name] += 1
            elif event.kind == "leave":
                self.dwell_seconds[event.name, event.class_name] += event.dwell_seconds or 0.0
            elif event.kind != "stay":
                (self.visits if event.kind == "enter" else self.movements)[event.name, event.class_name] += 1
        keys = defaultdict(int, {counted: key for key, counted in self.counted.items()} if events else {})
        return [replace(one, key=keys[Counted(SHAPE_KINDS[one.kind], one.name, one.direction)]) for one in events]


def is_gap(step: float, usual_step: float) -> bool:
    """Whether frames are missing between two that are so many seconds apart."""
    return step > GAP_SECONDS and step > GAP_INTERVALS * usual_step


def _move_counts(counts: dict[Any, Any], successors: dict[str, Successor], after: list[Outline]) -> None:
    """The keys are a shape's name, a line's direction, and a class."""
    before, taken = dict(counts), {shape.name for shape in after}
    counts.clear()
    for (name, *ways, class_name), count in before.items():
        if successor := successors.get(name):
            counts[successor.name, *(successor.directions.get(way, way) for way in ways), class_name] += count
        elif name not in taken:
            counts[name, *ways, class_name] += count
