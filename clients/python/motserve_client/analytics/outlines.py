"""Which of today's shapes are yesterday's, so that counts follow a shape that is renamed or moved."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from motserve_client.analytics.shapes import Line, Movement, Zone
from motserve_client.analytics.sightings import Point


class Outline(NamedTuple):
    """What a line, a zone or a movement is recognised by."""

    name: str
    points: tuple[Point, ...] = ()
    classes: tuple[str, ...] = ()
    directions: tuple[str, ...] = ()
    """Only a line has any."""
    ends: tuple[str, ...] = ()
    """A movement has these in place of points."""
    is_deleted: bool = False
    keys: tuple[int, ...] = ()
    """One for each direction, or else one."""

    @classmethod
    def of(cls, shape: Line | Zone | Movement) -> Self:
        if isinstance(shape, Movement):
            return cls(shape.name, ends=(shape.start, shape.end))
        directions = tuple(shape.directions) if isinstance(shape, Line) else ()
        return cls(shape.name, tuple(shape.points), tuple(shape.classes), directions)

    @property
    def place(self) -> object:
        """The same from whichever end it was drawn."""
        return frozenset(self.points) or self.ends

    @property
    def ways(self) -> list[tuple[int, str | None]]:
        """Each key, with its direction."""
        return list(zip(self.keys, self.directions or [None], strict=False))


class Counted(NamedTuple):
    """A zone, a movement, or one way across a line."""

    kind: str
    name: str
    direction: str | None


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
                is_reversed = bool(new.directions) and new.points == old.points[::-1]
                ways = zip(old.directions, new.directions[::-1] if is_reversed else new.directions, strict=True)
                successors[old.name] = Successor(new.name, dict(ways), is_reversed)
    return successors


def succeed(
    before: Sequence[Outline], after: Sequence[Outline], successors: dict[str, Successor], new_keys: Iterator[int]
) -> list[Outline]:
    """The shapes `after`, with the keys that they inherit, and then the deleted ones whose names are still free."""
    inherited = {
        successor.name: old.keys[::-1] if successor.is_reversed else old.keys
        for old in before
        if (successor := successors.get(old.name))
    }
    present = [
        new._replace(keys=inherited.get(new.name) or tuple(next(new_keys) for _ in new.directions or [None]))
        for new in after
    ]
    taken = successors.keys() | {new.name for new in after}
    return present + [old._replace(is_deleted=True) for old in before if old.name not in taken]
