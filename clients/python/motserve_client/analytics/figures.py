"""An object's place, which moves when the object does and not when its box only changes shape.

A box grows when it takes in a shadow or a neighbour, and shrinks when something hides a part. One edge then jumps while
the opposite one stays. So the object is given a size that follows its box's only gradually, and while the two differ,
it is put at whichever edge lets it move least. All lengths are shares of the frame's width and height.
"""

import math
from typing import NamedTuple

from motserve_client.analytics.sightings import ANCHOR_DEPTHS, BORDER, Anchor, Sighting, inside_frame
from motserve_client.frames import Size

Box = tuple[float, float, float, float]

#: A box is taken as it is for this long after its first sighting, since an object comes into view by parts.
EMERGING_SECONDS = 0.5
#: So is one whose size is within this share of the object's.
JITTER = 0.1
#: The object's size changes by at most this share of itself in a second, and this share of the way that it moves.
GROWTH_PER_SECOND = 0.2
GROWTH_PER_MOVE = 0.5
#: It changes by up to this much more in a second if width and height change alike, as they do with distance.
ZOOM_PER_SECOND = 1.0


class Span(NamedTuple):
    """An object along one axis."""

    low: float
    high: float
    """The box's two edges."""
    size: float
    place: float

    @classmethod
    def of(cls, low: float, high: float, depth: float) -> "Span":
        return cls(low, high, high - low, low + depth * (high - low))

    def growth_to(self, other: "Span") -> float:
        """Of the box, as a share."""
        return (other.high - other.low) / (self.high - self.low or math.inf) - 1

    def then(self, low: float, high: float, depth: float, share: float) -> "Span":
        """After its box's edges have moved to these. Its size may have changed by this `share`."""
        growth = share * self.size + GROWTH_PER_MOVE * _agreed(low - self.low, high - self.high)
        size = min(max(high - low, self.size - growth), self.size + growth)
        if abs(high - low - size) <= JITTER * size:
            return Span.of(low, high, depth)._replace(size=size)
        least, most = sorted((low + depth * size, high - (1 - depth) * size))
        return Span(low, high, size, min(max(self.place, least), most))


class Figure(NamedTuple):
    """An object's place and size."""

    across: Span
    down: Span
    time: float
    since: float

    @classmethod
    def of(cls, box: Box, time: float, anchor: Anchor, before: "Figure | None" = None) -> "Figure":
        left, top, right, bottom = box
        depth = ANCHOR_DEPTHS[anchor]
        plain = cls(Span.of(left, right, 0.5), Span.of(top, bottom, depth), time, before.since if before else time)
        if not before or time - before.since < EMERGING_SECONDS or before.is_cut() or plain.is_cut():
            return plain
        seconds = max(time - before.time, 0.0)
        zoom = _agreed(before.across.growth_to(plain.across), before.down.growth_to(plain.down))
        share = GROWTH_PER_SECOND * seconds + min(zoom, ZOOM_PER_SECOND * seconds)
        across, down = before.across.then(left, right, 0.5, share), before.down.then(top, bottom, depth, share)
        return cls(across, down, time, before.since)

    def is_cut(self, border: float = BORDER) -> bool:
        """Whether its box comes this near to the frame's border."""
        return min(self.across.low, self.down.low, 1 - self.across.high, 1 - self.down.high) < border

    def sighting(self, class_name: str, size: Size) -> Sighting:
        width, height = size
        extent = math.sqrt(abs(self.across.size * width * self.down.size * height))
        place = inside_frame(self.across.place), inside_frame(self.down.place)
        return Sighting(self.time, class_name, *place, extent / width, extent / height)


def _agreed(one: float, other: float) -> float:
    """How much of two changes goes the same way."""
    return min(abs(one), abs(other)) if one * other > 0 else 0.0


def in_shares(box: Box, size: Size) -> Box:
    left, top, right, bottom = box
    return left / size[0], top / size[1], right / size[0], bottom / size[1]
