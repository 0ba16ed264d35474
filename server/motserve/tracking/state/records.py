"""The records that the compiled steps share.

A tracker's whole state is one `StreamRecord`, its `Clock`, a `ClassModel` for each class, its `Track`s and their
embeddings. A field added to any of these is in the checkpoint from then on, and takes its default when an older one is
restored.

An "axis" is one of centre x, centre y, width and height. A "size" is a length in units of the object's own size, so
that one number serves near and far objects.
"""

import numpy as np
from numpy.typing import NDArray

from motserve.tracking.compiler import compiled
from motserve.tracking.state.columns import Record, Vector, column
from motserve_kernels.boxes import Box, area, intersection

Embeddings = NDArray[np.float32]
Sides = NDArray[np.int8]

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
#: A box lies inside another, or shares a span with it, from this share on.
NEARLY_ALL = 0.8
#: Boxes of one class, or of two that a detector confuses, show one object from this IoU on.
SAME_OBJECT_OVERLAP = 0.6


class Track(Record):
    """One object, from its first detection until it ends."""

    id: int = column("i8", least=0, most=MAX_COUNTER)  # 0 until confirmed
    position: Vector = column("f8", AXES, least=[-MAX_STATE] * 2 + [MIN_SIDE / 2] * 2, most=MAX_STATE)
    velocity: Vector = column("f8", AXES)  # pixels a second
    position_variance: Vector = column("f8", AXES, least=0)
    covariance: Vector = column("f8", AXES)
    velocity_variance: Vector = column("f8", AXES, least=0)
    normalised_innovation: Vector = column("f4", AXES)  # the last one
    own_noise: Vector = column("f4", AXES, least=-1, most=100)  # share by which its process noise exceeds its class's
    overlaps: Vector = column("f4", BASE_WINDOW)  # the last matched IoUs
    last_edges: Vector = column("f4", 4)  # left, top, right, bottom: where each was detected when it last moved
    travel_since: Vector = column("f4", 4)  # how far the track has moved since then
    rest_box: Vector = column("f4", 4, least=-MAX_STATE, most=MAX_STATE)  # where it stands, if it stands still
    lag: Vector = column("f4", 4)  # how far each reported edge still is from the filter's, after a sparse update
    rest_seconds: float = column("f4", least=0)
    unseen_seconds: float = column("f4", least=0)
    score: float = column("f4", least=0, most=1)
    calibrated_score: float = column("f4")  # running mean over its detections
    last_calibrated_score: float = column("f4")
    evidence: float = column("f4")  # that it is real, gathered until confirmation
    class_votes: float = column("f4")  # the lead of class_id over all other labels
    class_id: int = column("i4", least=0)
    group: int = column("i4")
    model: int = column("i4", least=0)  # the row of its class's model
    detection: int = column("i4")  # this frame's, or NONE
    hits: int = column("u2")
    misses: int = column("u2")  # frames since the last detection
    run: int = column("u2")  # detections since it was last lost
    cut: Sides = column("i1", 2, least=-1, most=1)  # across and down: the side of its last detection that was cut
    held: Sides = column("u1", 2)  # whether by something that stays in place
    parked: bool = column("u1")  # lost at rest
    lost: bool = column("u1")  # the last frame held neither a detection of it nor a supported prediction
    supported: bool = column("u1")  # MOTDT: this frame's maps bear out the predicted box
    leaving: bool = column("u1")  # lost while crossing the frame's border
    overlooked: bool = column("u1")  # the last update's detector was not shown all of it, or not closely enough
    standing: bool = column("u1")  # its pixels have not changed in this frame
    has_embedding: bool = column("u1")
    on_trial: bool = column("u1")  # born of a high-scoring detection in the last frame
    shown: bool = column("u1")  # in the last update's result


class StreamRecord(Record):
    """What the tracker has learned of its stream."""

    last_id: int = column("i8", least=0, most=MAX_COUNTER)
    frame_size: Vector = column("f8", 2, least=0, most=MAX_STATE)  # zeros if unknown
    update_seconds: float = column("f8", least=0)  # between frames with detections, gaps aside
    skipped_seconds: float = column("f8", least=0)  # since the last of those
    same_distance: float = column("f8", default=0.1)  # mean embedding distance between views of one object
    other_distance: float = column("f8", default=0.6)  # and between different objects
    after_cut: bool = column("u1")  # the last frame began a new scene


class ClassModel(Record):
    """What the tracker has learned of one class in its stream."""

    class_id: int = column("i8", default=NONE, least=0)  # NONE in a row that is still free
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
    model: int = column("i4")
    row: int = column("i4")  # in the caller's arrays
    track: int = column("i4")  # or NONE
    border: Sides = column("i1", 2)  # across and down: the side that lies on the frame's border
    leap: bool = column("u1")  # as for the pair that matched it


class Pair(Record):
    """A track, and a detection that it could take."""

    track: int = column("i4")
    detection: int = column("i4")
    overlap: float = column("f8")
    distance: float = column("f8")  # squared Mahalanobis
    similarity: float = column("f8")  # of appearance: from -1 (another object) through 0 (unknown) to 1 (the same)
    match_score: float = column("f8")  # only a pair with a positive one can be matched
    leap: bool = column("b1")  # the track would need another velocity than the filter thinks possible


TRACK, DETECTION, PAIR = Track.dtype(), Detection.dtype(align=True), Pair.dtype(align=True)


@compiled
def corners(record: Track | Detection) -> tuple[float, float, float, float]:
    """Return the box of a track or a detection as (left, top, right, bottom)."""
    x, y, width, height = record.position[0], record.position[1], record.position[2], record.position[3]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


@compiled
def clamp(value: float, least: float, most: float) -> float:
    """Return the nearest value within the bounds."""
    return min(max(value, least), most)


@compiled
def is_inside(part: Box, whole: Box) -> bool:
    """Return whether nearly all of one box lies in another."""
    return intersection(part, whole) >= NEARLY_ALL * area(part)


@compiled
def shares_span(first: Box, second: Box, axis: int) -> bool:
    """Return whether two boxes have nearly the same two edges along an axis."""
    shared = min(first[axis + 2], second[axis + 2]) - max(first[axis], second[axis])
    return shared >= NEARLY_ALL * (max(first[axis + 2], second[axis + 2]) - min(first[axis], second[axis]))


@compiled
def is_fragment(part: Box, whole: Box) -> bool:
    """Return whether one box is a slice of another, as a lorry's cab is, and not a smaller object in front of it."""
    return is_inside(part, whole) and (shares_span(part, whole, 0) or shares_span(part, whole, 1))
