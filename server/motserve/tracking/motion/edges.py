"""Tells which edges of a detection are the object's own, and which are where a border or an occluder cuts it off.

A track keeps its object's whole box, and is measured by the free edges alone. A "side" is -1 for the left or top
edge, 1 for the right or bottom edge and 0 for neither; `axis` is 0 or 1 throughout.

An edge is *held* if it lies on the frame's border, or stays in place while the object moves on, as at a wall or a sign.
An edge that suddenly lies far inside the predicted box is cut too, but since the object may really have shrunk, the
track gives way to it by degrees.
"""

import math

from motserve.tracking.compiler import compiled
from motserve.tracking.motion.kalman import size_along
from motserve.tracking.settings import Rules
from motserve.tracking.state.records import MIN_SIDE, ClassModel, Detection, StreamRecord, Track, corners
from motserve_kernels.boxes import Box

#: An edge that has moved by less than this many sizes is in the same place.
EDGE_TOLERANCE = 0.06
#: It is held once the track has moved this many sizes without it, within about a second.
HELD_TRAVEL = 0.14


@compiled
def edge(record: Track | Detection, axis: int, side: int) -> float:
    """Return where one edge of a box lies."""
    return record.position[axis] + side * record.position[2 + axis] / 2


@compiled
def _slot(axis: int, side: int) -> int:
    return axis + side + 1


@compiled
def mark_borders(detection: Detection, stream: StreamRecord) -> None:
    """Note which edges lie on the frame's border. A box that spans the frame has no free edge, and is taken whole."""
    box = corners(detection)
    for axis in range(2):
        tolerance = EDGE_TOLERANCE / 2 * detection.position[2 + axis]
        far = stream.frame_size[axis] > 0 and abs(box[axis + 2] - stream.frame_size[axis]) <= tolerance
        detection.border[axis] = int(far) - int(abs(box[axis]) <= tolerance)


@compiled
def flexibility(model: ClassModel, rules: Rules) -> float:
    """Return how many times more evidence a cut needs in this class than in a rigid one. Dancers need much."""
    return 1 + rules.flexibility * max(math.sqrt(model.process_noise[2] * model.process_noise[3]) - 1, 0.0)


@compiled
def held_side(track: Track, detection: Detection, model: ClassModel, rules: Rules, axis: int) -> int:
    """Return the side on which a detection's edge is held, if it is this track's."""
    if not rules.cut_edges:
        return 0
    size, was_held = size_along(track, axis), track.cut[axis] if track.held[axis] else 0
    tolerance, border = EDGE_TOLERANCE * size, int(detection.border[axis])
    if border != 0:
        reaches = border * (edge(track, axis, border) - edge(detection, axis, border)) > -tolerance
        return border if reaches or border == was_held else 0
    box = corners(detection)
    low = abs(box[axis] - track.last_edges[axis])
    high = abs(box[axis + 2] - track.last_edges[axis + 2])
    if was_held != 0 and (low if was_held < 0 else high) <= 2 * tolerance:
        return int(was_held)
    side = int(high <= tolerance) - int(low <= tolerance)
    if side == 0 or track.lost:
        return 0
    if track.hits == 1:  # Its velocity is unknown, but an object that comes into view grows from the held edge.
        return side if detection.position[2 + axis] - track.position[2 + axis] > HELD_TRAVEL * size else 0
    slot = _slot(axis, side)
    travel = track.travel_since[slot] + track.velocity[axis] * track.unseen_seconds
    return side if abs(travel) > HELD_TRAVEL * size * flexibility(model, rules) else 0


@compiled
def has_grown(track: Track, detection: Detection, axis: int) -> bool:
    """Return whether a detection is larger than predicted along an axis."""
    return detection.position[2 + axis] > (1 + EDGE_TOLERANCE) * track.position[2 + axis]


@compiled
def shrunk_side(track: Track, detection: Detection, axis: int, least: float) -> int:
    """Return the side on which a detection lacks more than `least` pixels of its track, or was held until now."""
    lacking = track.position[2 + axis] - detection.position[2 + axis]
    offset = track.position[axis] - detection.position[axis]
    if abs(offset) < abs(lacking) / 4:  # Both edges have moved.
        return 0
    side = 1 if offset * lacking > 0 else -1
    released = track.held[axis] and track.cut[axis] == side
    return side if (lacking > least and abs(offset) < lacking) or released else 0


@compiled
def move_edge(track: Track, detection: Detection, axis: int, side: int, inward_share: float) -> None:
    """Move a cut edge out to the detection's, or a share of the way in. That says nothing about the velocity."""
    growth = detection.position[2 + axis] - track.position[2 + axis]
    growth *= 1.0 if growth > 0 else inward_share
    track.position[axis] += side * growth / 2
    track.position[2 + axis] = max(track.position[2 + axis] + growth, MIN_SIDE)


@compiled
def note_edges(track: Track, detection: Detection, axis: int, held: int) -> None:
    """Remember where each edge was seen, and how far the track has moved since that last changed."""
    for side in (-1, 1):
        slot, place = _slot(axis, side), edge(detection, axis, side)
        moved = abs(place - track.last_edges[slot]) > EDGE_TOLERANCE * size_along(track, axis)
        if track.hits == 0 or (moved and (side != held or side == detection.border[axis])):
            track.last_edges[slot], track.travel_since[slot] = place, 0.0
        else:
            travel = track.travel_since[slot] + track.velocity[axis] * track.unseen_seconds
            track.travel_since[slot] = travel / (1 + track.unseen_seconds)


@compiled
def _visible_span(track: Track, seen: Box, axis: int, detected: bool) -> tuple[float, float]:
    low, high = corners(track)[axis], corners(track)[axis + 2]
    if track.held[axis] and track.cut[axis] < 0 and seen[axis] < high and (detected or seen[axis] > low):
        return seen[axis], high
    if track.held[axis] and track.cut[axis] > 0 and seen[axis + 2] > low and (detected or seen[axis + 2] < high):
        return low, seen[axis + 2]
    return low, high


@compiled
def last_seen(track: Track) -> Box:
    """Return the box in which a track was last detected, to within `EDGE_TOLERANCE`."""
    return track.last_edges[0], track.last_edges[1], track.last_edges[2], track.last_edges[3]


@compiled
def visible_box(track: Track, seen: Box, detected: bool) -> Box:
    """Return a track's box with each held edge where it was seen: in this frame if `detected`, or else before."""
    left, right = _visible_span(track, seen, 0, detected)
    top, bottom = _visible_span(track, seen, 1, detected)
    return left, top, right, bottom
