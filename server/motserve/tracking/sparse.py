"""What the tracker adds where a detector runs on only some frames, and `Tracker.propagate` takes the others.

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
from motserve.tracking.motion.edges import last_seen, visible_box
from motserve.tracking.settings import Rules
from motserve.tracking.state import rest
from motserve.tracking.state.classes import is_wanted
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import MAX_STATE, MIN_SIDE, NEARLY_ALL, ClassModel, StreamRecord, Track, corners
from motserve_kernels.boxes import Box

#: The time constant in which a reported box takes up a correction. Longer is smoother, and lags more.
EASING_SECONDS = 0.05
#: A measured velocity counts for less from this many standard deviations on, since it may be an occluder's.
VELOCITY_GATE = 2.0


class Survey(NamedTuple):
    """The tracks that are reported or were just detected, oldest first."""

    boxes: NDArray[np.float64]
    velocities: NDArray[np.float64]
    """Across and down, in pixels a second."""
    shown: NDArray[np.bool_]
    """Whether each is a row of the last `Tracks`."""
    missed: NDArray[np.bool_]
    """Whether the last update had no detection of it."""
    awaited: NDArray[np.bool_]
    """Whether it is of a wanted class, and needs a second detection to be reported."""
    overlaps: NDArray[np.float64]
    """The IoU of its last detection with its prediction. NaN unless it was detected three times running."""
    deformations: NDArray[np.float64]
    """How erratically its class's boxes change size: the geometric mean of the factors on that process noise."""


@compiled
def _is_surveyed(track: Track) -> bool:
    return track.shown > 0 or not track.lost


@compiled
def count_surveyed(tracks: Rows[Track]) -> int:
    """Count the rows of a survey."""
    count = 0
    for track in tracks:
        count += _is_surveyed(track)
    return count


@compiled
def survey(tracks: Rows[Track], models: Rows[ClassModel], wanted: np.ndarray) -> Survey:
    """Describe the tracks that are reported or were just detected."""
    count = count_surveyed(tracks)
    boxes, velocities = np.empty((count, 4)), np.empty((count, 2))
    overlaps, deformations = np.empty(count), np.empty(count)
    shown, missed, awaited = np.empty(count, np.bool_), np.empty(count, np.bool_), np.empty(count, np.bool_)
    row = 0
    for track in tracks:
        if not _is_surveyed(track):
            continue
        boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3] = corners(track)
        velocities[row, 0], velocities[row, 1] = track.velocity[0], track.velocity[1]
        shown[row], missed[row] = track.shown > 0, track.misses > 0
        awaited[row] = track.id == 0 and track.hits == 1 and is_wanted(track.class_id, wanted)
        overlaps[row] = track.overlaps[-1] if track.run >= 3 and track.misses == 0 else math.nan
        noise = models[track.model].process_noise
        deformations[row] = math.sqrt(noise[2] * noise[3])
        row += 1
    return Survey(boxes, velocities, shown, missed, awaited, overlaps, deformations)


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
            if abs(velocities[row, axis]) < MAX_STATE and 0 < variance < MAX_STATE**2 and not track.parked:
                variance *= 1 + innovation**2 / (track.velocity_variance[axis] + variance) / VELOCITY_GATE**2
                kalman.correct_velocity(track, axis, innovation, variance)
        row += 1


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
def hold_boxes(tracks: Rows[Track]) -> None:
    """Before the tracks are corrected, note where the reported ones stand."""
    for track in tracks:
        if track.shown:
            for slot, place in enumerate(visible_box(track, last_seen(track), False)):
                track.lag[slot] += place


@compiled
def release_boxes(tracks: Rows[Track], clock: Clock) -> None:
    """After they are corrected, let the same ones lag by what one frame leaves of the correction."""
    for track in tracks:
        if track.shown:
            for slot, place in enumerate(visible_box(track, last_seen(track), False)):
                track.lag[slot] -= place
    ease(tracks, usual_seconds(clock))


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
