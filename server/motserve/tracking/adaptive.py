"""The self-adaptive association of MOTS (Xu et al., arXiv 2005.09167), sections 3.1 and 3.2.

Stage 1 settles the easy pairs by IoU, measured against what is usual for each track. Stage 2 takes the hard rest to
Fine-Match, where the caller has one. Section 3.4, movement-aware deletion, is in `lifecycle`.
"""

import math

import numpy as np

from motserve.tracking.appearance import add_verdicts, embedding_verdicts
from motserve.tracking.assignment import assign, best_rivals, gains_of, link, open_pairs
from motserve.tracking.detections import one_each
from motserve.tracking.frame import ComparePairs, Frame
from motserve.tracking.table import BASE_WINDOW, Record, Records, compiled

MIN_OVERLAP = 0.4
EASY_MATCH = 0.85


@compiled
def base_overlap(track: Record) -> float:
    """Return the mean of a track's last matched IoUs: the one to expect of its next."""
    total = 0.0
    for slot in range(BASE_WINDOW):
        total += track.overlaps[slot]
    return max(total / BASE_WINDOW, MIN_OVERLAP)


@compiled
def link_easy_pairs(pairs: Records, tracks: Records, detections: Records, rules: Record) -> int:
    """Stage 1: make each pair that alone in its row and column matches as well as usual. Return how many."""
    degrees = np.zeros(len(pairs))
    for index, pair in enumerate(pairs):
        if pair.overlap >= MIN_OVERLAP and tracks[pair.track].unseen_seconds <= rules.max_lost_seconds:
            degrees[index] = pair.overlap / base_overlap(tracks[pair.track])
    rival_degrees = best_rivals(pairs, degrees, len(tracks), len(detections))
    rival_gains = best_rivals(pairs, gains_of(pairs), len(tracks), len(detections))
    settled = 0
    for index, pair in enumerate(pairs):
        easy = degrees[index] >= EASY_MATCH > max(rival_degrees[index, 0], rival_degrees[index, 1])
        # Ours: a pair is not easy if the fuller evidence prefers a rival.
        if easy and (rules.paper or pair.gain > max(rival_gains[index, 0], rival_gains[index, 1])):
            link(pair, tracks, detections)
            settled += 1
    return settled


def _fine_match(frame: Frame, hard: Records, compare_pairs: ComparePairs) -> np.ndarray:
    """Return a verdict from -1 to 1 on each hard pair, from one call; NaN where there is none."""
    verdicts = np.full(len(hard), math.nan)
    track_ids = frame.tracks["id"][hard["track"]]
    named = track_ids > 0
    if named.any():
        rows = frame.detections["row"][hard["detection"][named]].astype(np.int64)
        similarities = one_each("compare_pairs' result", compare_pairs(track_ids[named], rows), len(rows))
        verdicts[named] = 2 * similarities.clip(0, 1) - 1
    return verdicts


def associate(frame: Frame) -> int:
    """Link tracks with detections, and return how many pairs stage 1 settled."""
    tracks, detections, rules = frame.tracks, frame.detections, frame.rules
    settled = link_easy_pairs(frame.pairs, tracks, detections, rules)
    hard = frame.pairs
    if frame.compare_pairs is not None or len(frame.embeddings):
        hard = open_pairs(hard, tracks, detections, -math.inf)
        verdicts = embedding_verdicts(hard, detections, frame.looks, frame.embeddings, frame.stream)
        if frame.compare_pairs is not None:
            compared = _fine_match(frame, hard, frame.compare_pairs)
            verdicts = np.where(np.isnan(compared), verdicts, compared)
        add_verdicts(hard, verdicts, tracks, rules)
    assign(hard, tracks, detections)
    return settled
