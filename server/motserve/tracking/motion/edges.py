"""Tells which edges of a detection are the object's own, and which are where a border or an occluder cuts it off.

An edge is cut if it lies on the frame's border, or stays in place while the object moves on, as at a wall or a sign.
A track keeps its object's whole box, and is measured by the free edges alone. A "side" is -1 for the left or top
edge, 1 for the right or bottom edge and 0 for neither; `axis` is 0 or 1 throughout.
"""

import math

from motserve.tracking.compiler import compiled
from motserve.tracking.motion.kalman import size_along
from motserve.tracking.settings import Rules
from motserve.tracking.state.records import ClassModel, Detection, StreamRecord, Track, corners, is_lost
from motserve_kernels.boxes import Box

#: An edge that has moved by less than this many sizes is in the same place.
EDGE_TOLERANCE = 0.06
#: It is cut once the track has moved this many sizes without it, within about a second.
CUT_TRAVEL = 0.14


@compiled
def edge(record: Track | Detection, axis: int, side: int) -> float:
    """Return where one edge of a box lies."""
    return record.position[axis] + side * record.position[2 + axis] / 2


@compiled
def mark_borders(detection: Detection, stream: StreamRecord) -> None:
    """Note which edges lie on the frame's border. A box that spans the frame has no free edge, and is taken whole."""
    box = corners(detection)
    for axis in range(2):
        tolerance = EDGE_TOLERANCE / 2 * detection.position[2 + axis]
        far = stream.frame_size[axis] > 0 and abs(box[axis + 2] - stream.frame_size[axis]) <= tolerance
        detection.border[axis] = int(far) - int(abs(box[axis]) <= tolerance)


@compiled
def cut_side(track: Track, detection: Detection, model: ClassModel, rules: Rules, axis: int) -> int:
    """Return the side on which a detection is cut, if it is this track's."""
    if not rules.cut_edges or detection.border[axis] != 0:
        return rules.cut_edges * int(detection.border[axis])
    size, box = size_along(track, axis), corners(detection)
    low, high = abs(box[axis] - track.last_edges[axis]), abs(box[axis + 2] - track.last_edges[axis + 2])
    if track.cut[axis] != 0 and (low if track.cut[axis] < 0 else high) <= EDGE_TOLERANCE * size:
        return int(track.cut[axis])
    side = int(high <= EDGE_TOLERANCE * size) - int(low <= EDGE_TOLERANCE * size)
    if side == 0 or is_lost(track):
        return 0
    if track.hits == 1:  # Its velocity is unknown, but an object that comes into view grows from the cut edge.
        return side if detection.position[2 + axis] - track.position[2 + axis] > CUT_TRAVEL * size else 0
    if detection.position[2 + axis] > (1 - EDGE_TOLERANCE) * track.position[2 + axis]:
        return 0  # Nothing of it is missing.
    travel = track.travel_since[axis + side + 1] + track.velocity[axis] * track.unseen_seconds
    # The more a class's boxes change shape, as dancers' do, the more evidence a cut needs.
    flexibility = 1 + rules.flexibility * max(math.sqrt(model.process_noise[2] * model.process_noise[3]) - 1, 0.0)
    return side if abs(travel) > CUT_TRAVEL * size * flexibility else 0


@compiled
def note_edges(track: Track, detection: Detection, axis: int, cut: int) -> None:
    """Remember where each edge was seen, and how far the track has moved since that last changed."""
    for side in (-1, 1):
        slot, place = axis + side + 1, edge(detection, axis, side)
        moved = abs(place - track.last_edges[slot]) > EDGE_TOLERANCE * size_along(track, axis)
        if moved and (side != cut or side == detection.border[axis]):
            track.last_edges[slot], track.travel_since[slot] = place, 0.0
        else:
            travel = track.travel_since[slot] + track.velocity[axis] * track.unseen_seconds
            track.travel_since[slot] = travel / (1 + track.unseen_seconds)


@compiled
def _visible_span(track: Track, seen: Box, axis: int, detected: bool) -> tuple[float, float]:
    low, high = edge(track, axis, -1), edge(track, axis, 1)
    if track.cut[axis] < 0 and seen[axis] < high and (detected or seen[axis] > low):
        return seen[axis], high
    if track.cut[axis] > 0 and seen[axis + 2] > low and (detected or seen[axis + 2] < high):
        return low, seen[axis + 2]
    return low, high


@compiled
def visible_box(track: Track, seen: Box, detected: bool) -> Box:
    """Return a track's box with each cut edge where it was seen: in this frame if `detected`, or else before."""
    left, right = _visible_span(track, seen, 0, detected)
    top, bottom = _visible_span(track, seen, 1, detected)
    return left, top, right, bottom
