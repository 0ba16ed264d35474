"""Finds the few detections that each track could be, and weighs each pair by motion, score and class."""

import math

import numpy as np

from motserve.tracking.grid import build_grid, cell_along
from motserve.tracking.kalman import measurement_variance, size_along
from motserve.tracking.table import AXES, PAIR, Record, Records, compiled, corners
from motserve_kernels.boxes import iou

MAX_PAIRS_PER_TRACK = 8
REACH_DEVIATIONS = 3.5
PAPER_MIN_OVERLAP = 0.3
#: The gain is a log-likelihood ratio of "the same object" against "another", with these terms.
MATCH_BIAS = -4.0
TAIL_DEGREES = 4.0  # of Student's t: detectors' errors have heavy tails
MISFIT_WEIGHT = 2.0
SPREAD_WEIGHT = 0.4
OVERLAP_WEIGHT = 5.0
SURENESS_WEIGHT = 1.0
SURENESS_CHANGE_WEIGHT = 1.0
LOST_PENALTY = 0.5
UNCONFIRMED_PENALTY = 1.0
#: A track that was just seen may always take a detection that overlaps it this much, as a last resort.
SURE_OVERLAP = 0.45
LAST_RESORT_GAIN = 0.01
#: Pairs down to this gain are kept, for appearance may yet speak for them.
HOPELESS_GAIN = -6.0
CLASS_FLIP_OVERLAP = 0.6


@compiled
def _weigh(pair: Record, track: Record, detection: Record, jitter: np.ndarray, rules: Record) -> None:
    """Fill in a pair's overlap, distance and gain."""
    pair.overlap = iou(corners(track), corners(detection))
    pair.distance = 0.0
    misfit = spread = 1.0
    for axis in range(AXES):
        variance = track.position_variance[axis] + jitter[axis] * detection.doubt
        squared = (detection.position[axis] - track.position[axis]) ** 2 / variance
        pair.distance += squared
        misfit *= 1.0 + squared / TAIL_DEGREES
        spread *= variance / size_along(track, axis) ** 2
    if not rules.motion_likelihood:
        pair.gain = pair.overlap - PAPER_MIN_OVERLAP
        return
    pair.gain = (
        MATCH_BIAS
        - MISFIT_WEIGHT * math.log(misfit)
        - SPREAD_WEIGHT * math.log(spread)
        + OVERLAP_WEIGHT * pair.overlap
        + SURENESS_WEIGHT * detection.sureness
        - SURENESS_CHANGE_WEIGHT * abs(detection.sureness - track.sureness)
        - LOST_PENALTY * track.lost
        - UNCONFIRMED_PENALTY * (track.id == 0)
    )
    if pair.overlap >= SURE_OVERLAP and not track.lost:
        pair.gain = max(pair.gain, LAST_RESORT_GAIN * pair.overlap)


@compiled
def _may_flip_class(pair: Record, track: Record, detection: Record, rules: Record) -> bool:
    related = track.group == detection.group or not rules.grouped
    return related and track.misses == 0 and pair.overlap >= CLASS_FLIP_OVERLAP


@compiled
def _keep_best(pairs: Records, first: int, newest: int) -> int:
    """Return the new end of one track's pairs, after the newest has joined them or replaced the worst."""
    if newest - first < MAX_PAIRS_PER_TRACK:
        return newest + 1
    worst = newest
    for index in range(first, newest):
        if pairs[index].gain < pairs[worst].gain:
            worst = index
    pairs[worst] = pairs[newest]
    return newest


@compiled
def _drop_needless_flips(pairs: Records, tracks: Records, detections: Records) -> Records:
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
def find_pairs(tracks: Records, detections: Records, stream: Record, rules: Record, max_unseen: float) -> Records:
    """Return the plausible pairs, in the tracks' order, among tracks unseen for at most `max_unseen` seconds."""
    pairs = np.empty(len(tracks) * MAX_PAIRS_PER_TRACK + 1, PAIR)
    if len(detections) == 0:
        return pairs[:0]
    grid = build_grid(detections)
    jitter = np.empty(AXES)
    count = 0
    for index, track in enumerate(tracks):
        if track.unseen_seconds > max_unseen:
            continue
        for axis in range(AXES):
            jitter[axis] = measurement_variance(track, stream, axis)
        x, y = track.position[0], track.position[1]
        across = track.position[2] / 2 + REACH_DEVIATIONS * math.sqrt(track.position_variance[0])
        down = track.position[3] / 2 + REACH_DEVIATIONS * math.sqrt(track.position_variance[1])
        first_column = cell_along(x - across - grid.left, grid.cell_size, grid.columns)
        last_column = cell_along(x + across - grid.left, grid.cell_size, grid.columns)
        first_row = cell_along(y - down - grid.top, grid.cell_size, grid.rows)
        first = count
        for row in range(first_row, cell_along(y + down - grid.top, grid.cell_size, grid.rows) + 1):
            cell = row * grid.columns
            for member in range(grid.starts[cell + first_column], grid.starts[cell + last_column + 1]):
                detection = detections[grid.members[member]]
                if abs(detection.position[0] - x) > across or abs(detection.position[1] - y) > down:
                    continue
                if detection.sureness < 0 and not rules.low_scores:
                    continue
                pair = pairs[count]
                pair.track, pair.detection = index, grid.members[member]
                _weigh(pair, track, detection, jitter, rules)
                alike = track.class_id == detection.class_id
                if pair.gain > HOPELESS_GAIN and (alike or _may_flip_class(pair, track, detection, rules)):
                    count = _keep_best(pairs, first, count)
    return _drop_needless_flips(pairs[:count], tracks, detections)
