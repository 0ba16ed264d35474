"""A stream's use of Fine-Match: the appearance that each track keeps, and comparing it with a frame's detections.

The network is the cost, so a detection is embedded only if a hard pair needs it or its track is due for a new view.
"""

import math
from time import perf_counter

import numpy as np

from motserve.session.checkpoint import MAX_APPEARANCES, Appearance, AppearanceLabel, weights_digest
from motserve.session.records import Size
from motserve.tracking import CheckpointError, Tracks
from motserve_engines import Matcher
from motserve_kernels.boxes import iou_matrix

# These bound a frame's time. Further pairs go without Fine-Match.
MAX_COMPARED_DETECTIONS = 32
MAX_COMPARED_PAIRS = 128

REFRESH_SECONDS = 1.0
# Where the detector gives embeddings, they follow an object's changes and Fine-Match is only a second opinion.
EMBEDDED_REFRESH_SECONDS = 4.0
# Where only some frames are detected, each of those stands for several, and lets this many tracks take in a view.
SPARSE_REFRESHES = 4
# The share of an appearance that a new view replaces.
BLEND_RATE = 0.5
# A view that overlaps another track by more than this, or is less in sight, may show the wrong object.
MAX_CLEAR_OVERLAP = 0.2
MIN_CLEAR_SHARE = 0.7
# So may one that the border cuts off. It is taken only after this many refreshes without a whole view.
PARTIAL_VIEW_WAITS = 4
# The log-odds of Fine-Match that count as full evidence, for or against.
CERTAIN_LOG_ODDS = 5.0
MAX_LABEL_BYTES = 160  # All of an appearance's section but its map.


def as_evidence(probabilities: np.ndarray) -> np.ndarray:
    """Similarities from 0 to 1 that are linear in the log-odds, as the match score to which they are added is.

    The network's own output saturates: taken as it is, a look-alike's 0.9 would count nearly as much as a sure 0.999.
    """
    with np.errstate(divide="ignore"):
        log_odds = np.log(probabilities) - np.log1p(-probabilities)
    return (1 + (log_odds / CERTAIN_LOG_ODDS).clip(-1, 1)) / 2


class Views:
    """One frame's detections, each embedded when it is first needed."""

    def __init__(self, matcher: Matcher, image: np.ndarray, boxes: np.ndarray, source_size: Size | None) -> None:
        self._matcher, self._image, self._boxes, self._source_size = matcher, image, boxes, source_size
        self.maps: dict[int, np.ndarray] = {}
        self.seconds = 0.0
        """What Fine-Match has cost on this frame."""

    def is_partial(self, row: int) -> bool:
        """Whether a detection reaches the frame's border, to within a pixel or two."""
        left, top, right, bottom = np.asarray(self._boxes[row]).tolist()
        width, height = self._source_size or self._image.shape[1::-1]
        return min(left, top, width - right, height - bottom) < 2

    def of(self, rows: list[int]) -> np.ndarray:
        """The maps of these detections. Those that are new are embedded in one batch."""
        if new := sorted(set(rows) - self.maps.keys()):
            self.maps.update(
                zip(new, self._matcher.embed(self._image, self._boxes[new], self._source_size), strict=True)
            )
        return np.stack([self.maps[row] for row in rows])


class Gallery:
    """The appearances of one stream's tracks, by ID. They are its whole state."""

    def __init__(self, matcher: Matcher) -> None:
        self.matcher = matcher
        self._weights = weights_digest(matcher.fingerprint)
        self._appearances: dict[int, Appearance] = {}
        self._changed: set[int] = set()

    @property
    def max_bytes(self) -> int:
        """The most that the appearances add to a checkpoint after the next `refresh`."""
        return (len(self._appearances) + SPARSE_REFRESHES) * (math.prod(self.matcher.shape) + MAX_LABEL_BYTES)

    def restore(self, appearances: list[Appearance]) -> bool:
        """Take a checkpoint's appearances, or raise CheckpointError. Returns False if any is from other weights."""
        usable = [appearance for appearance in appearances if appearance.label.weights == self._weights]
        for appearance in usable:
            if len(appearance.map) != math.prod(self.matcher.shape):
                raise CheckpointError(f"the appearance of track {appearance.label.track_id} has an impossible size")
            self._store(appearance)
        return len(usable) == len(appearances)

    def take_changes(self) -> dict[int, bytes]:
        """By ID, the appearances that have changed since the last call."""
        changed, self._changed = self._changed, set()
        return {track_id: self._appearances[track_id].write() for track_id in sorted(changed)}

    def compare(self, views: Views, track_ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The tracker's `compare_pairs`: a similarity for each pair, or NaN."""
        started, similarities = perf_counter(), np.full(len(rows), np.nan)
        known = np.flatnonzero([track_id in self._appearances for track_id in track_ids.tolist()])
        # Whole detections go in or stay out, so that the tracks that compete for one are judged alike.
        detections, pair_counts = np.unique(rows[known], return_counts=True)
        affordable = detections[pair_counts.cumsum() <= MAX_COMPARED_PAIRS][:MAX_COMPARED_DETECTIONS]
        if len(chosen := known[np.isin(rows[known], affordable)]):
            supports = np.stack([self._appearances[track_id].map for track_id in track_ids[chosen].tolist()])
            queries = views.of(rows[chosen].tolist())
            similarities[chosen] = as_evidence(self.matcher.compare(supports.reshape(-1, *self.matcher.shape), queries))
        views.seconds += perf_counter() - started
        return similarities

    def refresh(self, views: Views, tracks: Tracks, time: float, is_sparse: bool = False) -> None:
        """Let a track take in its detection, if any is due. One a frame keeps the cost even, and small."""
        started = perf_counter()
        for _ in range(SPARSE_REFRESHES if is_sparse else 1):
            if (place := self._most_due(views, tracks, time)) is None:
                break
            self._blend(int(tracks.ids[place]), views, int(tracks.detection_indices[place]), time)
        views.seconds += perf_counter() - started

    def forget(self, ended_ids: np.ndarray) -> None:
        """Drop the appearances of tracks that have ended."""
        for track_id in ended_ids.tolist():
            self._appearances.pop(track_id, None)
            self._changed.discard(track_id)

    def _most_due(self, views: Views, tracks: Tracks, time: float) -> int | None:
        """The place of a track with no appearance yet, or else of the one in the clear that has waited longest."""
        waits, least = [], REFRESH_SECONDS if tracks.embeddings is None else EMBEDDED_REFRESH_SECONDS
        for place, (track_id, predicted) in enumerate(zip(tracks.ids.tolist(), tracks.predicted.tolist(), strict=True)):
            if predicted:
                continue
            if appearance := self._appearances.get(track_id):
                wait = abs(time - appearance.label.time)  # A camera's clock may be set back.
                if wait >= least or appearance.label.is_partial:
                    waits.append((wait, place))
            elif len(self._appearances) < MAX_APPEARANCES:
                return place
        for wait, place in sorted(waits, reverse=True):
            is_partial = views.is_partial(int(tracks.detection_indices[place]))
            if (wait >= PARTIAL_VIEW_WAITS * least or not is_partial) and _is_clear(tracks, place):
                return place
        return None

    def _blend(self, track_id: int, views: Views, row: int, time: float) -> None:
        view, old = views.of([row]).ravel(), self._appearances.get(track_id)
        if old and not old.label.is_partial:
            view = np.rint((1 - BLEND_RATE) * old.map + BLEND_RATE * view).astype(np.int8)
        is_partial = old is None and views.is_partial(row)
        label = AppearanceLabel(track_id=track_id, weights=self._weights, time=time, is_partial=is_partial)
        self._store(Appearance(label, view))

    def _store(self, appearance: Appearance) -> None:
        self._appearances[appearance.label.track_id] = appearance
        self._changed.add(appearance.label.track_id)


def _is_clear(tracks: Tracks, place: int) -> bool:
    if tracks.visible_shares[place] < MIN_CLEAR_SHARE:
        return False
    overlaps = iou_matrix(tracks.boxes[place : place + 1], tracks.boxes)[0]
    overlaps[place] = 0
    return bool(overlaps.max() <= MAX_CLEAR_OVERLAP)
