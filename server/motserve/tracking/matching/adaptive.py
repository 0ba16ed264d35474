"""The self-adaptive association of MOTS (Xu et al., arXiv 2005.09167), sections 3.1 and 3.2.

Stage 1 settles the easy pairs by IoU, measured against what is usual for each track. Stage 2 takes the hard rest to
Fine-Match, where the caller has one. Section 3.4, movement-aware deletion, is in `state/lifecycle.py`.

By default an easy pair must also lead on our own match score, so from boxes alone stage 1 changes no match. It only
spares Fine-Match the pairs that it settles.
"""

import math

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.matching.appearance import (
    CLEAR_SIMILARITY,
    MAX_EVIDENCE,
    MIN_CROP_PIXELS,
    compare,
    weigh_embeddings,
)
from motserve.tracking.matching.assignment import best_rivals, link, link_unrivalled, match_scores_of, open_pairs, solve
from motserve.tracking.matching.context import Context
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import BASE_WINDOW, Detection, Pair, State, Track, is_lost

MIN_OVERLAP = 0.4
EASY_MATCH = 0.85


@compiled
def link_easy_pairs(
    pairs: Rows[Pair], tracks: Rows[Track], detections: Rows[Detection], paper: bool, compares: bool
) -> int:
    """Stage 1: make each pair that alone in its row and column matches as well as usual. Return how many."""
    degrees = np.zeros(len(pairs))
    for index, pair in enumerate(pairs):
        track = tracks[pair.track]
        # A new track has no base IoU until its confirming match seeds it.
        if pair.overlap >= MIN_OVERLAP and track.id > 0 and track.state != State.PARKED:
            base = 0.0  # The mean of its last matched IoUs is the one to expect of its next.
            for slot in range(BASE_WINDOW):
                base += track.overlaps[slot] / BASE_WINDOW
            degrees[index] = pair.overlap / max(base, MIN_OVERLAP)
    rival_degrees = best_rivals(pairs, degrees, len(tracks), len(detections))
    rival_scores = best_rivals(pairs, match_scores_of(pairs), len(tracks), len(detections))
    settled = 0
    for index, pair in enumerate(pairs):
        easy = degrees[index] >= EASY_MATCH > max(rival_degrees[index, 0], rival_degrees[index, 1])
        # Ours: a pair is not easy if the fuller evidence leaves room for its rivals,
        # or if it returns from out of sight and Fine-Match can have a look.
        clear = pair.match_score > rival_scores[index, 0] + rival_scores[index, 1]
        if easy and (paper or (clear and not (compares and is_lost(tracks[pair.track])))):
            link(pair, tracks, detections)
            settled += 1
    return settled


@compiled
def doubtful_pairs(hard: Rows[Pair], tracks: Rows[Track], detections: Rows[Detection]) -> np.ndarray:
    """Return which hard pairs are worth a network's time: a confirmed track and a confident detection, in doubt."""
    worthy = np.zeros(len(hard), np.bool_)
    heights = np.zeros(len(hard))  # Scores counted from the hopeless, since `best_rivals` takes 0 for "none".
    for index, pair in enumerate(hard):
        track, detection = tracks[pair.track], detections[pair.detection]
        pixels = min(max(track.position[2], track.position[3]), max(detection.position[2], detection.position[3]))
        worthy[index] = track.id > 0 and detection.calibrated_score >= 0 and pixels >= MIN_CROP_PIXELS
        heights[index] = worthy[index] * (pair.match_score + MAX_EVIDENCE)
    rivals = best_rivals(hard, heights, len(tracks), len(detections))
    decided_tracks, decided_detections = np.zeros(len(tracks), np.bool_), np.zeros(len(detections), np.bool_)
    for index, pair in enumerate(hard):
        lead = pair.match_score + MAX_EVIDENCE - max(rivals[index, 0], rivals[index, 1])
        if pair.match_score > 0 and lead > MAX_EVIDENCE / 2 and not is_lost(tracks[pair.track]):
            decided_tracks[pair.track] = decided_detections[pair.detection] = True
    for index, pair in enumerate(hard):
        if decided_tracks[pair.track] or decided_detections[pair.detection] or abs(pair.similarity) >= CLEAR_SIMILARITY:
            worthy[index] = False
    return worthy


def associate(context: Context) -> int:
    """Link tracks with detections, and return how many pairs stage 1 settled."""
    pairs, tracks, detections, rules = context.pairs, context.tracks, context.detections, context.rules
    if context.appearances[1].size:
        weigh_embeddings(pairs, tracks, detections, *context.appearances, context.stream, rules)
    settled = link_easy_pairs(pairs, tracks, detections, bool(rules["paper"]), context.compare_pairs is not None)
    if context.compare_pairs is not None:  # Stage 2.
        pairs = open_pairs(pairs, tracks, detections, -math.inf)
        if len(chosen := doubtful_pairs(pairs, tracks, detections).nonzero()[0]):
            compare(pairs, chosen, context, context.compare_pairs)
    solve(link_unrivalled(pairs, tracks, detections), tracks, detections)
    return settled
