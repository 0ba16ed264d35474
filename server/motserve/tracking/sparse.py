"""What the tracker adds where a detector runs on only some frames, or on only a part of one.

Between detections, a velocity that was measured in the pixels can correct a track's filter. A detection then corrects
the track by several frames' error at once, so the reported box is eased over to its new place.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from motserve.tracking.compiler import compiled
from motserve.tracking.motion import kalman
from motserve.tracking.motion.clock import Clock, tick, usual_seconds
from motserve.tracking.motion.edges import visible_box
from motserve.tracking.settings import Rules
from motserve.tracking.state import rest
from motserve.tracking.state.classes import is_wanted
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import (
    AXES,
    MAX_STATE,
    MIN_SIDE,
    NEARLY_ALL,
    ClassModel,
    Detection,
    State,
    StreamRecord,
    Track,
    as_box,
    corners,
    is_lost,
)
from motserve_kernels.boxes import Box

#: The time constant in which a reported box takes up a correction. Longer is smoother, and lags more.
EASING_SECONDS = 0.05
#: A measured velocity counts for less from this many standard deviations on, since it may be an occluder's.
VELOCITY_GATE = 2.0
#: A detection this near to a region's edge, in sizes, may be cut off by it. So may that of a track which is this near.
DETECTION_MARGIN = 0.03
TRACK_MARGIN = 0.15


class Survey(NamedTuple):
    """The tracks that are reported or were just detected, oldest first."""

    ids: NDArray[np.int64]
    """0 until a track is confirmed."""
    boxes: NDArray[np.float64]
    velocities: NDArray[np.float64]
    """Across and down, in pixels a second."""
    shown: NDArray[np.bool_]
    """Whether each is a row of the last `Tracks`."""
    missed: NDArray[np.bool_]
    """Whether the last update that looked for it had no detection of it."""
    wanted: NDArray[np.bool_]
    """Whether it is of a class to report."""
    awaited: NDArray[np.bool_]
    """Whether it is of a wanted class, and needs a second detection to be reported."""
    overlaps: NDArray[np.float64]
    """The IoU of its last detection with its prediction. NaN unless it was detected three times running."""
    deformations: NDArray[np.float64]
    """How erratically its class's boxes change size: the geometric mean of the factors on that process noise."""


@compiled
def _is_surveyed(track: Track) -> bool:
    return track.shown > 0 or not (is_lost(track) or track.state == State.FAINT)


@compiled
def count_surveyed(tracks: Rows[Track]) -> int:
    """Count the rows of a survey."""
    count = 0
    for track in tracks:
        count += _is_surveyed(track)
    return count


@compiled
def survey(tracks: Rows[Track], models: Rows[ClassModel], wanted_classes: np.ndarray) -> Survey:
    """Describe the tracks that are reported or were just detected."""
    count = count_surveyed(tracks)
    boxes, velocities, deformations = np.empty((count, 4)), np.empty((count, 2)), np.empty(count)
    ids, overlaps, wanted = np.empty(count, np.int64), np.empty(count), np.empty(count, np.bool_)
    shown, missed, awaited = np.empty(count, np.bool_), np.empty(count, np.bool_), np.empty(count, np.bool_)
    row = 0
    for track in tracks:
        if not _is_surveyed(track):
            continue
        boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3] = corners(track)
        velocities[row, 0], velocities[row, 1] = track.velocity[0], track.velocity[1]
        shown[row], missed[row] = track.shown > 0, track.misses > 0
        ids[row], wanted[row] = track.id, is_wanted(track.class_id, wanted_classes)
        awaited[row] = track.id == 0 and (track.hits == 1 or track.on_trial > 0) and wanted[row]
        overlaps[row] = track.overlaps[-1] if track.run >= 3 and track.misses == 0 else math.nan
        noise = models[track.model].process_noise
        deformations[row] = math.sqrt(noise[2] * noise[3])
        row += 1
    return Survey(ids, boxes, velocities, shown, missed, wanted, awaited, overlaps, deformations)


@compiled
def seconds_until(clock: Clock, stream: StreamRecord, rules: Rules, time: float) -> float:
    """Tick a copy of the stream's clock, and return the step. It is infinite at a gap that may end every track."""
    step = tick(clock, time, rules.frame_rate, rest.usual_lifetime(stream, rules))
    return math.inf if clock.doubted else step.seconds


@compiled
def follow(tracks: Rows[Track], velocities: np.ndarray, deviations: np.ndarray) -> None:
    """Correct each track of the survey by its measured velocity along each axis, unless that is NaN or absurd."""
    row = 0
    for track in tracks:
        if not _is_surveyed(track):
            continue
        for axis in range(velocities.shape[1]):
            innovation, variance = velocities[row, axis] - track.velocity[axis], deviations[row, axis] ** 2
            if abs(velocities[row, axis]) < MAX_STATE and 0 < variance < MAX_STATE**2 and track.state != State.PARKED:
                variance *= 1 + innovation**2 / (track.velocity_variance[axis] + variance) / VELOCITY_GATE**2
                kalman.correct_velocity(track, axis, innovation, variance)
        row += 1


@compiled
def stand_still(tracks: Rows[Track], standing: np.ndarray) -> None:
    """Keep these tracks of the survey where they are for the next frame."""
    row = 0
    for track in tracks:
        if not _is_surveyed(track):
            continue
        if standing[row]:
            track.standing = True
            for axis in range(AXES):
                track.velocity[axis] = track.covariance[axis] = 0.0
        row += 1


@compiled
def _is_within(box: Box, region: Box, margin: float) -> bool:
    across, down = margin * (box[2] - box[0]), margin * (box[3] - box[1])
    fits_across = region[0] <= box[0] - across and box[2] + across <= region[2]
    return fits_across and region[1] <= box[1] - down and box[3] + down <= region[3]


@compiled
def confine(
    tracks: Rows[Track], detections: Rows[Detection], stream: StreamRecord, rules: Rules, region: Box, min_size: float
) -> Rows[Detection]:
    """Mark the tracks that the detector could not have found, and return the detections that the region left whole.

    A track that has gone unseen for its whole lifetime is no longer spared, so that every track ends.
    """
    for track in tracks:
        is_large_enough = track.position[2] * track.position[3] >= min_size**2
        was_shown = is_large_enough and _is_within(corners(track), region, TRACK_MARGIN)
        track.overlooked = not was_shown and track.unseen_seconds <= rest.usual_lifetime(stream, rules)
    count = 0
    for detection in detections:
        if _is_within(corners(detection), region, DETECTION_MARGIN):
            detections[count] = detection
            count += 1
    return detections[:count]


@compiled
def hide_departed(tracks: Rows[Track], stream: StreamRecord) -> None:
    """Stop reporting the boxes that have all but left the picture. The next update decides whether they end."""
    for track in tracks:
        for axis in range(2):
            centre, border, velocity = track.position[axis], stream.frame_size[axis], track.velocity[axis]
            beyond = centre - border if velocity > 0 else -centre
            if border > 0 and velocity != 0 and beyond > (NEARLY_ALL - 0.5) * track.position[2 + axis]:
                track.shown = False


@compiled
def is_sparse(clock: Clock, stream: StreamRecord) -> bool:
    """Return whether frames were propagated between the last update and this one."""
    return stream.update_seconds > 1.5 * usual_seconds(clock)


@compiled
def add_boxes_to_lags(tracks: Rows[Track], sign: float) -> None:
    """Added before the reported tracks are corrected and subtracted after, their boxes leave the correction as lag."""
    for track in tracks:
        if track.shown:
            for slot, place in enumerate(visible_box(track, as_box(track.last_edges), False)):
                track.lag[slot] += sign * place


@compiled
def ease(tracks: Rows[Track], seconds: float) -> None:
    """Let the reported boxes catch up with their filters."""
    kept = math.exp(-seconds / EASING_SECONDS)
    for track in tracks:
        for slot in range(4):
            track.lag[slot] *= kept


@compiled
def lagged(track: Track, box: Box) -> Box:
    """Return the box to report."""
    left, top = box[0] + track.lag[0], box[1] + track.lag[1]
    return left, top, max(box[2] + track.lag[2], left + MIN_SIDE / 2), max(box[3] + track.lag[3], top + MIN_SIDE / 2)
