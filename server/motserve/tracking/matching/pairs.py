"""Finds the few detections that each track could be: near enough, and of a class that it may take."""

import math

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.matching.appearance import MAX_EVIDENCE
from motserve.tracking.matching.match_score import FALLBACK_SCORE, PAPER_MIN_OVERLAP, fall_back, turn_reach, weigh
from motserve.tracking.matching.neighbours import centred_in, index_centres
from motserve.tracking.settings import Rules
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import (
    PAIR,
    SAME_OBJECT_OVERLAP,
    ClassModel,
    Detection,
    Pair,
    State,
    StreamRecord,
    Track,
    as_box,
    centre_of,
    is_lost,
)
from motserve.tracking.state.rest import lifetime

MAX_PAIRS_PER_TRACK = 8
REACH_DEVIATIONS = 2.5


@compiled
def _may_take_class(pair: Pair, track: Track, detection: Detection, rules: Rules) -> bool:
    may_flip = (track.group == detection.group or not rules.grouped) and track.misses == 0
    return track.class_id == detection.class_id or (may_flip and pair.overlap >= SAME_OBJECT_OVERLAP)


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
            track_served[pair.track] = True
            detection_served[pair.detection] |= tracks[pair.track].state != State.FAINT
    count = 0
    for pair in pairs:
        alike = tracks[pair.track].class_id == detections[pair.detection].class_id
        if alike or not (track_served[pair.track] or detection_served[pair.detection]):
            pairs[count] = pair
            count += 1
    return pairs[:count]


@compiled
def find_pairs(
    tracks: Rows[Track], detections: Rows[Detection], models: Rows[ClassModel], stream: StreamRecord, rules: Rules
) -> Rows[Pair]:
    """Return the plausible pairs in the tracks' order, with those that appearance could yet make so."""
    pairs = np.empty(len(tracks) * MAX_PAIRS_PER_TRACK + 1, PAIR)
    index, end = index_centres(detections), 0
    for row, track in enumerate(tracks):
        if track.state == State.REMOVED or track.unseen_seconds > lifetime(track, stream, rules):
            continue
        # Its detection's centre lies about the predicted one, or about where it was last seen if the filter is wrong.
        x, y, first, turn = track.position[0], track.position[1], end, turn_reach(track, stream, rules)
        across = track.position[2] / 2 + REACH_DEVIATIONS * math.sqrt(track.position_variance[0])
        down = track.position[3] / 2 + REACH_DEVIATIONS * math.sqrt(track.position_variance[1])
        last_x, last_y = centre_of(as_box(track.last_edges))
        left, right = min(x - across, last_x - turn), max(x + across, last_x + turn)
        region = left, min(y - down, last_y - turn), right, max(y + down, last_y + turn)
        for neighbour in centred_in(index, region):
            pair, detection = pairs[end], detections[neighbour]
            centre_x, centre_y, is_high = detection.position[0], detection.position[1], detection.calibrated_score >= 0
            is_in_reach = abs(centre_x - x) <= across and abs(centre_y - y) <= down
            nearness = 1 - math.sqrt((centre_x - last_x) ** 2 + (centre_y - last_y) ** 2) / turn
            if not ((is_in_reach or (is_high and nearness > 0)) and (is_high or rules.low_scores)):
                continue
            pair.track, pair.detection = row, neighbour
            weigh(pair, track, detection, models[track.model], rules)
            if track.overlooked and not is_lost(track) and pair.overlap < PAPER_MIN_OVERLAP:
                continue
            if not is_in_reach:
                pair.match_score = -MAX_EVIDENCE
            if pair.match_score <= 0 and rules.motion_likelihood:
                fall_back(pair, track, detection, nearness, rules)
            if track.state == State.FAINT and pair.match_score > 0:  # It takes only what no other track wants.
                pair.match_score *= FALLBACK_SCORE**4
            if pair.match_score > -MAX_EVIDENCE and _may_take_class(pair, track, detection, rules):
                end = _keep_best(pairs, first, end)
    return _drop_needless_flips(pairs[:end], tracks, detections)
