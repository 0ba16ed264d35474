"""Labelled photos, whatever format they came in."""

from dataclasses import dataclass
from pathlib import Path

IGNORED = -1


@dataclass(frozen=True)
class Label:
    """An object's xyxy box, or with the class IGNORED a region that teaches nothing."""

    box: tuple[float, float, float, float]
    class_id: int
    identity: str | None = None
    visibility: float = 1.0


@dataclass(frozen=True)
class Photo:
    """A picture's file, and what is in it."""

    path: Path
    labels: tuple[Label, ...]
