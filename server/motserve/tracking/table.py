"""The records that the compiled steps share. A tracker's whole state is one `STREAM`, its `TRACK`s and their looks.

An "axis" is one of centre x, centre y, width and height. A "size" is a length in units of the object's own size, so
that one number serves near and far objects.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

Record = Any  # One row of a structured array: compiled code reads its fields as attributes.
Records = NDArray[Any]
Embeddings = NDArray[np.float32]

#: Compiled once and cached on disk. The steps take microseconds, so handing over the GIL would cost more than it frees.
compiled = njit(cache=True, error_model="numpy")

AXES = 4
NONE = -1
BASE_WINDOW = 5
MAX_TRACKS = 10_000

TRACK = np.dtype(
    [
        ("id", "<i8"),  # 0 until confirmed
        ("position", "<f8", AXES),
        ("velocity", "<f8", AXES),  # pixels a second
        ("position_variance", "<f8", AXES),
        ("covariance", "<f8", AXES),
        ("velocity_variance", "<f8", AXES),
        ("surprise", "<f4", AXES),  # the last innovation, in standard deviations
        ("overlaps", "<f4", BASE_WINDOW),  # the last matched IoUs
        ("unseen_seconds", "<f4"),
        ("score", "<f4"),
        ("sureness", "<f4"),  # running mean of its detections' sureness
        ("evidence", "<f4"),  # that it is real, gathered until confirmation
        ("visible_share", "<f4"),
        ("class_votes", "<f4"),  # the lead of class_id over all other labels
        ("class_id", "<i4"),
        ("group", "<i4"),
        ("detection", "<i4"),  # this frame's, or NONE
        ("hits", "<u2"),
        ("misses", "<u2"),  # frames since the last detection
        ("run", "<u2"),  # detections since it was last lost
        ("lost", "u1"),  # the last frame held neither a detection of it nor a supported prediction
        ("supported", "u1"),  # MOTDT: this frame's maps bear out the predicted box
        ("leaving", "u1"),  # lost while crossing the frame's border
        ("described", "u1"),  # it has an embedding
        ("on_trial", "u1"),  # born of a sure detection in the last frame
        ("shown", "u1"),  # in the last update's result
        ("unused", "u1", 4),  # makes the padding a field, so that equal states are equal bytes
    ]
)

STREAM = np.dtype(
    [
        ("time", "<f8"),  # the caller's clock at the last frame
        ("interval", "<f8"),  # seconds between the last two frames
        ("frames", "<i8"),
        ("last_id", "<i8"),
        ("frame_size", "<f8", 2),  # zeros if unknown
        ("extent", "<f8", 2),  # the furthest right and down that a detection has reached
        ("typical_logit", "<f8"),
        ("score_weight", "<f8"),
        ("log_agility", "<f8", AXES),  # process noise, against its starting value
        ("log_jitter", "<f8", AXES),  # measurement noise, likewise
        ("noise_samples", "<f8"),
        ("birth_trust", "<f8"),  # share of recent sure newcomers that were seen again
        ("same_distance", "<f8"),  # mean embedding distance between views of one object
        ("other_distance", "<f8"),  # and between different objects
    ]
)

DETECTION = np.dtype(
    [
        ("position", "f8", AXES),
        ("score", "f8"),
        ("sureness", "f8"),  # 0 at the high score, 1 at the stream's typical score
        ("visible_share", "f8"),
        ("doubt", "f8"),  # its measurement variance, against that of a sure detection in full view
        ("crowding", "f8"),  # its greatest IoU with a track that another detection took
        ("class_id", "i4"),
        ("group", "i4"),
        ("row", "i4"),  # in the caller's arrays
        ("track", "i4"),  # or NONE
    ]
)

PAIR = np.dtype(
    [
        ("track", "i4"),
        ("detection", "i4"),
        ("overlap", "f8"),
        ("distance", "f8"),  # squared Mahalanobis
        ("gain", "f8"),  # the evidence for the match; only a positive one can be made
    ]
)


class TrackTable:
    """The live tracks, oldest first, at the front of buffers that leave room for births."""

    def __init__(self, tracks: Records | None = None, looks: Embeddings | None = None) -> None:
        self.tracks = np.zeros(0, TRACK) if tracks is None else tracks
        self.looks = np.zeros((len(self.tracks), 0), np.float32) if looks is None else looks
        self.count = len(self.tracks)

    def reserve(self, births: int, embedding_size: int) -> None:
        """Make room for new tracks, and for embeddings if these are the first."""
        needed = min(self.count + births, MAX_TRACKS)
        if needed <= len(self.tracks) and embedding_size <= self.looks.shape[1]:
            return
        capacity = min(2 * needed, MAX_TRACKS)
        tracks = np.zeros(capacity, TRACK)
        looks = np.zeros((capacity, max(embedding_size, self.looks.shape[1])), np.float32)
        tracks[: self.count] = self.tracks[: self.count]
        looks[: self.count, : self.looks.shape[1]] = self.looks[: self.count]
        self.tracks, self.looks = tracks, looks


@compiled
def corners(record: Record) -> tuple[float, float, float, float]:
    """Return the box of a track or a detection as (left, top, right, bottom)."""
    x, y, width, height = record.position[0], record.position[1], record.position[2], record.position[3]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


@compiled
def clamp(value: float, least: float, most: float) -> float:
    """Return the nearest value within the bounds."""
    return min(max(value, least), most)
