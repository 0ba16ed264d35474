"""Finds the few detections that each track could be: near enough, and of a class that it may take."""

import math

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.matching.appearance import MAX_EVIDENCE
from motserve.tracking.matching.grid import MAX_NEIGHBOURS, build_grid, gather
from motserve.tracking.matching.match_score import PAPER_MIN_OVERLAP, fall_back, recall_score, turn_reach, weigh
from motserve.tracking.settings import Rules
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import PAIR, SAME_OBJECT_OVERLAP, ClassModel, Detection, Pair, StreamRecord, Track
from motserve.tracking.state.rest import lifetime
from motserve_kernels.boxes import Box

MAX_PAIRS_PER_TRACK = 8
REACH_DEVIATIONS = 2.5
#: Pairs down to this match score are kept, for appearance may yet speak for them.
HOPELESS_MATCH_SCORE = -MAX_EVIDENCE
RECALL_SPEED = 0.5  # widths a second that a lost object may stray


@compiled
def _may_flip_class(pair: Pair, track: Track, detection: Detection, rules: Rules) -> bool:
    related = track.group == detection.group or not rules.grouped
    return related and track.misses == 0 and pair.overlap >= SAME_OBJECT_OVERLAP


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
def _reach(track: Track, axis: int, recallable: bool) -> float:
    """Return how far from a track's predicted centre its detection's centre may lie."""
    side = track.position[2 + axis]
    reach = side / 2 + REACH_DEVIATIONS * math.sqrt(track.position_variance[axis])
    if recallable:
        # Out of sight it may have stopped, or turned.
        return reach + track.unseen_seconds * (abs(track.velocity[axis]) + RECALL_SPEED * track.position[2])
    return reach


@compiled
def _turn_region(track: Track, stream: StreamRecord, rules: Rules) -> Box:
    """Return where the centre of a track's detection may lie if the filter is wrong: about where it was last seen."""
    x, y = (track.last_edges[0] + track.last_edges[2]) / 2, (track.last_edges[1] + track.last_edges[3]) / 2
    reach = turn_reach(track, stream, rules)
    if reach == 0:
        return track.position[0], track.position[1], track.position[0], track.position[1]
    if track.hits == 1:  # It may be a sliver of something that is coming into view.
        reach = max(reach, track.position[2] / 2, track.position[3] / 2)
    return x - reach, y - reach, x + reach, y + reach


@compiled
def find_pairs(
    tracks: Rows[Track],
    detections: Rows[Detection],
    models: Rows[ClassModel],
    stream: StreamRecord,
    rules: Rules,
    recalls: bool,
) -> Rows[Pair]:
    """Return the plausible pairs, in the tracks' order."""
    pairs = np.empty(len(tracks) * MAX_PAIRS_PER_TRACK + 1, PAIR)
    if len(detections) == 0:
        return pairs[:0]
    grid, neighbours, end = build_grid(detections), np.empty(MAX_NEIGHBOURS, np.int64), 0
    for row, track in enumerate(tracks):
        if track.unseen_seconds > lifetime(track, stream, rules, recalls):
            continue
        recallable, first = recalls and track.lost > 0 and track.id > 0, end
        x, y, turn = track.position[0], track.position[1], _turn_region(track, stream, rules)
        across, down = _reach(track, 0, recallable), _reach(track, 1, recallable)
        region = min(x - across, turn[0]), min(y - down, turn[1]), max(x + across, turn[2]), max(y + down, turn[3])
        for place in range(gather(grid, region, neighbours)):
            pair, detection = pairs[end], detections[neighbours[place]]
            centre_x, centre_y = detection.position[0], detection.position[1]
            remoteness = max(abs(centre_x - x) / across, abs(centre_y - y) / down)
            turned = detection.calibrated_score >= 0 and turn[0] < centre_x < turn[2] and turn[1] < centre_y < turn[3]
            if (remoteness > 1 and not turned) or (detection.calibrated_score < 0 and not rules.low_scores):
                continue
            pair.track, pair.detection = row, neighbours[place]
            weigh(pair, track, detection, models[track.model], rules)
            if track.overlooked and not track.lost and pair.overlap < PAPER_MIN_OVERLAP:
                continue
            if remoteness > 1:
                pair.match_score = HOPELESS_MATCH_SCORE
            elif recallable:
                pair.match_score = max(pair.match_score, recall_score(track, detection, remoteness))
            if pair.match_score <= 0 and rules.motion_likelihood:
                fall_back(pair, track, detection, stream, rules)
            alike = track.class_id == detection.class_id
            if pair.match_score > HOPELESS_MATCH_SCORE and (alike or _may_flip_class(pair, track, detection, rules)):
                end = _keep_best(pairs, first, end)
    return _drop_needless_flips(pairs[:end], tracks, detections)
