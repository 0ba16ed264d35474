"""What an object did."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Event:
    """An object crossed a line, or entered or left a zone."""

    time: float
    """When it passed the line or the edge, on the frames' clock. The event comes later, once it is certain."""
    kind: Literal["cross", "enter", "leave"]
    name: str
    """The line's or the zone's."""
    epoch: str
    track: int
    class_name: str
    """For the caller's own detections, the class's number."""
    direction: str | None = None
    """Of a crossing."""
    dwell_seconds: float | None = None
    """Of a visit that has ended."""
