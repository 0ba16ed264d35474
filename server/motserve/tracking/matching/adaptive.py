"""The self-adaptive association of MOTS (Xu et al., arXiv 2005.09167), sections 3.1 and 3.2.

Stage 1 settles the easy pairs by IoU, measured against what is usual for each track. Stage 2 takes the hard rest to
Fine-Match, where the caller has one. Section 3.4, movement-aware deletion, is in `state/lifecycle.py`.

By default an easy pair must also lead on our own match score, so from boxes alone stage 1 changes no match. It only
spares Fine-Match the pairs that it settles.
"""

import math

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.detections import one_each
from motserve.tracking.matching.appearance import (
    CLEAR_SIMILARITY,
    MAX_EVIDENCE,
    can_be_judged,
    settle_recalls,
    weigh_embeddings,
    weigh_similarities,
)
from motserve.tracking.matching.assignment import best_rivals, link, link_unrivalled, match_scores_of, open_pairs, solve
from motserve.tracking.matching.context import ComparePairs, Context
from motserve.tracking.matching.pairs import HOPELESS_MATCH_SCORE
from motserve.tracking.settings import Rules
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import BASE_WINDOW, Detection, Pair, Track

MIN_OVERLAP = 0.4
EASY_MATCH = 0.85
#: Fine-Match is not asked about a pair that leads its rivals by this match score, or whose embeddings are clear.
DECISIVE_LEAD = MAX_EVIDENCE / 2


@compiled
def base_overlap(track: Track) -> float:
    """Return the mean of a track's last matched IoUs: the one to expect of its next."""
    total = 0.0
    for slot in range(BASE_WINDOW):
        total += track.overlaps[slot]
    return max(total / BASE_WINDOW, MIN_OVERLAP)


@compiled
def link_easy_pairs(
    pairs: Rows[Pair], tracks: Rows[Track], detections: Rows[Detection], rules: Rules, compares: bool
) -> int:
    """Stage 1: make each pair that alone in its row and column matches as well as usual. Return how many."""
    degrees = np.zeros(len(pairs))
    for index, pair in enumerate(pairs):
        track = tracks[pair.track]
        # A new track has no base IoU until its confirming match seeds it.
        if pair.overlap >= MIN_OVERLAP and track.id > 0 and track.unseen_seconds <= rules.max_lost_seconds:
            degrees[index] = pair.overlap / base_overlap(track)
    rival_degrees = best_rivals(pairs, degrees, len(tracks), len(detections))
    rival_scores = best_rivals(pairs, match_scores_of(pairs), len(tracks), len(detections))
    settled = 0
    for index, pair in enumerate(pairs):
        easy = degrees[index] >= EASY_MATCH > max(rival_degrees[index, 0], rival_degrees[index, 1])
        # Ours: a pair is not easy if the fuller evidence leaves room for its rivals,
        # or if it returns from out of sight and Fine-Match can have a look.
        clear = pair.match_score > rival_scores[index, 0] + rival_scores[index, 1]
        if easy and (rules.paper or (clear and not (compares and tracks[pair.track].lost))):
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
        worthy[index] = track.id > 0 and detection.calibrated_score >= 0 and can_be_judged(track, detection)
        heights[index] = worthy[index] * (pair.match_score - HOPELESS_MATCH_SCORE)
    rivals = best_rivals(hard, heights, len(tracks), len(detections))
    decided_tracks, decided_detections = np.zeros(len(tracks), np.bool_), np.zeros(len(detections), np.bool_)
    for index, pair in enumerate(hard):
        lead = pair.match_score - HOPELESS_MATCH_SCORE - max(rivals[index, 0], rivals[index, 1])
        if pair.match_score > 0 and lead > DECISIVE_LEAD and not tracks[pair.track].lost:
            decided_tracks[pair.track] = decided_detections[pair.detection] = True
    for index, pair in enumerate(hard):
        if decided_tracks[pair.track] or decided_detections[pair.detection] or abs(pair.similarity) >= CLEAR_SIMILARITY:
            worthy[index] = False
    return worthy


def _fine_match(hard: Rows[Pair], context: Context, compare_pairs: ComparePairs) -> None:
    """Stage 2: have the doubtful pairs compared, in one call."""
    tracks, detections = context.tracks, context.detections
    (chosen,) = doubtful_pairs(hard, tracks, detections).nonzero()
    if len(chosen):
        track_ids, rows = tracks["id"][hard["track"][chosen]], detections["row"][hard["detection"][chosen]]
        similarities = one_each("compare_pairs' result", compare_pairs(track_ids, rows.astype(np.int64)), len(chosen))
        weigh_similarities(hard, chosen, similarities, detections, context.rules)


def associate(context: Context) -> int:
    """Link tracks with detections, and return how many pairs stage 1 settled."""
    pairs, tracks, detections, rules = context.pairs, context.tracks, context.detections, context.rules
    if context.embeddings.size:
        weigh_embeddings(pairs, tracks, detections, context.track_embeddings, context.embeddings, context.stream, rules)
    settled = link_easy_pairs(pairs, tracks, detections, rules, context.compare_pairs is not None)
    if context.compare_pairs is not None:
        pairs = open_pairs(pairs, tracks, detections, -math.inf)
        _fine_match(pairs, context, context.compare_pairs)
    if context.recalls:
        settle_recalls(pairs, tracks, detections, context.stream, rules)
    solve(link_unrivalled(pairs, tracks, detections), tracks, detections)
    return settled
