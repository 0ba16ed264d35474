"""The linear assignment: of the pairs still open, make those whose match scores sum highest.

Nearly every pair has no serious rival, and is made on sight. `lap` solves what is left, one connected
component at a time.
"""

import lap
import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import NONE, PAIR, Detection, Pair, Track

#: The solver's time is cubic, so a component is cut at this many tracks and detections. Real crowds stay far below it.
MAX_COMPONENT = 400


@compiled
def is_open(pair: Pair, tracks: Rows[Track], detections: Rows[Detection]) -> bool:
    """Return whether neither side of a pair is matched yet."""
    return tracks[pair.track].detection == NONE and detections[pair.detection].track == NONE


@compiled
def link(pair: Pair, tracks: Rows[Track], detections: Rows[Detection]) -> None:
    """Match a pair's track with its detection."""
    tracks[pair.track].detection = pair.detection
    detections[pair.detection].track = pair.track


@compiled
def _nodes(pair: Pair, track_count: int) -> tuple[np.int64, np.int64]:
    """Return a pair's ends in a graph whose nodes are the tracks and then the detections."""
    return np.int64(pair.track), np.int64(track_count + pair.detection)


@compiled
def best_rivals(pairs: Rows[Pair], values: np.ndarray, track_count: int, detection_count: int) -> np.ndarray:
    """Return for each pair the best value among the other pairs of its track, and of its detection; 0 for none."""
    leaders = np.zeros((track_count + detection_count, 2))
    for index, pair in enumerate(pairs):
        for node in _nodes(pair, track_count):
            leaders[node, 1] = max(leaders[node, 1], min(leaders[node, 0], values[index]))
            leaders[node, 0] = max(leaders[node, 0], values[index])
    rivals = np.empty((len(pairs), 2))
    for index, pair in enumerate(pairs):
        for side, node in enumerate(_nodes(pair, track_count)):
            rivals[index, side] = leaders[node, 1 if values[index] == leaders[node, 0] else 0]
    return rivals


@compiled
def open_pairs(pairs: Rows[Pair], tracks: Rows[Track], detections: Rows[Detection], least_score: float) -> Rows[Pair]:
    """Return a copy of the open pairs whose match score is above `least_score`."""
    kept = np.empty(len(pairs), PAIR)
    count = 0
    for pair in pairs:
        if pair.match_score > least_score and is_open(pair, tracks, detections):
            kept[count] = pair
            count += 1
    return kept[:count]


@compiled
def match_scores_of(pairs: Rows[Pair]) -> np.ndarray:
    """Return the pairs' match scores as a plain array."""
    scores = np.empty(len(pairs))
    for index, pair in enumerate(pairs):
        scores[index] = pair.match_score
    return scores


@compiled
def link_unrivalled(pairs: Rows[Pair], tracks: Rows[Track], detections: Rows[Detection]) -> Rows[Pair]:
    """Make each pair that scores more than the two it could displace, as any best assignment does; return the rest."""
    pairs = open_pairs(pairs, tracks, detections, 0.0)
    if len(pairs) == 0:
        return pairs
    rivals = best_rivals(pairs, match_scores_of(pairs), len(tracks), len(detections))
    for index, pair in enumerate(pairs):
        if pair.match_score > rivals[index, 0] + rivals[index, 1]:
            link(pair, tracks, detections)
    return open_pairs(pairs, tracks, detections, 0.0)


@compiled
def _root(parents: np.ndarray, node: int | np.integer) -> int | np.integer:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@compiled
def _join_components(pairs: Rows[Pair], track_count: int, detection_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Join tracks and detections by union-find. Return which pairs lie within components, and each node's parent."""
    parents = np.arange(track_count + detection_count)
    members = np.ones(len(parents), np.int64)
    tied = np.empty(len(pairs), np.int64)
    count = 0
    for index, pair in enumerate(pairs):
        track_root, detection_root = _root(parents, np.int64(pair.track)), _root(parents, track_count + pair.detection)
        if track_root != detection_root:
            if members[track_root] + members[detection_root] > MAX_COMPONENT:
                continue
            parents[detection_root] = track_root
            members[track_root] += members[detection_root]
        tied[count] = index
        count += 1
    return tied[:count], parents


@compiled
def lay_out_components(
    pairs: Rows[Pair], track_count: int, detection_count: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return, for each connected component, a square cost matrix and the index of the pair in each cell."""
    pairs_in_components, parents = _join_components(pairs, track_count, detection_count)
    places = np.full(len(parents), NONE)
    sizes = np.zeros((track_count, 2), np.int64)
    for index in pairs_in_components:
        pair = pairs[index]
        for side, node in enumerate(_nodes(pair, track_count)):
            if places[node] == NONE:
                root = _root(parents, node)
                places[node] = sizes[root, side]
                sizes[root, side] += 1
    components: list[tuple[np.ndarray, np.ndarray]] = []
    component_of_root = np.empty(track_count, np.int64)
    for first in range(track_count):
        size = max(sizes[first, 0], sizes[first, 1])
        if size > 0:
            component_of_root[first] = len(components)
            components.append((np.zeros((size, size)), np.full((size, size), NONE, np.int32)))
    for index in pairs_in_components:
        pair = pairs[index]
        costs, cells = components[component_of_root[_root(parents, np.int64(pair.track))]]
        row, column = places[pair.track], places[track_count + pair.detection]
        costs[row, column], cells[row, column] = -pair.match_score, index
    return components


@compiled
def link_solution(
    columns: np.ndarray, cells: np.ndarray, pairs: Rows[Pair], tracks: Rows[Track], detections: Rows[Detection]
) -> None:
    """Make the pairs that the solver chose. A cell with no pair costs nothing, and means "stay unmatched"."""
    for row, column in enumerate(columns):
        if cells[row, column] != NONE:
            link(pairs[cells[row, column]], tracks, detections)


def solve(rivals: Rows[Pair], tracks: Rows[Track], detections: Rows[Detection]) -> None:
    """Finish the assignment, on the pairs that `link_unrivalled` left."""
    if len(rivals):
        for costs, cells in lay_out_components(rivals, len(tracks), len(detections)):
            columns, _ = lap.lapjv(costs, return_cost=False)
            link_solution(columns, cells, rivals, tracks, detections)
