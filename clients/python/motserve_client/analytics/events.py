"""What an object did."""

from dataclasses import dataclass, field
from typing import Literal

#: The kind of shape that gives each kind of event.
SHAPE_KINDS = {"cross": "line", "enter": "zone", "leave": "zone", "stay": "zone", "move": "movement"}


@dataclass(frozen=True)
class Event:
    """An object crossed a line, completed a movement, or entered, left or overstayed in a zone."""

    time: float
    """When it passed the line or the edge, on the frames' clock. The event comes later, once it is certain."""
    kind: Literal["cross", "enter", "leave", "stay", "move"]
    name: str
    """The line's, the zone's or the movement's."""
    epoch: str
    track: int
    class_name: str
    """For the caller's own detections, the class's number."""
    direction: str | None = None
    """Of a crossing."""
    dwell_seconds: float | None = None
    """Of a visit that has ended, or of a stay so far."""
    speed_kmh: float | None = None
    """If the ground is known, and the object's path is long enough to tell."""
    key: int = field(default=0, repr=False)
    """Stands for the shape and the direction for good, through any change of their names."""
