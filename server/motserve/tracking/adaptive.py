"""The self-adaptive association of MOTS (Xu et al., arXiv 2005.09167), sections 3.1 and 3.2.

Stage 1 settles the easy pairs by IoU, measured against what is usual for each track. Stage 2 takes the hard rest to
Fine-Match, where the caller has one. Section 3.4, movement-aware deletion, is in `lifecycle`.
"""

import math

import numpy as np

from motserve.tracking.appearance import settle_recalls, weigh_embeddings, weigh_similarities
from motserve.tracking.assignment import best_rivals, gains_of, link, link_unrivalled, open_pairs, solve
from motserve.tracking.compiler import compiled
from motserve.tracking.detections import one_each
from motserve.tracking.frame import ComparePairs, Frame
from motserve.tracking.pairs import HOPELESS_GAIN
from motserve.tracking.table import BASE_WINDOW, Record, Records

MIN_OVERLAP = 0.4
EASY_MATCH = 0.85
#: Fine-Match is not asked about a pair that leads its rivals by this gain, or whose embeddings are this sure.
DECISIVE_LEAD = 3.0
DECISIVE_VERDICT = 0.3


@compiled
def base_overlap(track: Record) -> float:
    """Return the mean of a track's last matched IoUs: the one to expect of its next."""
    total = 0.0
    for slot in range(BASE_WINDOW):
        total += track.overlaps[slot]
    return max(total / BASE_WINDOW, MIN_OVERLAP)


@compiled
def link_easy_pairs(pairs: Records, tracks: Records, detections: Records, rules: Record, compares: bool) -> int:
    """Stage 1: make each pair that alone in its row and column matches as well as usual. Return how many."""
    degrees = np.zeros(len(pairs))
    for index, pair in enumerate(pairs):
        track = tracks[pair.track]
        # A newcomer has no base IoU until its confirming match seeds it.
        if pair.overlap >= MIN_OVERLAP and track.id > 0 and track.unseen_seconds <= rules.max_lost_seconds:
            degrees[index] = pair.overlap / base_overlap(track)
    rival_degrees = best_rivals(pairs, degrees, len(tracks), len(detections))
    rival_gains = best_rivals(pairs, gains_of(pairs), len(tracks), len(detections))
    settled = 0
    for index, pair in enumerate(pairs):
        easy = degrees[index] >= EASY_MATCH > max(rival_degrees[index, 0], rival_degrees[index, 1])
        # Ours: a pair is not easy if the fuller evidence leaves room for its rivals,
        # or if it returns from out of sight and Fine-Match can have a look.
        clear = pair.gain > rival_gains[index, 0] + rival_gains[index, 1]
        if easy and (rules.paper or (clear and not (compares and tracks[pair.track].lost))):
            link(pair, tracks, detections)
            settled += 1
    return settled


@compiled
def doubtful_pairs(hard: Records, tracks: Records, detections: Records) -> np.ndarray:
    """Return which hard pairs are worth a network's time: a named track and a sure detection, both still in doubt."""
    worthy = np.zeros(len(hard), np.bool_)
    heights = np.zeros(len(hard))  # Gains counted from the hopeless, since `best_rivals` takes 0 for "none".
    for index, pair in enumerate(hard):
        worthy[index] = tracks[pair.track].id > 0 and detections[pair.detection].sureness >= 0
        heights[index] = worthy[index] * (pair.gain - HOPELESS_GAIN)
    rivals = best_rivals(hard, heights, len(tracks), len(detections))
    decided_tracks, decided_detections = np.zeros(len(tracks), np.bool_), np.zeros(len(detections), np.bool_)
    for index, pair in enumerate(hard):
        lead = pair.gain - HOPELESS_GAIN - max(rivals[index, 0], rivals[index, 1])
        if pair.gain > 0 and lead > DECISIVE_LEAD and not tracks[pair.track].lost:
            decided_tracks[pair.track] = decided_detections[pair.detection] = True
    for index, pair in enumerate(hard):
        if decided_tracks[pair.track] or decided_detections[pair.detection] or abs(pair.verdict) >= DECISIVE_VERDICT:
            worthy[index] = False
    return worthy


def _fine_match(hard: Records, frame: Frame, compare_pairs: ComparePairs) -> None:
    """Stage 2: have the doubtful pairs compared, in one call."""
    tracks, detections = frame.tracks, frame.detections
    (chosen,) = doubtful_pairs(hard, tracks, detections).nonzero()
    if len(chosen):
        track_ids, rows = tracks["id"][hard["track"][chosen]], detections["row"][hard["detection"][chosen]]
        similarities = one_each("compare_pairs' result", compare_pairs(track_ids, rows.astype(np.int64)), len(chosen))
        weigh_similarities(hard, chosen, similarities, detections, frame.rules)


def associate(frame: Frame) -> int:
    """Link tracks with detections, and return how many pairs stage 1 settled."""
    pairs, tracks, detections, rules = frame.pairs, frame.tracks, frame.detections, frame.rules
    if frame.embeddings.size:
        weigh_embeddings(pairs, tracks, detections, frame.looks, frame.embeddings, frame.stream, rules)
    settled = link_easy_pairs(pairs, tracks, detections, rules, frame.compare_pairs is not None)
    if frame.compare_pairs is not None:
        pairs = open_pairs(pairs, tracks, detections, -math.inf)
        _fine_match(pairs, frame, frame.compare_pairs)
    if frame.recalls:
        settle_recalls(pairs, tracks, rules)
    solve(link_unrivalled(pairs, tracks, detections), tracks, detections)
    return settled
