"""Lines, zones, masks and movements, and their geometry. Points are shares of the frame's width and height."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import shapely

from motserve_client.analytics.sightings import BORDER, Point, Sighting

#: An object has passed a line or an edge once it is clear of it by this share of its own size.
LINE_MARGIN = 0.08
ZONE_MARGIN = 0.25
#: A step over a zone is cut into at most this many.
MAX_STEPS = 32
#: A zone's edge that runs along the frame's border is none, since nothing is seen beyond it.
INTERIOR = shapely.box(BORDER, BORDER, 1 - BORDER, 1 - BORDER)
ORIGIN = shapely.Point(0, 0)


@dataclass(frozen=True)
class Shape:
    """Named points. Raises ValueError if they make no such shape."""

    name: str
    points: Sequence[Point]
    _: KW_ONLY
    classes: Sequence[str] = ()
    """The classes that it applies to. By default, all."""

    def __post_init__(self) -> None:
        check_points(self.points)
        if isinstance(self.classes, str):
            raise ValueError("classes must be a list of names")
        object.__setattr__(self, "points", tuple((float(x), float(y)) for x, y in self.points))
        object.__setattr__(self, "classes", tuple(map(str, self.classes)))

    @property
    def named_classes(self) -> list[str]:
        """Those of its classes that are not numbers, and so cannot match the caller's own detections."""
        return [name for name in self.classes if not name.removeprefix("-").isdecimal()]

    def applies_to(self, sighting: Sighting) -> bool:
        """Whether the object is of one of the shape's classes."""
        return not self.classes or sighting.class_name in self.classes


@dataclass(frozen=True, kw_only=True)
class Line(Shape):
    """A line through two or more points, which counts the objects that cross it each way."""

    directions: tuple[str, str] = ("in", "out")
    """The names of a crossing to the right and to the left of someone who walks from the first point to the last.

    So on a line drawn from left to right, "in" is down the picture.
    """
    margin: float = LINE_MARGIN
    """Raising it ignores wider swaying on the line, and reports crossings later."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(set(self.points)) < 2:
            raise ValueError("a line needs at least 2 different points")
        if not self._path.is_simple:
            raise ValueError("a line must not cross itself")
        if not self._path.intersects(INTERIOR):
            raise ValueError("nothing can cross a line that lies along the frame's border: draw it further in")

    @cached_property
    def _path(self) -> shapely.LineString:
        return shapely.LineString(self.points)

    def crossings(self, start: Sighting, end: Sighting) -> int:
        """How often a straight step crosses the line to its right, less how often to its left."""
        step = (start.x, start.y), (end.x, end.y)
        total = 0
        for segment in itertools.pairwise(self.points):
            turn = _is_right_of(segment, step[1]) - _is_right_of(segment, step[0])
            if turn and _is_right_of(step, segment[0]) != _is_right_of(step, segment[1]):
                total += turn
        return total

    def distance(self, sighting: Sighting) -> float:
        """How far the object is from the line, in its own sizes."""
        return float(shapely.linestrings([sighting.offset_of(point) for point in self.points]).distance(ORIGIN))

    def is_clear(self, sighting: Sighting) -> bool:
        """Whether the object is far enough from the line to be on one side of it."""
        return self.distance(sighting) > self.margin


@dataclass(frozen=True)
class Area(Shape):
    """A polygon."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(set(self.points)) < 3:
            raise ValueError("a polygon needs at least 3 different points")
        if not self._polygon.is_valid:
            raise ValueError("a polygon must enclose an area, and its edges must not cross: list its corners in order")
        if not self._polygon.intersects(INTERIOR):
            raise ValueError("nothing can be in a polygon that lies along the frame's border: draw it further in")

    @cached_property
    def _polygon(self) -> shapely.Polygon:
        return shapely.Polygon(self.points)

    def contains(self, sighting: Sighting) -> bool:
        """Whether the object's place is in the polygon."""
        return bool(shapely.contains_xy(self._polygon, sighting.x, sighting.y))


@dataclass(frozen=True)
class Mask(Area):
    """A polygon in which objects are hidden from every line and zone."""


@dataclass(frozen=True, kw_only=True)
class Zone(Area):
    """A polygon that counts its visitors, and times them."""

    margin: float = ZONE_MARGIN
    """Raising it ignores wider jitter on the edge, and misses more of those who only cut a corner."""
    alert_after_seconds: float | None = None
    """An object that is inside for this long gives one `stay` event."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= (self.alert_after_seconds or 0) < math.inf:
            raise ValueError("alert_after_seconds must be 0 or more")

    @cached_property
    def _edge(self) -> shapely.Geometry:
        return self._polygon.exterior.intersection(INTERIOR)

    @cached_property
    def _widest_margin(self) -> float:
        """Leaves room to be clear of the edge in a zone that is narrower than its visitors."""
        return shapely.maximum_inscribed_circle(self._polygon).length / 2

    def is_clear(self, sighting: Sighting) -> bool:
        """Whether the object is far enough from the edge to have entered, or to have left."""
        return not self._edge.intersects(_surroundings(sighting, self.margin, self._widest_margin))

    def steps_between(self, start: Sighting, end: Sighting) -> list[Sighting]:
        """Places along a straight step that meets the zone, near enough to each other that none of it is skipped."""
        extents = end.extent_x, end.extent_y
        across, down = (min(self.margin * extent, self._widest_margin) or self._widest_margin for extent in extents)
        count = min(math.ceil(max(abs(end.x - start.x) / across, abs(end.y - start.y) / down)), MAX_STEPS)
        if count < 2 or not self._polygon.intersects(shapely.LineString([(start.x, start.y), (end.x, end.y)])):
            return []
        seconds, x, y = end.time - start.time, end.x - start.x, end.y - start.y
        shares = (step / count for step in range(1, count))
        return [end._replace(time=start.time + at * seconds, x=start.x + at * x, y=start.y + at * y) for at in shares]


@dataclass(frozen=True)
class Movement:
    """Counts the objects that pass one line or zone and then another, such as the cars that turn left.

    `start` and `end` are their names. A line is passed by a crossing either way, and a zone by an entry.
    """

    name: str
    start: str
    end: str


def check_points(points: Sequence[Point]) -> None:
    if not all(len(point) == 2 and all(0 <= share <= 1 for share in point) for point in points):
        raise ValueError("each point must be [x, y] in shares of the frame's width and height, from 0 to 1")


def _is_right_of(segment: tuple[Point, Point], point: Point) -> bool:
    """A point on the segment is to its left, so that a step onto a line and a step off it cross it once in all."""
    (start_x, start_y), (end_x, end_y) = segment
    return bool((end_x - start_x) * (point[1] - start_y) > (end_y - start_y) * (point[0] - start_x))


def _surroundings(sighting: Sighting, margin: float, limit: float) -> shapely.Polygon:
    across, down = min(margin * sighting.extent_x, limit), min(margin * sighting.extent_y, limit)
    return shapely.box(sighting.x - across, sighting.y - down, sighting.x + across, sighting.y + down)
