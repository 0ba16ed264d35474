"""The records that the compiled steps share. A tracker's whole state is one `STREAM`, its `TRACK`s and their looks.

An "axis" is one of centre x, centre y, width and height. A "size" is a length in units of the object's own size, so
that one number serves near and far objects.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from motserve.tracking.compiler import compiled

Record = Any  # One row of a structured array: compiled code reads its fields as attributes.
Records = NDArray[Any]
Embeddings = NDArray[np.float32]

AXES = 4
NONE = -1
BASE_WINDOW = 5
MAX_TRACKS = 10_000

# No padding, so that equal states are equal bytes.
TRACK = np.dtype(
    [
        ("id", "<i8"),  # 0 until confirmed
        ("partial_seconds", "<f8"),  # for which its detections have been only a part of it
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
    ]
)

STREAM = np.dtype(
    [
        ("time", "<f8"),  # the caller's clock at the last frame
        ("interval", "<f8"),  # seconds between the last two frames
        ("frames", "<i8"),
        ("last_id", "<i8"),
        ("frame_size", "<f8", 2),  # zeros if unknown
        ("typical_logit", "<f8"),
        ("score_weight", "<f8"),
        ("agility", "<f8", AXES),  # process variance, against its starting value
        ("jitter", "<f8", AXES),  # measurement variance, likewise
        ("pace", "<f8", 2),  # mean squared speed of the tracks across and down, in sizes a second
        ("false_starts", "<f8"),  # tracks that vanished unconfirmed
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
        ("verdict", "f8"),  # of appearance: from -1 (another object) through 0 (unknown) to 1 (the same)
        ("gain", "f8"),  # the evidence for the match; only a positive one can be made
        ("partial", "?"),  # the detection is only a part of the track's box
    ],
    align=True,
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
