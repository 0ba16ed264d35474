"""Notices objects that stand still. The longer one has stood, the longer it is remembered when something hides it."""

from motserve.tracking.compiler import compiled
from motserve.tracking.settings import Rules
from motserve.tracking.state.records import AXES, Detection, StreamRecord, Track, clamp, corners
from motserve_kernels.boxes import area, intersection, iou

#: Each such time at rest adds one lifetime, up to this many.
REST_SECONDS = 4.0
MAX_LIFETIMES = 5.0
MAX_REST_SECONDS = 2 * MAX_LIFETIMES * REST_SECONDS
REST_OVERLAP = 0.7
#: However slow the stream, a lost track lives for this many of its intervals between detections.
MIN_LIFETIME_UPDATES = 3.5


@compiled
def note_rest(track: Track, detection: Detection) -> None:
    """Count the time for which a track's detections have stayed in one box. A part of that box only wears it down."""
    box, rest = corners(detection), (track.rest_box[0], track.rest_box[1], track.rest_box[2], track.rest_box[3])
    if iou(box, rest) >= REST_OVERLAP:
        track.rest_seconds = min(track.rest_seconds + track.unseen_seconds, MAX_REST_SECONDS)
    elif intersection(box, rest) > area(box) / 2 and track.rest_seconds > REST_SECONDS:
        track.rest_seconds -= 2 * track.unseen_seconds
    else:
        track.rest_seconds = 0.0
        for slot in range(4):
            track.rest_box[slot] = box[slot]


@compiled
def pass_time(track: Track, seconds: float) -> None:
    """Count a frame's time as rest if the track's pixels have not changed, and otherwise as time unseen."""
    if track.standing:
        track.rest_seconds = min(track.rest_seconds + seconds, MAX_REST_SECONDS)
    else:
        track.unseen_seconds += seconds
    track.standing = False


@compiled
def park(track: Track) -> None:
    """If a track that was just lost had been at rest, put it back whole where it stood, and keep it there."""
    track.parked = track.rest_seconds > REST_SECONDS and not track.leaving
    if track.parked:
        for axis in range(2):
            track.position[axis] = (track.rest_box[axis] + track.rest_box[axis + 2]) / 2
            track.position[axis + 2] = max(
                track.rest_box[axis + 2] - track.rest_box[axis], track.position[axis + 2] / 2
            )
        for axis in range(AXES):
            track.velocity[axis] = track.covariance[axis] = 0.0
            track.position_variance[axis] += ((1 - REST_OVERLAP) / 4 * track.position[2 + axis % 2]) ** 2


@compiled
def usual_lifetime(stream: StreamRecord, rules: Rules) -> float:
    """Return the seconds for which motion alone can find a lost track again."""
    return max(rules.max_lost_seconds, MIN_LIFETIME_UPDATES * stream.update_seconds)


@compiled
def lifetime(track: Track, stream: StreamRecord, rules: Rules, recalls: bool) -> float:
    """Return the same for one track: longer if it was at rest, or if `recalls` says that appearance may find it."""
    seconds = usual_lifetime(stream, rules) * clamp(track.rest_seconds / REST_SECONDS, 1.0, MAX_LIFETIMES)
    return max(seconds, rules.max_recall_seconds) if recalls else seconds
