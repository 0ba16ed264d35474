"""What is remembered of one object, and the rules that turn its sightings into events.

Boxes jitter, so both rules have hysteresis: passing a line or an edge is only noted, and becomes an event once the
object is clear of it. Passing back before then cancels it. Boxes also jump, by more than any margin, when an occluder
cuts them or they take in a neighbour, so an object must stay beyond a line, or outside a zone, for a moment too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from motserve_client.analytics.events import Event
from motserve_client.analytics.outlines import Successor
from motserve_client.analytics.shapes import Line, Zone
from motserve_client.analytics.sightings import Sighting

#: Most jumps of a box are undone within this time. Raising it outlasts more of them, and reports events later.
HOLD_SECONDS = 0.25
#: An object that stays on one side of a zone's edge for this long is not jittering, however near it stands.
SETTLE_SECONDS = 3.0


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
class History:
    """One track. The mappings and lists are by the names of lines and zones."""

    epoch: str
    track: int
    last: Sighting
    cleared: list[str] = field(default_factory=list)
    """The lines that it has been clear of. One that was only ever seen on a line has not crossed it."""
    counted: list[str] = field(default_factory=list)
    """The lines that have counted it."""
    crossings: dict[str, Crossing] = field(default_factory=dict)
    visits: dict[str, Visit] = field(default_factory=dict)
    edges_passed: dict[str, float] = field(default_factory=dict)
    """When it passed the edge of a zone that it has not yet entered, or not yet left."""
    is_in_doubt: bool = False
    """Whether the stream has had a gap, and no detection has shown since that the object is still there."""

    def rename(self, lines: dict[str, Successor], zones: dict[str, Successor]) -> None:
        """Follow the shapes to their new names, and forget those that have none."""
        self.cleared = [lines[name].name for name in self.cleared if name in lines]
        self.counted = [lines[name].name for name in self.counted if name in lines]
        self.crossings = {
            lines[name].name: Crossing(-net if lines[name].is_reversed else net, time)
            for name, (net, time) in self.crossings.items()
            if name in lines
        }
        self.visits = {zones[name].name: visit for name, visit in self.visits.items() if name in zones}
        self.edges_passed = {zones[name].name: time for name, time in self.edges_passed.items() if name in zones}

    def shift(self, seconds: float) -> None:
        """Move all its times by the step that the clock has made, so that the step is no part of a stay."""
        self.last = self.last._replace(time=self.last.time + seconds)
        self.crossings = {name: Crossing(net, time + seconds) for name, (net, time) in self.crossings.items()}
        self.visits = {name: visit._replace(since=visit.since + seconds) for name, visit in self.visits.items()}
        self.edges_passed = {name: time + seconds for name, time in self.edges_passed.items()}

    def follow_line(self, line: Line, sighting: Sighting) -> Iterator[Event]:
        """Take the straight step from the last sighting, however long the object was hidden since."""
        if turn := line.crossings(self.last, sighting):
            earlier = self.crossings.pop(line.name, None)
            if net := turn + (earlier.net if earlier else 0):
                self.crossings[line.name] = Crossing(net, sighting.time)
        if line.name not in self.cleared and line.is_clear(sighting, is_return=False):
            self.cleared.append(line.name)
        crossing = self.crossings.get(line.name)
        if crossing and sighting.time - crossing.time >= HOLD_SECONDS and self._is_beyond(line, sighting):
            yield from self._cross(line, sighting)

    def end_at_line(self, line: Line) -> Iterator[Event]:
        """The track has ended, so nothing will undo a crossing. One that came up to the line need only be past it."""
        came_up = line.name in self.cleared and line.name not in self.counted
        if line.name in self.crossings and (came_up or self._is_beyond(line, self.last)):
            yield from self._cross(line, self.last)

    def _is_beyond(self, line: Line, sighting: Sighting) -> bool:
        return line.is_clear(sighting, is_return=line.name in self.counted)

    def _cross(self, line: Line, sighting: Sighting) -> Iterator[Event]:
        crossing = self.crossings.pop(line.name)
        if line.applies_to(sighting):
            if line.name not in self.counted:
                self.counted.append(line.name)
            direction = line.directions[crossing.net < 0]
            yield Event(crossing.time, "cross", line.name, self.epoch, self.track, sighting.class_name, direction)

    def follow_zone(self, zone: Zone, sighting: Sighting, is_masked: bool) -> Iterator[Event]:
        """Enter or leave the zone. A masked object can only leave."""
        is_visiting = zone.name in self.visits
        may_be_inside = is_visiting or (zone.applies_to(sighting) and not is_masked)
        if (may_be_inside and zone.contains(sighting)) == is_visiting:
            self.edges_passed.pop(zone.name, None)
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
        dwell = max(time - visit.since, 0.0)
        return Event(time, "leave", name, self.epoch, self.track, visit.class_name, dwell_seconds=dwell)
