"""Finds the few detections that each track could be: near enough, and of a class that it may take."""

import math

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.matching.grid import Grid, build_grid, cell_along
from motserve.tracking.matching.match_score import PAPER_MIN_OVERLAP, recall_score, weigh
from motserve.tracking.settings import Rules, max_unseen_seconds
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import PAIR, Detection, Pair, Stream, Track

MAX_PAIRS_PER_TRACK = 8
MAX_WEIGHED_PER_TRACK = 300  # or thousands of boxes piled on one spot would cost quadratic time
REACH_DEVIATIONS = 2.5
#: Pairs down to this match score are kept, for appearance may yet speak for them.
HOPELESS_MATCH_SCORE = -6.0
RECALL_SPEED = 0.5  # widths a second that a lost object may stray
CLASS_FLIP_OVERLAP = 0.6


@compiled
def _may_flip_class(pair: Pair, track: Track, detection: Detection, rules: Rules) -> bool:
    related = track.group == detection.group or not rules.grouped
    return related and track.misses == 0 and pair.overlap >= CLASS_FLIP_OVERLAP


@compiled
def _keep_best(pairs: Rows[Pair], first: int, newest: int) -> int:
    """Return the new end of one track's pairs, after the newest has joined them or replaced the worst."""
    if newest - first < MAX_PAIRS_PER_TRACK:
        return newest + 1
    worst = newest
    for index in range(first, newest):
        if pairs[index].match_score < pairs[worst].match_score:
            worst = index
    pairs[worst] = pairs[newest]
    return newest


@compiled
def _drop_needless_flips(pairs: Rows[Pair], tracks: Rows[Track], detections: Rows[Detection]) -> Rows[Pair]:
    """Drop each pair of unlike classes whose track or detection overlaps a candidate of its own class."""
    track_served = np.zeros(len(tracks), np.bool_)
    detection_served = np.zeros(len(detections), np.bool_)
    for pair in pairs:
        if tracks[pair.track].class_id == detections[pair.detection].class_id and pair.overlap >= PAPER_MIN_OVERLAP:
            track_served[pair.track] = detection_served[pair.detection] = True
    count = 0
    for pair in pairs:
        alike = tracks[pair.track].class_id == detections[pair.detection].class_id
        if alike or not (track_served[pair.track] or detection_served[pair.detection]):
            pairs[count] = pair
            count += 1
    return pairs[:count]


@compiled
def _reach(track: Track, axis: int, recalls: bool) -> float:
    """Return how far from a track's predicted centre its detection's centre may lie."""
    side = track.position[2 + axis]
    reach = side / 2 + REACH_DEVIATIONS * math.sqrt(track.position_variance[axis])
    if recalls and track.lost:
        # Out of sight it may have stopped, or turned.
        return reach + track.unseen_seconds * (abs(track.velocity[axis]) + RECALL_SPEED * track.position[2])
    return reach


@compiled
def _list_pairs(
    pairs: Rows[Pair],
    first: int,
    row: int,
    track: Track,
    detections: Rows[Detection],
    grid: Grid,
    stream: Stream,
    rules: Rules,
    recalls: bool,
) -> int:
    """Write one track's pairs from `first` on, and return where they end."""
    x, y, across, down = track.position[0], track.position[1], _reach(track, 0, recalls), _reach(track, 1, recalls)
    first_column = cell_along(x - across - grid.left, grid.cell_size, grid.columns)
    last_column = cell_along(x + across - grid.left, grid.cell_size, grid.columns)
    first_line = cell_along(y - down - grid.top, grid.cell_size, grid.rows)
    end, weighed = first, 0
    for line in range(first_line, cell_along(y + down - grid.top, grid.cell_size, grid.rows) + 1):
        cell = line * grid.columns
        for member in range(grid.starts[cell + first_column], grid.starts[cell + last_column + 1]):
            detection = detections[grid.members[member]]
            remoteness = max(abs(detection.position[0] - x) / across, abs(detection.position[1] - y) / down)
            if remoteness > 1 or (detection.calibrated_score < 0 and not rules.low_scores):
                continue
            if weighed == MAX_WEIGHED_PER_TRACK:
                return end
            weighed += 1
            pair = pairs[end]
            pair.track, pair.detection = row, grid.members[member]
            weigh(pair, track, detection, stream, rules)
            if recalls and track.lost:
                pair.match_score = max(pair.match_score, recall_score(track, detection, remoteness))
            alike = track.class_id == detection.class_id
            if pair.match_score > HOPELESS_MATCH_SCORE and (alike or _may_flip_class(pair, track, detection, rules)):
                end = _keep_best(pairs, first, end)
    return end


@compiled
def find_pairs(
    tracks: Rows[Track], detections: Rows[Detection], stream: Stream, rules: Rules, recalls: bool
) -> Rows[Pair]:
    """Return the plausible pairs, in the tracks' order."""
    pairs = np.empty(len(tracks) * MAX_PAIRS_PER_TRACK + 1, PAIR)
    if len(detections) == 0:
        return pairs[:0]
    grid = build_grid(detections)
    count = 0
    for row, track in enumerate(tracks):
        if track.unseen_seconds <= max_unseen_seconds(rules, recalls):
            count = _list_pairs(pairs, count, row, track, detections, grid, stream, rules, recalls)
    return _drop_needless_flips(pairs[:count], tracks, detections)
