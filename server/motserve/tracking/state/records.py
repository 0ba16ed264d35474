"""The records that the compiled steps share.

A tracker's whole state is one `StreamRecord`, its `Clock`, a `ClassModel` for each class, its `Track`s and their
embeddings. A field added to any of these is in the checkpoint from then on, and takes its default when an older one is
restored.

An "axis" is one of centre x, centre y, width and height. A "size" is a length in units of the object's own size, so
that one number serves near and far objects.
"""

from enum import IntEnum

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
MAX_ID = 2**62
MAX_COUNT = 255
MAX_LOGIT = 9.0
#: The factor by which each variance may rise or fall from its starting value.
NOISE_RANGE = 30.0
#: A box lies inside another, or shares a span with it, from this share on.
NEARLY_ALL = 0.8
#: Boxes of one class, or of two that a detector confuses, show one object from this IoU on.
SAME_OBJECT_OVERLAP = 0.6
#: A track is steady after this many detections in a row, and a faint one ends after as many misses.
STEADY_RUN = 3


class State(IntEnum):
    """Where a track is in its life. It has an ID from TRACKED on."""

    FAINT = 0  # seen only at scores that start no track; it takes what the others leave, and notes where it began
    TENTATIVE = 1  # gathering evidence
    READY = 2  # it gets an ID before this frame ends: a lost track's by `recall`, or the next
    TRACKED = 3
    LOST = 4
    PARKED = 5  # lost at rest
    LEFT = 6  # lost while crossing the frame's border
    REMOVED = 7  # the next update ends it


class Track(Record):
    """One object, from its first detection until it ends."""

    id: int = column("i8", least=0, most=MAX_ID)  # 0 until confirmed
    # The Kalman filter.
    position: Vector = column("f8", AXES, least=[-MAX_STATE] * 2 + [MIN_SIDE / 2] * 2, most=MAX_STATE)
    velocity: Vector = column("f8", AXES)  # pixels a second
    position_variance: Vector = column("f8", AXES, least=0)
    covariance: Vector = column("f8", AXES)
    velocity_variance: Vector = column("f8", AXES, least=0)
    normalised_innovation: Vector = column("f4", AXES)  # the last one
    own_noise: Vector = column("f4", AXES, least=-1, most=100)  # share by which its process noise exceeds its class's
    # Where it was seen.
    first_box: Vector = column("f4", 4, least=-MAX_STATE, most=MAX_STATE)
    first_seconds: float = column("f4", least=0)  # how long ago that was, until it is reported
    last_edges: Vector = column("f4", 4)  # left, top, right, bottom: where each was detected when it last moved
    travel_since: Vector = column("f4", 4)  # how far the track has moved since then
    rest_box: Vector = column("f4", 4, least=-MAX_STATE, most=MAX_STATE)  # where it stands, if it stands still
    rest_seconds: float = column("f4", least=0)
    lag: Vector = column("f4", 4)  # how far each reported edge still is from the filter's, after a sparse update
    # How well it was seen.
    overlaps: Vector = column("f4", BASE_WINDOW)  # the last matched IoUs
    unseen_seconds: float = column("f4", least=0)
    score: float = column("f4", least=0, most=1)
    calibrated_score: float = column("f4")  # running mean over its detections
    evidence: float = column("f4")  # that it is real, gathered until confirmation
    detection: int = column("i2")  # this frame's, or NONE
    # Its class.
    class_votes: float = column("f4")  # the lead of class_id over all other labels
    class_id: int = column("i4", least=0)
    group: int = column("i4")
    hits: int = column("u1")  # These three stop at MAX_COUNT.
    misses: int = column("u1")  # frames since the last detection
    run: int = column("u1")  # detections since it was last lost
    model: int = column("u1")  # the row of its class's model
    state: int = column("u1", most=State.REMOVED)
    cut: Sides = column("i1", 2, least=-1, most=1)  # across and down: the side of its last detection that was cut
    # What holds for this frame alone.
    on_trial: bool = column("u1")  # it has had its first high-scoring detection
    supported: bool = column("u1")  # MOTDT: the maps bear out the predicted box
    overlooked: bool = column("u1")  # the detector was not shown all of it, or not closely enough
    standing: bool = column("u1")  # its pixels have not changed
    shown: bool = column("u1")
    # What its first report will say.
    is_new: bool = column("u1")
    returned: bool = column("u1")


class StreamRecord(Record):
    """What the tracker has learned of its stream."""

    last_id: int = column("i8", least=0, most=MAX_ID)
    frame_size: Vector = column("f8", 2, least=0, most=MAX_STATE)  # zeros if unknown
    update_seconds: float = column("f8", least=0)  # between frames with detections, gaps aside
    skipped_seconds: float = column("f8", least=0)  # since the last of those
    same_distance: float = column("f8", default=0.1)  # mean embedding distance between views of one object
    other_distance: float = column("f8", default=0.6)  # and between different objects
    is_untimed: bool = column("u1")  # the unit of its times is unknown
    after_cut: bool = column("u1")  # the last frame began a new scene


class ClassModel(Record):
    """What the tracker has learned of one class in its stream."""

    class_id: int = column("i8", default=NONE, least=0)  # NONE in a row that is still free
    typical_logit: float = column("f8", default=2.0, least=-2 * MAX_LOGIT, most=2 * MAX_LOGIT)
    score_weight: float = column("f8", least=0)
    # The filter's two variances, against their starting values.
    process_noise: Vector = column("f8", AXES, default=1, least=1 / NOISE_RANGE, most=NOISE_RANGE)
    measurement_noise: Vector = column("f8", AXES, default=1, least=1 / NOISE_RANGE, most=NOISE_RANGE)
    mean_square_speed: Vector = column("f8", 2, default=1.5**2, least=0)  # across and down, in sizes a second
    false_starts: float = column("f8")  # tracks that vanished unconfirmed
    birth_trust: float = column("f8")  # share of recent high-scoring new tracks that were seen again
    strangers: float = column("f4", least=0)  # how many similarities between different objects it remembers
    stranger_moments: Vector = column("f4", 2, least=-1, most=1)  # their mean, and their mean square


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
def as_box(edges: Vector) -> Box:
    """Return a column of four edges as a box."""
    return float(edges[0]), float(edges[1]), float(edges[2]), float(edges[3])


@compiled
def centre_of(box: Box) -> tuple[float, float]:
    """Return the middle of a box."""
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


@compiled
def put_box(edges: Vector, box: Box) -> None:
    """Store a box as four edges."""
    edges[0], edges[1], edges[2], edges[3] = box


@compiled
def is_inside(part: Box, whole: Box) -> bool:
    """Return whether nearly all of one box lies in another."""
    return intersection(part, whole) >= NEARLY_ALL * area(part)


@compiled
def is_lost(track: Track) -> bool:
    """Return whether the last look for a track, with an ID or not, found no detection or supported prediction."""
    return track.run == 0 or track.state == State.REMOVED
