"""Checkpoints: the envelope that the tracker and a server's session share, and the tracker's own sections.

A session adds to `Tracker.checkpoint()` by joining further sections to it, and hands the whole to `Tracker.restore`,
which passes over the sections that are not its own.
"""

from motserve.tracking.checkpoint.envelope import CheckpointError, Envelope, Section, is_envelope
from motserve.tracking.checkpoint.migration import migrate

__all__ = ["CheckpointError", "Envelope", "Section", "is_envelope", "migrate"]
