"""Notices objects that stand still. The longer one has stood, the longer it is remembered when something hides it."""

from motserve.tracking.compiler import compiled
from motserve.tracking.settings import Rules
from motserve.tracking.state.records import AXES, Detection, State, StreamRecord, Track, as_box, clamp, corners, put_box
from motserve_kernels.boxes import area, intersection, iou

#: Each such time at rest adds one lifetime, up to this many.
REST_SECONDS = 4.0
MAX_LIFETIMES = 5.0
REST_OVERLAP = 0.7
#: However slow the stream, a lost track lives for this many of its intervals between detections.
MIN_LIFETIME_UPDATES = 3.5
LEAVING_SECONDS = 0.1


@compiled
def note_rest(track: Track, detection: Detection) -> None:
    """Count the time for which a track's detections have stayed in one box. A part of that box only wears it down."""
    box, rest = corners(detection), as_box(track.rest_box)
    if iou(box, rest) >= REST_OVERLAP:
        track.rest_seconds = min(track.rest_seconds + track.unseen_seconds, 2 * MAX_LIFETIMES * REST_SECONDS)
    elif intersection(box, rest) > area(box) / 2 and track.rest_seconds > REST_SECONDS:
        track.rest_seconds -= 2 * track.unseen_seconds
    else:
        track.rest_seconds = 0.0
        put_box(track.rest_box, box)


@compiled
def pass_time(track: Track, seconds: float) -> None:
    """Count a frame's time as rest if the track's pixels have not changed, and otherwise as time unseen."""
    if track.standing:
        track.rest_seconds = min(track.rest_seconds + seconds, 2 * MAX_LIFETIMES * REST_SECONDS)
    else:
        track.unseen_seconds += seconds
    track.standing = False
    track.first_seconds += track.is_new * seconds


@compiled
def park(track: Track) -> None:
    """If a track that was just lost had been at rest, put it back whole where it stood, and keep it there."""
    if track.state == State.LOST and track.rest_seconds > REST_SECONDS:
        track.state = State.PARKED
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
def lifetime(track: Track, stream: StreamRecord, rules: Rules) -> float:
    """Return the same for one track: next to none if it has left, and longer if it was at rest."""
    if track.state == State.LEFT:
        return LEAVING_SECONDS
    # Frames whose times have no known unit may be minutes apart.
    lifetimes = 0.5 if stream.is_untimed else clamp(track.rest_seconds / REST_SECONDS, 1.0, MAX_LIFETIMES)
    return lifetimes * usual_lifetime(stream, rules)
