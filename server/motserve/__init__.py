"""Multi-object tracking for live camera streams. `Tracker` is the association alone, for use with any detector."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from motserve.drop_in import DropInTracker
    from motserve.tracking import CheckpointError, Tracker, TrackerSettings, Tracks

__all__ = ["CheckpointError", "DropInTracker", "Tracker", "TrackerSettings", "Tracks"]


def __getattr__(name: str) -> Any:
    # Numba takes most of a second to import, which `motserve --help` and a camera's client should not pay.
    if name in __all__:
        return getattr(import_module("motserve.drop_in" if name == "DropInTracker" else "motserve.tracking"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
