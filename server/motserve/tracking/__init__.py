"""The association: boxes, scores and a time in, tracks out. It loads no network and reads no video.

`tracker` is the public face, and `steps` lists a frame's steps in order. `adaptive` and `motdt` are the two
associations; they share the records of `table`, the filter, the candidate pairs and the tracks' life cycle.
"""

from motserve.tracking.checkpoint import CheckpointError
from motserve.tracking.detections import MAX_DETECTIONS, MAX_EMBEDDING_SIZE
from motserve.tracking.report import Tracks
from motserve.tracking.settings import ADDITIONS, TrackerSettings
from motserve.tracking.table import MAX_TRACKS
from motserve.tracking.tracker import ASSOCIATIONS, Tracker, warm_up

__all__ = [
    "ADDITIONS",
    "ASSOCIATIONS",
    "MAX_DETECTIONS",
    "MAX_EMBEDDING_SIZE",
    "MAX_TRACKS",
    "CheckpointError",
    "Tracker",
    "TrackerSettings",
    "Tracks",
    "warm_up",
]
