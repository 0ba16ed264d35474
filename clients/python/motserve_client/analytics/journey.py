"""What is remembered of one object, and the rules that turn its sightings into events.

Boxes jitter, so both rules have hysteresis: passing a line or an edge is only noted, and becomes an event once the
object is clear of it. Passing back before then cancels it. Boxes also jump, by more than any margin, when the tracker
takes a neighbour for the object, so it must stay beyond a line, or outside a zone, for a moment too.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from motserve_client.analytics.events import Event
from motserve_client.analytics.figures import Figure
from motserve_client.analytics.ground import SPEED_SECONDS, Fix, Ground
from motserve_client.analytics.outlines import Successor
from motserve_client.analytics.shapes import Line, Movement, Zone
from motserve_client.analytics.sightings import Sighting

#: Most jumps of a box are undone within this time. Raising it outlasts more of them, and reports events later.
HOLD_SECONDS = 0.25
#: A step or a lean over a line is undone within this time, unless the object goes this many of its sizes beyond.
LEAN_SECONDS = 0.7
LEAN_SIZES = 0.8
#: A line counts an object again only once it has been this many margins away, so someone who sways on it counts once.
RETURN_MARGINS = 3
#: An object that stays on one side of a zone's edge for this long is not jittering, however near it stands.
SETTLE_SECONDS = 3.0
#: The trail's spacing and length. A crossing may be counted a while after its time.
FIX_SECONDS = 0.095
TRAIL_SECONDS = 3 * SPEED_SECONDS
#: A detector's box ends a little short of the border that cuts it.
CUT_SHARE = 0.02


class Crossing(NamedTuple):
    """A crossing that is not counted yet."""

    net: int
    """Above 0 to the line's right, and below 0 to its left."""
    time: float


class Visit(NamedTuple):
    """An object's stay in a zone."""

    since: float
    class_name: str
    """As at its entry, so that it leaves as the same class."""


@dataclass
class Journey:
    """One track. The mappings and lists are by the names of lines, zones and movements."""

    epoch: str
    track: int
    last: Sighting
    cleared: list[str] = field(default_factory=list)
    """The lines that it has been clear of. One that was only ever seen on a line has not crossed it."""
    counted: list[str] = field(default_factory=list)
    """The lines that have counted it, and that it has stayed near to since."""
    crossings: dict[str, Crossing] = field(default_factory=dict)
    visits: dict[str, Visit] = field(default_factory=dict)
    edges_passed: dict[str, float] = field(default_factory=dict)
    """When it passed the edge of a zone that it has not yet entered, or not yet left."""
    alerted: list[str] = field(default_factory=list)
    waiting: dict[str, float] = field(default_factory=dict)
    """When it entered a zone under an earlier ID, so that a new one does not put off its alert."""
    met: dict[str, float] = field(default_factory=dict)
    """When, between two frames, it last met each line. That tells the order of lines that one step crosses."""
    passed: dict[str, float] = field(default_factory=dict)
    """When it last crossed each line or entered each zone."""
    moved: dict[str, float] = field(default_factory=dict)
    figure: Figure | None = None
    trail: list[Fix] = field(default_factory=list)
    unmeasured: list[Event] = field(default_factory=list)
    """Events that wait for the rest of the path that gives their speed."""
    unseen_seconds: float = 0.0
    is_in_doubt: bool = False
    """Whether the stream has had a gap, and no detection has shown since that the object is still there."""
    is_replaced: bool = False
    """Whether it is lost, and a new track is likely to be the same object."""

    def rename(self, lines: dict[str, Successor], zones: dict[str, Successor], moves: dict[str, Successor]) -> None:
        """Follow the shapes to their new names, and forget those that have none."""
        self.cleared = [lines[name].name for name in self.cleared if name in lines]
        self.counted = [lines[name].name for name in self.counted if name in lines]
        self.alerted = [zones[name].name for name in self.alerted if name in zones]
        self.crossings = {
            lines[name].name: Crossing(-net if lines[name].is_reversed else net, time)
            for name, (net, time) in self.crossings.items()
            if name in lines
        }
        self.visits = {zones[name].name: visit for name, visit in self.visits.items() if name in zones}
        self.edges_passed, self.met = _renamed(self.edges_passed, zones), _renamed(self.met, lines)
        self.waiting = _renamed(self.waiting, zones)
        self.passed, self.moved = _renamed(self.passed, lines | zones), _renamed(self.moved, moves)

    def shift(self, seconds: float) -> None:
        """Move all its times by the step that the clock has made, so that the step is no part of a stay."""
        self.last, self.figure = self.last._replace(time=self.last.time + seconds), None
        self.crossings = {name: Crossing(net, time + seconds) for name, (net, time) in self.crossings.items()}
        self.visits = {name: visit._replace(since=visit.since + seconds) for name, visit in self.visits.items()}
        for times in self.edges_passed, self.met, self.passed, self.moved, self.waiting:
            times.update({name: time + seconds for name, time in times.items()})
        self.trail = [(time + seconds, x, y) for time, x, y in self.trail]
        self.unmeasured = [replace(event, time=event.time + seconds) for event in self.unmeasured]

    def succeed(self, lost: "Journey") -> None:
        """Carry on the stays of a lost track that is likely to be the same object."""
        lost.is_replaced = True
        self.waiting = {name: lost.waiting.get(name, visit.since) for name, visit in lost.visits.items()}
        self.alerted = list(lost.alerted)

    def follow_line(self, line: Line, sighting: Sighting) -> Iterator[Event]:
        """Take the straight step from the last sighting, however long the object was hidden since."""
        name = line.name
        if turn := line.crossings(self.last, sighting):
            earlier = self.crossings.pop(name, None)
            if net := turn + (earlier.net if earlier else 0):
                self.crossings[name] = Crossing(net, sighting.time)
                before, after = line.distance(self.last), line.distance(sighting)
                self.met[name] = sighting.time - (sighting.time - self.last.time) * after / (before + after or 1)
        if name not in self.cleared and line.is_clear(sighting):
            self.cleared.append(name)
        if crossing := self.crossings.get(name):
            seconds = sighting.time - crossing.time
            is_held = seconds >= LEAN_SECONDS or (seconds >= HOLD_SECONDS and line.distance(sighting) > LEAN_SIZES)
            if is_held and self._is_beyond(line, sighting):
                yield from self._cross(line, sighting)
        if name in self.counted and name not in self.crossings and self._is_beyond(line, sighting):
            self.counted.remove(name)

    def end_at_line(self, line: Line) -> Iterator[Event]:
        """The object is gone, so nothing will undo a crossing. One that came up to the line need only be past it."""
        came_up = line.name in self.cleared and line.name not in self.counted
        if line.name in self.crossings and (came_up or self._is_beyond(line, self.last)):
            yield from self._cross(line, self.last)

    def _is_beyond(self, line: Line, sighting: Sighting) -> bool:
        return line.distance(sighting) > line.margin * (RETURN_MARGINS if line.name in self.counted else 1)

    def _cross(self, line: Line, sighting: Sighting) -> Iterator[Event]:
        crossing = self.crossings.pop(line.name)
        if line.applies_to(sighting):
            if line.name not in self.counted:
                self.counted.append(line.name)
            direction = line.directions[crossing.net < 0]
            yield Event(crossing.time, "cross", line.name, self.epoch, self.track, sighting.class_name, direction)

    def follow_zone(self, zone: Zone, sighting: Sighting, is_masked: bool) -> Iterator[Event]:
        """Enter or leave the zone along the straight step from the last sighting. A masked object can only leave."""
        for step in () if is_masked else zone.steps_between(self.last, sighting):
            yield from self._step_at_zone(zone, step, is_masked)
        yield from self._step_at_zone(zone, sighting, is_masked)
        visit, patience = self.visits.get(zone.name), zone.alert_after_seconds
        if visit and patience is not None and zone.name not in (*self.alerted, *self.edges_passed):
            dwell = sighting.time - self.waiting.get(zone.name, visit.since)
            if dwell >= patience and not is_masked:
                self.alerted.append(zone.name)
                yield Event(sighting.time, "stay", zone.name, self.epoch, self.track, visit.class_name, None, dwell)

    def _step_at_zone(self, zone: Zone, sighting: Sighting, is_masked: bool) -> Iterator[Event]:
        is_visiting = zone.name in self.visits
        may_be_inside = is_visiting or (zone.applies_to(sighting) and not is_masked)
        if (may_be_inside and zone.contains(sighting)) == is_visiting:
            self.edges_passed.pop(zone.name, None)
            if not is_visiting:
                self._end_stay(zone.name)
            return
        passed = self.edges_passed.setdefault(zone.name, sighting.time)
        # Entering is not held, since a fast object may be through the whole zone by then.
        if is_visiting and sighting.time - passed < HOLD_SECONDS:
            return
        if sighting.time - passed < SETTLE_SECONDS and not zone.is_clear(sighting):
            return
        if is_visiting:
            yield self.leave(zone.name)
        else:
            self.visits[zone.name] = Visit(self.edges_passed.pop(zone.name), sighting.class_name)
            yield Event(passed, "enter", zone.name, self.epoch, self.track, sighting.class_name)

    def leave(self, name: str) -> Event:
        """End a visit: when the object passed the edge, or else when it was last seen."""
        visit, time = self.visits.pop(name), self.edges_passed.pop(name, self.last.time)
        self._end_stay(name)
        dwell = max(time - visit.since, 0.0)
        return Event(time, "leave", name, self.epoch, self.track, visit.class_name, dwell_seconds=dwell)

    def _end_stay(self, name: str) -> None:
        self.waiting.pop(name, None)
        if name in self.alerted:
            self.alerted.remove(name)

    def follow_movements(self, movements: Iterable[Movement], event: Event) -> list[Event]:
        """The movements that this event completes. Passes are not always counted in the order of their times."""
        name = event.name
        if event.kind not in ("cross", "enter"):
            return []
        time, moves = self.met.get(name, event.time) if event.kind == "cross" else event.time, []
        for movement in (one for one in movements if name in (one.start, one.end)):
            start = self.passed.get(movement.start, math.inf) if name == movement.end else time
            end = time if name == movement.end else self.passed.get(movement.end, -math.inf)
            if self.moved.get(movement.name, -math.inf) < start < end:
                self.moved[movement.name] = end
                moves.append(Event(end, "move", movement.name, self.epoch, self.track, event.class_name))
        self.passed[name] = time
        return moves

    def extend_trail(self, figure: Figure) -> None:
        """With a detected box as it is. One that the border cuts does not move as the object does."""
        if not figure.is_cut(CUT_SHARE) and not (self.trail and figure.time - self.trail[-1][0] < FIX_SECONDS):
            self.trail = [fix for fix in self.trail if figure.time - fix[0] < TRAIL_SECONDS]
            self.trail.append((figure.time, round(figure.across.place, 5), round(figure.down.place, 5)))

    def take_measured(self, ground: Ground | None, now: float = math.inf) -> list[Event]:
        """The events whose path is known by now, in their order and with their speeds. An alert does not wait."""
        if not ground or any(event.kind == "stay" for event in self.unmeasured):
            now = math.inf
        events = []
        while self.unmeasured and now - self.unmeasured[0].time >= SPEED_SECONDS:
            event = self.unmeasured.pop(0)
            events.append(replace(event, speed_kmh=ground.speed_kmh(self.trail, event.time)) if ground else event)
        return events


def _renamed(values: dict[str, float], successors: dict[str, Successor]) -> dict[str, float]:
    return {successors[name].name: value for name, value in values.items() if name in successors}
