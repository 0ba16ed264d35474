"""What embeddings and `compare_pairs` add to a pair's match score, and each track's running embedding.

An embedding's distances mean little until set against the stream's own: the tracker keeps the mean cosine distance
between views of one object and between different objects, so one setting serves networks of any scale.
"""

import math

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.detections import one_each
from motserve.tracking.matching.context import ComparePairs, Context
from motserve.tracking.matching.match_score import FALLBACK_SCORE, MAHALANOBIS_GATE
from motserve.tracking.settings import Rules
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import (
    NONE,
    SAME_OBJECT_OVERLAP,
    Detection,
    Embeddings,
    Pair,
    StreamRecord,
    Track,
    clamp,
    corners,
    is_lost,
)
from motserve_kernels.boxes import iou

DISTANCE_RATE = 0.01
MIN_SEPARATION = 0.1
#: The most that appearance can add to a match score or take from it, at an `appearance_weight` of 1.
MAX_EVIDENCE = 6.0
#: It counts this many times for a lost track, whose motion says less.
LOST_WEIGHT = 2.5
#: A similarity of this size is clear. A recall needs one.
CLEAR_SIMILARITY = 0.4
#: PSMOT's equation 15: the share of a track's embedding that a new view replaces.
EMBEDDING_RATE = 0.1
#: A view counts for nothing at this visible share, and fully at 1.
USELESS_VISIBLE_SHARE = 0.4
#: A crop counts for nothing at this IoU with another detection.
USELESS_OVERLAP = 2 / 3
#: A crop whose longer side has fewer pixels is too small to judge: such crops all look alike to a network.
MIN_CROP_PIXELS = 40.0


@compiled
def normalise(embeddings: Embeddings) -> None:
    """Scale each row to unit length. One that is zero or not finite becomes zero, which stands for "unknown"."""
    for row in range(len(embeddings)):
        squares = 0.0
        for column in range(embeddings.shape[1]):
            squares += np.float64(embeddings[row, column]) ** 2
        scale = 1.0 / math.sqrt(squares)
        for column in range(embeddings.shape[1]):
            embeddings[row, column] = embeddings[row, column] * scale if 0.0 < squares < math.inf else 0.0


@compiled
def cosine_distance(track_embeddings: Embeddings, track_row: int, embeddings: Embeddings, detection_row: int) -> float:
    """Return the distance from a track's embedding to a detection's embedding, or NaN if either is unknown."""
    product = own = other = 0.0
    for column in range(embeddings.shape[1]):
        kept, view = track_embeddings[track_row, column], embeddings[detection_row, column]
        product += kept * view
        own += kept * kept
        other += view * view
    return 1.0 - product / math.sqrt(own * other)


@compiled
def _clarity(detection: Detection) -> float:
    """Return how far a detection's appearance is its own, and not that of whatever hides it."""
    return clamp((detection.visible_share - USELESS_VISIBLE_SHARE) / (1.0 - USELESS_VISIBLE_SHARE), 0.0, 1.0)


@compiled
def _set_similarity(pair: Pair, track: Track, similarity: float, rules: Rules) -> None:
    # The light may change, so against a box that is just where it was expected, appearance only favours its rivals.
    is_in_place = pair.match_score > 0 and pair.overlap >= SAME_OBJECT_OVERLAP
    weight = rules.appearance_weight * (LOST_WEIGHT if is_lost(track) else 1.0)
    pair.match_score += weight * MAX_EVIDENCE * (similarity - pair.similarity)
    if is_in_place:
        pair.match_score = max(pair.match_score, FALLBACK_SCORE * pair.overlap)
    pair.similarity = similarity
    if rules.manoeuvres and is_lost(track) and similarity >= CLEAR_SIMILARITY and pair.distance > MAHALANOBIS_GATE:
        pair.leap = True  # It is the same object, so it has turned while it was hidden.


@compiled
def weigh_embeddings(
    pairs: Rows[Pair],
    tracks: Rows[Track],
    detections: Rows[Detection],
    track_embeddings: Embeddings,
    embeddings: Embeddings,
    stream: StreamRecord,
    rules: Rules,
) -> None:
    """Add the embeddings' similarity to the match score of each pair with a confirmed track."""
    separation = stream.other_distance - stream.same_distance
    neutral = stream.same_distance + separation / 2  # Here appearance says nothing either way.
    for pair in pairs:
        detection = detections[pair.detection]
        distance = cosine_distance(track_embeddings, pair.track, embeddings, detection.row)
        if tracks[pair.track].id > 0 and not math.isnan(distance):
            similarity = (neutral - distance) / (max(separation, MIN_SEPARATION) / 2)
            _set_similarity(pair, tracks[pair.track], clamp(similarity, -1.0, 1.0) * _clarity(detection), rules)


@compiled
def _solitude(row: int, detections: Rows[Detection]) -> float:
    """Return how far a detection's crop shows it alone: from 1 down to 0 as a confident detection overlaps it."""
    box, overlap = corners(detections[row]), 0.0
    for other, detection in enumerate(detections):
        if other != row and detection.calibrated_score >= 0:
            overlap = max(overlap, iou(box, corners(detection)))
    return max(1.0 - overlap / USELESS_OVERLAP, 0.0)


@compiled
def _weigh_similarities(
    pairs: Rows[Pair],
    chosen: np.ndarray,
    similarities: np.ndarray,
    tracks: Rows[Track],
    detections: Rows[Detection],
    rules: Rules,
) -> None:
    """Let Fine-Match's similarities, where known, replace the embeddings' own as far as their crops are clear."""
    for index, judged in enumerate(similarities):
        if not math.isnan(judged):
            pair = pairs[chosen[index]]
            trust = _clarity(detections[pair.detection]) * _solitude(pair.detection, detections)
            similarity = 2 * clamp(judged, 0.0, 1.0) - 1
            _set_similarity(pair, tracks[pair.track], pair.similarity + trust * (similarity - pair.similarity), rules)


def compare(pairs: Rows[Pair], chosen: np.ndarray, context: Context, compare_pairs: ComparePairs) -> None:
    """Have the chosen pairs compared, in one call, and weigh the result."""
    track_ids, rows = (
        context.tracks["id"][pairs["track"][chosen]],
        context.detections["row"][pairs["detection"][chosen]],
    )
    similarities = one_each("compare_pairs' result", compare_pairs(track_ids, rows.astype(np.int64)), len(chosen))
    _weigh_similarities(pairs, chosen, similarities, context.tracks, context.detections, context.rules)


@compiled
def learn_distances(
    tracks: Rows[Track],
    detections: Rows[Detection],
    track_embeddings: Embeddings,
    embeddings: Embeddings,
    stream: StreamRecord,
) -> None:
    """Follow the usual distances: from each clear detection to its own track, and to the one matched before it."""
    previous = NONE
    for detection in detections:
        if detection.track == NONE or _clarity(detection) == 0 or tracks[detection.track].id == 0:
            continue
        same = cosine_distance(track_embeddings, detection.track, embeddings, detection.row)
        if math.isnan(same):
            continue
        stream.same_distance += DISTANCE_RATE * (same - stream.same_distance)
        if previous != NONE:
            other = cosine_distance(track_embeddings, previous, embeddings, detection.row)
            stream.other_distance += DISTANCE_RATE * (other - stream.other_distance)
        previous = detection.track


@compiled
def update_track_embeddings(
    tracks: Rows[Track], detections: Rows[Detection], track_embeddings: Embeddings, embeddings: Embeddings, rules: Rules
) -> None:
    """Blend each matched detection's embedding into its track's embedding, the less the more of it is hidden."""
    for index, track in enumerate(tracks):
        if track.detection == NONE:
            continue
        detection = detections[track.detection]
        rate = EMBEDDING_RATE * (1.0 if rules.paper else _clarity(detection))
        for column in range(embeddings.shape[1]):
            # It is not normalised: its length says how much clear viewing went into it.
            track_embeddings[index, column] += rate * (
                embeddings[detection.row, column] - track_embeddings[index, column]
            )
