"""The linear assignment: of the pairs still open, make those whose match scores sum highest.

Nearly every pair has no serious rival, and is made on sight. `lap` solves what is left.
"""

import lap
import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import NONE, PAIR, Detection, Pair, Track

#: The solver's time is cubic, so it gets this many tracks, and detections, at a time. Real crowds stay far below it.
MAX_RIVALS = 200


@compiled
def is_open(pair: Pair, tracks: Rows[Track], detections: Rows[Detection]) -> bool:
    """Return whether neither side of a pair is matched yet."""
    return tracks[pair.track].detection == NONE and detections[pair.detection].track == NONE


@compiled
def link(pair: Pair, tracks: Rows[Track], detections: Rows[Detection]) -> None:
    """Match a pair's track with its detection."""
    tracks[pair.track].detection = pair.detection
    detections[pair.detection].track, detections[pair.detection].leap = pair.track, pair.leap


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
    before, pairs = 2 * len(pairs), open_pairs(pairs, tracks, detections, 0.0)
    # A pair that was made may leave others unrivalled. A round that settles little leaves the rest to the solver.
    while 0 < len(pairs) < 0.9 * before:
        rivals = best_rivals(pairs, match_scores_of(pairs), len(tracks), len(detections))
        for index, pair in enumerate(pairs):
            if pair.match_score > rivals[index, 0] + rivals[index, 1]:
                link(pair, tracks, detections)
        before, pairs = len(pairs), open_pairs(pairs, tracks, detections, 0.0)
    return pairs


@compiled
def _lay_out(rivals: Rows[Pair], track_count: int, detection_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a square cost matrix of as many pairs as fit, and the index of the pair in each cell."""
    places, rows, columns = np.full(track_count + detection_count, NONE), 0, 0
    for pair in rivals:
        track, detection = _nodes(pair, track_count)
        if places[track] == NONE and max(rows, columns) < MAX_RIVALS:
            places[track], rows = rows, rows + 1
        if places[detection] == NONE and places[track] != NONE:
            places[detection], columns = columns, columns + 1
    size = max(rows, columns)
    costs, cells = np.zeros((size, size)), np.full((size, size), NONE)
    for index, pair in enumerate(rivals):
        track, detection = _nodes(pair, track_count)
        if places[track] != NONE:
            row, column = places[track], places[detection]
            costs[row, column], cells[row, column], pair.match_score = -pair.match_score, index, 0.0
    return costs, cells


@compiled
def _link_solution(
    columns: np.ndarray, cells: np.ndarray, rivals: Rows[Pair], tracks: Rows[Track], detections: Rows[Detection]
) -> Rows[Pair]:
    """Make the pairs that the solver chose, and return those that it has yet to see. An empty cell is no match."""
    for row, column in enumerate(columns):
        if cells[row, column] != NONE:
            link(rivals[cells[row, column]], tracks, detections)
    return open_pairs(rivals, tracks, detections, 0.0)


def solve(rivals: Rows[Pair], tracks: Rows[Track], detections: Rows[Detection]) -> None:
    """Finish the assignment, on the pairs that `link_unrivalled` left. It uses up their match scores."""
    while len(rivals):
        costs, cells = _lay_out(rivals, len(tracks), len(detections))
        rivals = _link_solution(lap.lapjv(costs, return_cost=False)[0], cells, rivals, tracks, detections)
