"""Gives a new track the ID of a lost one that it looks like, in place of a new ID.

A wrong recall is worse than a new ID, so a likeness must stand out: from every other track that the newcomer is
compared with, and from what strangers of its class score in this stream. Look-alikes are thus never recalled.
"""

import math

import numpy as np

from motserve.tracking.matching.appearance import CLEAR_SIMILARITY, MIN_CROP_PIXELS, compare, weigh_embeddings
from motserve.tracking.matching.context import Context
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import NEARLY_ALL, PAIR, ClassModel, Detection, State, Track

#: A newcomer is compared with this many of the tracks that were lost last, and with this many that it cannot be.
MAX_CANDIDATES, MAX_STRANGERS = 56, 4
#: A similarity loses this much for each e-fold of candidates in its place, and again if that is not the newcomer's.
PRIOR = 0.1
#: The best must lie this many standard deviations above the strangers', of which about this many are remembered.
STRANGER_DEVIATIONS, STRANGER_MEMORY = 2.0, 200
#: A newcomer that the border still cuts off waits this long for a whole view.
ENTRY_SECONDS = 1.0


def recall(context: Context) -> None:
    """Look among the lost tracks for each that is ready for an ID. The rest are left ready, or are made to wait."""
    tracks, examined = context.tracks, []
    is_known = (tracks["id"] > 0) & (tracks["state"] != State.REMOVED)
    (known,) = np.nonzero(is_known & (tracks["position"][:, 2:].max(axis=1) >= MIN_CROP_PIXELS))
    if not tracks["misses"][known].any():
        return
    known = known[np.argsort(tracks["unseen_seconds"][known], kind="stable")]
    for row in np.flatnonzero(tracks["state"] == State.READY)[:MAX_CANDIDATES]:
        newcomer, related = tracks[row], known[tracks["group"][known] == tracks[row]["group"]]
        detection = context.detections[newcomer["detection"]]
        # A track that was seen since the newcomer appeared is another object.
        was_away = (tracks["misses"][related] > 0) & (tracks["unseen_seconds"][related] > newcomer["first_seconds"])
        candidates, strangers = related[was_away][:MAX_CANDIDATES], related[~was_away][:MAX_STRANGERS]
        if not len(candidates):
            continue
        if _is_entering(newcomer, detection, tracks[candidates]):
            newcomer["state"] = State.TENTATIVE
        elif detection["position"][2:].max() >= MIN_CROP_PIXELS:
            pairs = np.zeros(len(candidates) + len(strangers), PAIR)
            pairs["track"], pairs["detection"] = np.concatenate([candidates, strangers]), newcomer["detection"]
            examined.append((newcomer, pairs, _is_near(detection, tracks[candidates])))
    if examined:
        _decide(context, examined)


def _is_entering(newcomer: Track, detection: Detection, candidates: Rows[Track]) -> bool:
    is_short = detection["position"][2:] < NEARLY_ALL * np.median(candidates["position"][:, 2:], axis=0)
    return newcomer["first_seconds"] < ENTRY_SECONDS and (is_short & (detection["border"] != 0)).any()


def _is_near(detection: Detection, lost: Rows[Track]) -> np.ndarray:
    """Return for each lost track whether a detection is where it left the picture, or on its way if it was hidden."""
    way = lost["velocity"][:, :2] * (lost["unseen_seconds"] * (lost["state"] != State.LEFT))[:, None]
    offsets = detection["position"][:2] - (lost["last_edges"][:, :2] + lost["last_edges"][:, 2:]) / 2 - way
    return (np.abs(offsets) <= np.abs(way) + lost["position"][:, 2:].sum(axis=1, keepdims=True) / 2).all(axis=1)


def _decide(context: Context, examined: list[tuple[Track, np.ndarray, np.ndarray]]) -> None:
    """Each newcomer comes with its pairs, the candidates' first, and with which of those are near."""
    tracks, pairs = context.tracks, np.concatenate([pairs for _, pairs, _ in examined])
    spans = np.split(np.arange(len(pairs)), np.cumsum([len(pairs) for _, pairs, _ in examined])[:-1])
    weigh_embeddings(pairs, tracks, context.detections, *context.appearances, context.stream, context.rules)
    if context.compare_pairs is not None:
        # A detector's embeddings drift, so where Fine-Match is at hand they decide only among hidden tracks nearby.
        is_clear = (np.abs(pairs["similarity"]) >= CLEAR_SIMILARITY) & (tracks["state"][pairs["track"]] != State.LEFT)
        doubtful = [
            span
            for span, (*_, near) in zip(spans, examined, strict=True)
            if not all(near & is_clear[span[: len(near)]])
        ]
        if doubtful:
            pairs["similarity"][chosen := np.concatenate(doubtful)] = 0.0
            compare(pairs, chosen, context, context.compare_pairs)
    for span, (newcomer, _, near) in zip(spans, examined, strict=True):
        best = _stand_out(pairs["similarity"][span], near, context.models[newcomer["model"]])
        if best is not None and (lost := tracks[pairs["track"][span[best]]])["id"] > 0:
            newcomer["id"], newcomer["state"] = lost["id"], State.TRACKED
            # One that was only hidden carries on with its path.
            newcomer["is_new"] = newcomer["returned"] = lost["state"] == State.LEFT or not near[best]
            lost["id"], lost["state"] = 0, State.REMOVED


def _stand_out(similarities: np.ndarray, near: np.ndarray, model: ClassModel) -> int | None:
    """Return the candidate that the newcomer clearly is, if any. The others teach its class what strangers score."""
    scores = similarities.copy()
    scores[: len(near)] -= PRIOR * np.where(near, math.log(max(near.sum(), 1)), 1 + math.log(len(near)))
    best = int(scores[: len(near)].argmax())
    for similarity in np.delete(similarities, best).tolist():
        if similarity != 0:  # which stands for "unknown"
            model["strangers"] = min(model["strangers"] + 1, STRANGER_MEMORY)
            model["stranger_moments"] += ((similarity, similarity**2) - model["stranger_moments"]) / model["strangers"]
    mean, square = model["stranger_moments"].tolist()
    usual = mean + max(STRANGER_DEVIATIONS * math.sqrt(max(square - mean**2, 0.0)), CLEAR_SIMILARITY)
    bar = max(usual, np.delete(scores, best).max(initial=0.0) + CLEAR_SIMILARITY)
    # Until strangers have been seen to differ, the next item on a belt would pass for the last.
    return best if scores[best] >= bar and (near[best] or model["strangers"] > 0) else None
