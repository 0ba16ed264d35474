"""The association of MOTDT (Chen et al., ICME 2018), which PSMOT uses.

Candidates are the detections and the tracks' own predicted boxes, scored on the frame's maps. Four linear assignments
follow, from the most trusted tracks to the least.
"""

import math

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.detections import one_each
from motserve.tracking.matching.appearance import cosine_distance, weigh_embeddings
from motserve.tracking.matching.assignment import is_open, link_unrivalled, solve
from motserve.tracking.matching.context import Context, ScoreBoxes
from motserve.tracking.matching.match_score import MAHALANOBIS_GATE, PAPER_MIN_OVERLAP
from motserve.tracking.settings import PAPER_HIGH_SCORE, Rules
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import (
    NONE,
    PAIR,
    STEADY_RUN,
    Detection,
    Embeddings,
    Pair,
    State,
    Track,
    corners,
    is_lost,
)

TRACKED, LOST, BY_OVERLAP, UNCONFIRMED = 1, 2, 3, 4
PAPER_APPEARANCE_LIMIT = 0.205  # 0.64 Euclidean, as a cosine distance
CONFIDENCE_DECAY = 0.05


@compiled
def tracklet_confidence(track: Track) -> float:
    """Return how far a track's prediction can be trusted: less with every frame since its last detection."""
    if track.state != State.TRACKED or track.run < STEADY_RUN:
        return 0.0
    return max(0.0, 1.0 - math.log(1.0 + CONFIDENCE_DECAY * track.misses))


@compiled
def predicted_candidates(tracks: Rows[Track]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows, predicted boxes and classes of the unmatched tracks whose prediction could be a candidate."""
    rows = np.empty(len(tracks), np.int64)
    boxes = np.empty((len(tracks), 4))
    class_ids = np.empty(len(tracks), np.int64)
    count = 0
    for row, track in enumerate(tracks):
        if track.detection == NONE and not track.overlooked and tracklet_confidence(track) >= PAPER_HIGH_SCORE:
            rows[count], class_ids[count] = row, track.class_id
            boxes[count, 0], boxes[count, 1], boxes[count, 2], boxes[count, 3] = corners(track)
            count += 1
    return rows[:count], boxes[:count], class_ids[:count]


@compiled
def select_predictions(
    rows: np.ndarray, scores: np.ndarray, pairs: Rows[Pair], tracks: Rows[Track], detections: Rows[Detection]
) -> None:
    """Support each prediction that scores well enough, unless a matched detection covers it and so explains that."""
    for index, row in enumerate(rows):
        tracks[row].supported = scores[index] * tracklet_confidence(tracks[row]) >= PAPER_HIGH_SCORE
    for pair in pairs:
        if pair.overlap > PAPER_MIN_OVERLAP and detections[pair.detection].track != NONE:
            tracks[pair.track].supported = False
    for index, row in enumerate(rows):
        if tracks[row].supported:
            tracks[row].score = min(scores[index], 1.0) * tracklet_confidence(tracks[row])


@compiled
def _takes_part(stage: int, track: Track, detection: Detection, rules: Rules) -> bool:
    if stage == UNCONFIRMED or track.id == 0:
        return stage == UNCONFIRMED and track.id == 0
    if stage == BY_OVERLAP:
        return not is_lost(track) or rules.motion_likelihood
    return detection.calibrated_score >= 0 and is_lost(track) == (stage == LOST)


@compiled
def begin_stage(
    stage: int,
    pairs: Rows[Pair],
    tracks: Rows[Track],
    detections: Rows[Detection],
    track_embeddings: Embeddings,
    embeddings: Embeddings,
    rules: Rules,
) -> tuple[int, Rows[Pair]]:
    """Make a stage's unrivalled matches. Return the matches so far, and the stage's pairs that need the solver."""
    chosen = np.empty(len(pairs), PAIR)
    count = earlier = 0
    for track in tracks:
        earlier += track.detection != NONE
    for pair in pairs:
        detection = detections[pair.detection]
        if not (is_open(pair, tracks, detections) and _takes_part(stage, tracks[pair.track], detection, rules)):
            continue
        chosen[count] = pair
        if stage <= LOST and rules.paper and embeddings.size > 0:
            distance = cosine_distance(track_embeddings, pair.track, embeddings, detection.row)
            chosen[count].match_score = PAPER_APPEARANCE_LIMIT - distance if pair.distance <= MAHALANOBIS_GATE else 0.0
        elif stage <= LOST and rules.motion_likelihood:
            chosen[count].match_score -= rules.firm_match_score  # Ours: so that a weak match can't rob a lost track.
        count += 1
    return earlier, link_unrivalled(chosen[:count], tracks, detections)


def _run_stage(stage: int, context: Context) -> int:
    """Run one stage's linear assignment, and return how many matches the earlier stages made."""
    tracks, detections = context.tracks, context.detections
    earlier, rivals = begin_stage(stage, context.pairs, tracks, detections, *context.appearances, context.rules)
    solve(rivals, tracks, detections)
    return earlier


def _score_predictions(context: Context, score_boxes: ScoreBoxes) -> None:
    rows, boxes, class_ids = predicted_candidates(context.tracks)
    if len(rows):
        scores = one_each("score_boxes' result", score_boxes(boxes, class_ids), len(rows))
        select_predictions(rows, scores, context.pairs, context.tracks, context.detections)


def associate(context: Context) -> int:
    """Link tracks with detections, and return how many pairs stage 1 settled."""
    pairs, tracks, rules = context.pairs, context.tracks, context.rules
    if context.appearances[1].size and not rules["paper"]:
        weigh_embeddings(pairs, tracks, context.detections, *context.appearances, context.stream, rules)
    _run_stage(TRACKED, context)  # Stage 1: tracked targets, by appearance within the motion gate.
    settled = _run_stage(LOST, context)  # Stage 2: lost targets, likewise.
    _run_stage(BY_OVERLAP, context)  # Stage 3: the rest of stage 1, with the remaining detections by overlap,
    if context.score_boxes is not None:  # and failing that with their own predictions.
        _score_predictions(context, context.score_boxes)
    _run_stage(UNCONFIRMED, context)  # Stage 4: last frame's new tracks.
    return settled
