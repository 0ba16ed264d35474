"""What embeddings and `compare_pairs` add to a pair's gain, and the running "look" of each track.

An embedding's distances mean little until set against the stream's own: the tracker keeps the mean cosine distance
between views of one object and between different objects, so any ReID network works untuned and a useless one is mute.
"""

import math

import numpy as np

from motserve.tracking.table import NONE, Embeddings, Record, Records, clamp, compiled

FIRST_SAME_DISTANCE = 0.1
FIRST_OTHER_DISTANCE = 0.6
DISTANCE_RATE = 0.01
MIN_SEPARATION = 0.1
#: Where, from the usual "same" distance (0) to the usual "other" distance (1), appearance says nothing either way.
NEUTRAL_POINT = 0.5
#: The most that appearance can add to a gain or take from it, at an `appearance_weight` of 1.
MAX_EVIDENCE = 6.0
#: Past `max_lost_seconds`, a match needs at least this share of that.
RECALL_SHARE = 0.3
#: PSMOT's equation 15: the share of a track's look that a new view replaces.
LOOK_RATE = 0.1
#: A view counts for nothing at this visible share, and fully at 1.
USELESS_VISIBLE_SHARE = 0.4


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
def embedding_verdicts(
    pairs: Records, detections: Records, looks: Embeddings, embeddings: Embeddings, stream: Record
) -> np.ndarray:
    """Return for each pair a verdict from -1 (another object) through 0 (unknown) to 1 (the same)."""
    verdicts = np.zeros(len(pairs))
    if len(embeddings) == 0:
        return verdicts
    separation = stream.other_distance - stream.same_distance
    neutral = stream.same_distance + NEUTRAL_POINT * separation
    for index, pair in enumerate(pairs):
        detection = detections[pair.detection]
        distance = cosine_distance(looks, pair.track, embeddings, detection.row)
        if not math.isnan(distance):
            verdict = (neutral - distance) / (NEUTRAL_POINT * max(separation, MIN_SEPARATION))
            verdicts[index] = clamp(verdict, -1.0, 1.0) * _clarity(detection)
    return verdicts


@compiled
def add_verdicts(pairs: Records, verdicts: np.ndarray, tracks: Records, rules: Record) -> None:
    """Add appearance to the gains, and close the pairs of long-lost tracks that it does not vouch for."""
    for index, pair in enumerate(pairs):
        pair.gain += rules.appearance_weight * MAX_EVIDENCE * verdicts[index]
        if tracks[pair.track].unseen_seconds > rules.max_lost_seconds and verdicts[index] < RECALL_SHARE:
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
        previous = np.int64(detection.track)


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
