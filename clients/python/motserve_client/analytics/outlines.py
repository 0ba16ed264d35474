"""Which of today's lines and zones are yesterday's, so that counts follow a shape that is renamed or moved."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

from motserve_client.analytics.shapes import Line, Zone
from motserve_client.analytics.sightings import Point


class Outline(NamedTuple):
    """What a line or a zone is recognised by."""

    name: str
    points: tuple[Point, ...]
    classes: tuple[str, ...]
    directions: tuple[str, ...]
    """A zone has none."""
    is_deleted: bool = False

    @classmethod
    def of(cls, shape: Line | Zone) -> Self:
        directions = tuple(shape.directions) if isinstance(shape, Line) else ()
        return cls(shape.name, tuple(shape.points), tuple(shape.classes), directions)

    @property
    def place(self) -> frozenset[Point]:
        """The same from whichever end it was drawn."""
        return frozenset(self.points)


class Successor(NamedTuple):
    """What has become of a shape."""

    name: str
    directions: dict[str, str]
    """The new name of each way across a line."""
    is_reversed: bool


#: From the surest sign to the weakest. Only the first brings back a deleted shape.
LIKENESSES: tuple[Callable[[Outline], object], ...] = (
    lambda shape: (shape.name, shape.place),
    lambda shape: (shape.place, shape.classes, shape.is_deleted),
    lambda shape: (shape.place, shape.is_deleted),
    lambda shape: (shape.name, shape.is_deleted),
)


def find_successors(before: Sequence[Outline], after: Iterable[Outline]) -> dict[str, Successor]:
    """By their old names, the shapes that are still there. All are of one kind."""
    successors: dict[str, Successor] = {}
    unclaimed = list(after)
    for likeness in LIKENESSES:
        for old in before:
            alike = (new for new in unclaimed if likeness(new) == likeness(old))
            if old.name not in successors and (new := next(alike, None)):
                unclaimed.remove(new)
                is_reversed = new.points == old.points[::-1]
                ways = zip(old.directions, new.directions[::-1] if is_reversed else new.directions, strict=True)
                successors[old.name] = Successor(new.name, dict(ways), is_reversed)
    return successors
