"""The association: boxes, scores and a time in, tracks out. It loads no network and reads no video.

`tracker` is the public face, and `steps` lists a frame's steps in order. `state/` holds the records and the life
cycle, `motion/` the Kalman filter, `matching/` the match score and the two associations, and `checkpoint/` the format.
`sparse` has what is added where only some frames, or parts of them, are detected.
"""

from motserve.tracking.checkpoint import CheckpointError
from motserve.tracking.detections import MAX_DETECTIONS, MAX_EMBEDDING_SIZE
from motserve.tracking.errors import InputError
from motserve.tracking.report import Tracks
from motserve.tracking.settings import ADDITIONS, TrackerSettings
from motserve.tracking.sparse import Survey
from motserve.tracking.state.table import MAX_TRACKS
from motserve.tracking.tracker import ASSOCIATIONS, Tracker, warm_up

__all__ = [
    "ADDITIONS",
    "ASSOCIATIONS",
    "MAX_DETECTIONS",
    "MAX_EMBEDDING_SIZE",
    "MAX_TRACKS",
    "CheckpointError",
    "InputError",
    "Survey",
    "Tracker",
    "TrackerSettings",
    "Tracks",
    "warm_up",
]
