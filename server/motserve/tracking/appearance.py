"""What embeddings and `compare_pairs` add to a pair's gain, and the running "look" of each track.

An embedding's distances mean little until set against the stream's own: the tracker keeps the mean cosine distance
between views of one object and between different objects, so one setting serves networks of any scale.
"""

import math

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.table import NONE, Embeddings, Record, Records, clamp, corners
from motserve_kernels.boxes import iou

FIRST_SAME_DISTANCE = 0.1
FIRST_OTHER_DISTANCE = 0.6
DISTANCE_RATE = 0.01
MIN_SEPARATION = 0.1
#: Where, from the usual "same" distance (0) to the usual "other" distance (1), appearance says nothing either way.
NEUTRAL_POINT = 0.5
#: The most that appearance can add to a gain or take from it, at an `appearance_weight` of 1.
MAX_EVIDENCE = 6.0
#: Past `max_lost_seconds`, a match needs at least this verdict.
RECALL_VERDICT = 0.4
RECALL_PRIORITY = 3.0
#: PSMOT's equation 15: the share of a track's look that a new view replaces.
LOOK_RATE = 0.1
#: A view counts for nothing at this visible share, and fully at 1.
USELESS_VISIBLE_SHARE = 0.4
#: A crop counts for nothing at this IoU with another detection.
USELESS_OVERLAP = 2 / 3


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
def cosine_distance(looks: Embeddings, track_row: int, embeddings: Embeddings, detection_row: int) -> float:
    """Return the distance from a track's look to a detection's embedding, or NaN if either is unknown."""
    product = own = other = 0.0
    for column in range(embeddings.shape[1]):
        look, view = looks[track_row, column], embeddings[detection_row, column]
        product += look * view
        own += look * look
        other += view * view
    return 1.0 - product / math.sqrt(own * other)


@compiled
def _clarity(detection: Record) -> float:
    """Return how far a detection's appearance is its own, and not that of whatever hides it."""
    return clamp((detection.visible_share - USELESS_VISIBLE_SHARE) / (1.0 - USELESS_VISIBLE_SHARE), 0.0, 1.0)


@compiled
def _give_verdict(pair: Record, verdict: float, rules: Record) -> None:
    pair.gain += rules.appearance_weight * MAX_EVIDENCE * (verdict - pair.verdict)
    pair.verdict = verdict


@compiled
def weigh_embeddings(
    pairs: Records,
    tracks: Records,
    detections: Records,
    looks: Embeddings,
    embeddings: Embeddings,
    stream: Record,
    rules: Record,
) -> None:
    """Add the embeddings' verdict to the gain of each pair with a confirmed track."""
    separation = stream.other_distance - stream.same_distance
    neutral = stream.same_distance + NEUTRAL_POINT * separation
    for pair in pairs:
        detection = detections[pair.detection]
        distance = cosine_distance(looks, pair.track, embeddings, detection.row)
        if tracks[pair.track].id > 0 and not math.isnan(distance):
            verdict = (neutral - distance) / (NEUTRAL_POINT * max(separation, MIN_SEPARATION))
            _give_verdict(pair, clamp(verdict, -1.0, 1.0) * _clarity(detection), rules)


@compiled
def _solitude(row: int, detections: Records) -> float:
    """Return how far a detection's crop shows it alone: from 1 down to 0 as another sure detection overlaps it."""
    box, overlap = corners(detections[row]), 0.0
    for other, detection in enumerate(detections):
        if other != row and detection.sureness >= 0:
            overlap = max(overlap, iou(box, corners(detection)))
    return max(1.0 - overlap / USELESS_OVERLAP, 0.0)


@compiled
def weigh_similarities(
    pairs: Records, chosen: np.ndarray, similarities: np.ndarray, detections: Records, rules: Record
) -> None:
    """Let Fine-Match's similarities, where known, replace the embeddings' verdicts as far as their crops are clear."""
    for index, similarity in enumerate(similarities):
        if not math.isnan(similarity):
            pair = pairs[chosen[index]]
            trust = _clarity(detections[pair.detection]) * _solitude(pair.detection, detections)
            verdict = 2 * clamp(similarity, 0.0, 1.0) - 1
            _give_verdict(pair, pair.verdict + trust * (verdict - pair.verdict), rules)


@compiled
def settle_recalls(pairs: Records, tracks: Records, rules: Record) -> None:
    """Close the pairs of long-lost tracks unless appearance vouches for them; then they go before a nameless track."""
    for pair in pairs:
        track = tracks[pair.track]
        if track.lost and pair.verdict >= RECALL_VERDICT and pair.gain > 0:
            pair.gain += RECALL_PRIORITY
        elif track.unseen_seconds > rules.max_lost_seconds:
            pair.gain = 0.0


@compiled
def learn_distances(
    tracks: Records, detections: Records, looks: Embeddings, embeddings: Embeddings, stream: Record
) -> None:
    """Follow the usual distances: from each clear detection to its own track, and to the one matched before it."""
    previous = NONE
    for detection in detections:
        if detection.track == NONE or _clarity(detection) == 0 or not tracks[detection.track].described:
            continue
        same = cosine_distance(looks, detection.track, embeddings, detection.row)
        if math.isnan(same):
            continue
        stream.same_distance += DISTANCE_RATE * (same - stream.same_distance)
        if previous != NONE:
            other = cosine_distance(looks, previous, embeddings, detection.row)
            stream.other_distance += DISTANCE_RATE * (other - stream.other_distance)
        previous = detection.track


@compiled
def update_looks(
    tracks: Records, detections: Records, looks: Embeddings, embeddings: Embeddings, rules: Record
) -> None:
    """Blend each matched detection's embedding into its track's look, the less the more of it is hidden."""
    for index, track in enumerate(tracks):
        if track.detection == NONE:
            continue
        detection = detections[track.detection]
        rate = LOOK_RATE * (1.0 if rules.paper else _clarity(detection))
        squares = 0.0
        for column in range(embeddings.shape[1]):
            # A look is not normalised: its length says how much clear viewing went into it.
            looks[index, column] += rate * (embeddings[detection.row, column] - looks[index, column])
            squares += looks[index, column] ** 2
        track.described = squares > 0.0
