"""The records that the compiled steps share.

A tracker's whole state is one `Stream`, its `Track`s and their embeddings. A field added to either class is in the
checkpoint from then on, and takes its default when an older checkpoint is restored.

An "axis" is one of centre x, centre y, width and height. A "size" is a length in units of the object's own size, so
that one number serves near and far objects.
"""

import sys

import numpy as np
from numpy.typing import NDArray

from motserve.tracking.compiler import compiled
from motserve.tracking.state.columns import Record, Vector, column

Embeddings = NDArray[np.float32]

AXES = 4
NONE = -1
BASE_WINDOW = 5

# The ranges within which the compiled steps stay finite.
MAX_COORDINATE = 1e6
MIN_SIDE = 1e-3
MAX_STATE = 100 * MAX_COORDINATE
MAX_COUNTER = 2**62
MAX_LOGIT = 9.0
#: The factor by which each variance may rise or fall from its starting value.
PROCESS_NOISE_RANGE = 30.0
MEASUREMENT_NOISE_RANGE = 3.3


class Track(Record):
    """One object, from its first detection until it ends."""

    id: int = column("i8", least=0, most=MAX_COUNTER)  # 0 until confirmed
    partial_seconds: float = column("f8")  # for which its detections have been only a part of it
    position: Vector = column("f8", AXES, least=[-MAX_STATE] * 2 + [MIN_SIDE / 2] * 2, most=MAX_STATE)
    velocity: Vector = column("f8", AXES)  # pixels a second
    position_variance: Vector = column("f8", AXES, least=0)
    covariance: Vector = column("f8", AXES)
    velocity_variance: Vector = column("f8", AXES, least=0)
    normalised_innovation: Vector = column("f4", AXES)  # the last one
    overlaps: Vector = column("f4", BASE_WINDOW)  # the last matched IoUs
    unseen_seconds: float = column("f4", least=0)
    score: float = column("f4", least=0, most=1)
    calibrated_score: float = column("f4")  # running mean over its detections
    evidence: float = column("f4")  # that it is real, gathered until confirmation
    class_votes: float = column("f4")  # the lead of class_id over all other labels
    class_id: int = column("i4", least=0)
    group: int = column("i4")
    detection: int = column("i4")  # this frame's, or NONE
    hits: int = column("u2")
    misses: int = column("u2")  # frames since the last detection
    run: int = column("u2")  # detections since it was last lost
    lost: bool = column("u1")  # the last frame held neither a detection of it nor a supported prediction
    supported: bool = column("u1")  # MOTDT: this frame's maps bear out the predicted box
    leaving: bool = column("u1")  # lost while crossing the frame's border
    has_embedding: bool = column("u1")
    on_trial: bool = column("u1")  # born of a high-scoring detection in the last frame
    shown: bool = column("u1")  # in the last update's result


class Stream(Record):
    """What the tracker has learned of its stream."""

    time: float = column("f8", least=-sys.float_info.max, most=sys.float_info.max)  # of the last frame
    interval: float = column("f8", least=0)  # seconds between the last two frames
    frames: int = column("i8", least=0, most=MAX_COUNTER)
    last_id: int = column("i8", least=0, most=MAX_COUNTER)
    frame_size: Vector = column("f8", 2, least=0, most=MAX_STATE)  # zeros if unknown
    typical_logit: float = column("f8", default=2.0, least=-2 * MAX_LOGIT, most=2 * MAX_LOGIT)
    score_weight: float = column("f8", least=0)
    # The filter's two variances, against their starting values.
    process_noise: Vector = column("f8", AXES, default=1, least=1 / PROCESS_NOISE_RANGE, most=PROCESS_NOISE_RANGE)
    measurement_noise: Vector = column(
        "f8", AXES, default=1, least=1 / MEASUREMENT_NOISE_RANGE, most=MEASUREMENT_NOISE_RANGE
    )
    mean_square_speed: Vector = column("f8", 2, default=1.5**2, least=0)  # across and down, in sizes a second
    false_starts: float = column("f8")  # tracks that vanished unconfirmed
    birth_trust: float = column("f8")  # share of recent high-scoring new tracks that were seen again
    same_distance: float = column("f8", default=0.1)  # mean embedding distance between views of one object
    other_distance: float = column("f8", default=0.6)  # and between different objects


class Detection(Record):
    """One of a frame's boxes."""

    position: Vector = column("f8", AXES)
    score: float = column("f8")
    calibrated_score: float = column("f8")  # 0 at the high score, 1 at the stream's typical score
    visible_share: float = column("f8")
    noise_factor: float = column("f8")  # its measurement variance, against that of a typical detection in full view
    crowding: float = column("f8")  # its greatest IoU with the detection of a neighbouring track
    class_id: int = column("i4")
    group: int = column("i4")
    row: int = column("i4")  # in the caller's arrays
    track: int = column("i4")  # or NONE


class Pair(Record):
    """A track, and a detection that it could take."""

    track: int = column("i4")
    detection: int = column("i4")
    overlap: float = column("f8")
    distance: float = column("f8")  # squared Mahalanobis
    similarity: float = column("f8")  # of appearance: from -1 (another object) through 0 (unknown) to 1 (the same)
    match_score: float = column("f8")  # only a pair with a positive one can be matched
    partial: bool = column("b1")  # the detection is only a part of the track's box


TRACK, DETECTION, PAIR = Track.dtype(), Detection.dtype(), Pair.dtype(align=True)


@compiled
def corners(record: Track | Detection) -> tuple[float, float, float, float]:
    """Return the box of a track or a detection as (left, top, right, bottom)."""
    x, y, width, height = record.position[0], record.position[1], record.position[2], record.position[3]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


@compiled
def clamp(value: float, least: float, most: float) -> float:
    """Return the nearest value within the bounds."""
    return min(max(value, least), most)
