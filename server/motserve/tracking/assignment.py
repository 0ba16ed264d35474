"""The linear assignment: of the pairs still open, make those whose gains sum highest.

Nearly every pair has no serious rival, and is made on sight. `lap` solves what is left, one knot of rivals at a time.
"""

import lap
import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.table import NONE, Record, Records

#: The solver's time is cubic, so a knot is cut at this many tracks and detections. Real crowds stay far below it.
MAX_KNOT = 400


@compiled
def is_open(pair: Record, tracks: Records, detections: Records) -> bool:
    """Return whether neither side of a pair is matched yet."""
    return tracks[pair.track].detection == NONE and detections[pair.detection].track == NONE


@compiled
def link(pair: Record, tracks: Records, detections: Records) -> None:
    """Match a pair's track with its detection."""
    tracks[pair.track].detection = pair.detection
    detections[pair.detection].track = pair.track


@compiled
def best_rivals(pairs: Records, values: np.ndarray, track_count: int, detection_count: int) -> np.ndarray:
    """Return for each pair the best value among the other pairs of its track, and of its detection; 0 for none."""
    leaders = np.zeros((track_count + detection_count, 2))
    for index, pair in enumerate(pairs):
        for node in (np.int64(pair.track), track_count + pair.detection):
            leaders[node, 1] = max(leaders[node, 1], min(leaders[node, 0], values[index]))
            leaders[node, 0] = max(leaders[node, 0], values[index])
    rivals = np.empty((len(pairs), 2))
    for index, pair in enumerate(pairs):
        for side, node in enumerate((np.int64(pair.track), track_count + pair.detection)):
            rivals[index, side] = leaders[node, 1 if values[index] == leaders[node, 0] else 0]
    return rivals


@compiled
def open_pairs(pairs: Records, tracks: Records, detections: Records, least_gain: float) -> Records:
    """Return a copy of the open pairs whose gain is above `least_gain`."""
    kept = np.empty_like(pairs)
    count = 0
    for pair in pairs:
        if pair.gain > least_gain and is_open(pair, tracks, detections):
            kept[count] = pair
            count += 1
    return kept[:count]


@compiled
def gains_of(pairs: Records) -> np.ndarray:
    """Return the pairs' gains as a plain array."""
    gains = np.empty(len(pairs))
    for index, pair in enumerate(pairs):
        gains[index] = pair.gain
    return gains


@compiled
def link_unrivalled(pairs: Records, tracks: Records, detections: Records) -> Records:
    """Make each pair that gains more than the two it could displace, as any best assignment does; return the rest."""
    pairs = open_pairs(pairs, tracks, detections, 0.0)
    if len(pairs) == 0:
        return pairs
    rivals = best_rivals(pairs, gains_of(pairs), len(tracks), len(detections))
    for index, pair in enumerate(pairs):
        if pair.gain > rivals[index, 0] + rivals[index, 1]:
            link(pair, tracks, detections)
    return open_pairs(pairs, tracks, detections, 0.0)


@compiled
def _root(parents: np.ndarray, node: int | np.integer) -> int | np.integer:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@compiled
def _tie_knots(pairs: Records, track_count: int, detection_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Join tracks and detections by union-find. Return which pairs lie within knots, and each node's parent."""
    parents = np.arange(track_count + detection_count)
    members = np.ones(len(parents), np.int64)
    tied = np.empty(len(pairs), np.int64)
    count = 0
    for index, pair in enumerate(pairs):
        track_root, detection_root = _root(parents, np.int64(pair.track)), _root(parents, track_count + pair.detection)
        if track_root != detection_root:
            if members[track_root] + members[detection_root] > MAX_KNOT:
                continue
            parents[detection_root] = track_root
            members[track_root] += members[detection_root]
        tied[count] = index
        count += 1
    return tied[:count], parents


@compiled
def lay_out_knots(pairs: Records, track_count: int, detection_count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return, for each connected knot of pairs, a square cost matrix and the index of the pair in each cell."""
    pairs_in_knots, parents = _tie_knots(pairs, track_count, detection_count)
    places = np.full(len(parents), NONE)
    sizes = np.zeros((track_count, 2), np.int64)
    for index in pairs_in_knots:
        pair: Record = pairs[index]
        for side, node in enumerate((np.int64(pair.track), track_count + pair.detection)):
            if places[node] == NONE:
                root = _root(parents, node)
                places[node] = sizes[root, side]
                sizes[root, side] += 1
    knots: list[tuple[np.ndarray, np.ndarray]] = []
    knot_of_root = np.empty(track_count, np.int64)
    for first in range(track_count):
        size = max(sizes[first, 0], sizes[first, 1])
        if size > 0:
            knot_of_root[first] = len(knots)
            knots.append((np.zeros((size, size)), np.full((size, size), NONE, np.int32)))
    for index in pairs_in_knots:
        pair = pairs[index]
        costs, cells = knots[knot_of_root[_root(parents, np.int64(pair.track))]]
        row, column = places[pair.track], places[track_count + pair.detection]
        costs[row, column], cells[row, column] = -pair.gain, index
    return knots


@compiled
def link_solution(columns: np.ndarray, cells: np.ndarray, pairs: Records, tracks: Records, detections: Records) -> None:
    """Make the pairs that the solver chose. A cell with no pair costs nothing, and means "stay unmatched"."""
    for row, column in enumerate(columns):
        if cells[row, column] != NONE:
            link(pairs[cells[row, column]], tracks, detections)


def solve(rivals: Records, tracks: Records, detections: Records) -> None:
    """Finish the assignment, on the pairs that `link_unrivalled` left."""
    if len(rivals):
        for costs, cells in lay_out_knots(rivals, len(tracks), len(detections)):
            columns, _ = lap.lapjv(costs, return_cost=False)
            link_solution(columns, cells, rivals, tracks, detections)
