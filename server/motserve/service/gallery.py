"""A stream's use of Fine-Match: the appearance that each track keeps, and comparing it with a frame's detections.

The network is the cost, so a detection is embedded only if a hard pair needs it or its track is due for a new view.
"""

import math
from collections.abc import Iterator
from itertools import islice
from time import perf_counter

import numpy as np

from motserve.service.appearances import MAX_APPEARANCES, Appearance
from motserve.service.checkpoints import weights_digest
from motserve.tracking import CheckpointError, Tracks
from motserve_client.frames import Size
from motserve_engines import Matcher
from motserve_kernels.boxes import iou_matrix

# These bound a frame's time. Further pairs go by motion, and further tracks wait for a later frame.
MAX_COMPARED_DETECTIONS = 32
MAX_COMPARED_PAIRS = 128
MAX_REFRESHES = 2

REFRESH_SECONDS = 0.5
# The share of an appearance that a new view replaces.
BLEND_RATE = 0.4
# A view that overlaps another track by more than this, or is less in sight, may show the wrong object.
MAX_CLEAR_OVERLAP = 0.2
MIN_CLEAR_SHARE = 0.7


class Views:
    """One frame's detections, each embedded when it is first needed."""

    def __init__(self, matcher: Matcher, image: np.ndarray, boxes: np.ndarray, source_size: Size | None) -> None:
        self._matcher, self._image, self._boxes, self._source_size = matcher, image, boxes, source_size
        self.maps: dict[int, np.ndarray] = {}
        self.seconds = 0.0
        """What Fine-Match has cost on this frame."""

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

    def restore(self, appearances: list[Appearance]) -> bool:
        """Take a checkpoint's appearances, or raise CheckpointError. Returns False if any is from other weights."""
        usable = [appearance for appearance in appearances if appearance.weights == self._weights]
        for appearance in usable:
            if len(appearance.map) != math.prod(self.matcher.shape) or not math.isfinite(appearance.time):
                raise CheckpointError(f"the appearance of track {appearance.track_id} has an impossible size or time")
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
            similarities[chosen] = self.matcher.compare(
                supports.reshape(-1, *self.matcher.shape), views.of(rows[chosen].tolist())
            )
        views.seconds += perf_counter() - started
        return similarities

    def refresh(self, views: Views, tracks: Tracks, time: float) -> None:
        """Let a few tracks take in their detections."""
        started = perf_counter()
        chosen = dict(islice(self._due(tracks, time), MAX_REFRESHES))
        if chosen:
            for track_id, view in zip(chosen, views.of(list(chosen.values())), strict=True):
                self._blend(track_id, view.ravel(), time)
        views.seconds += perf_counter() - started

    def forget(self, ended_ids: np.ndarray) -> None:
        """Drop the appearances of tracks that have ended."""
        for track_id in ended_ids.tolist():
            self._appearances.pop(track_id, None)
            self._changed.discard(track_id)

    def _due(self, tracks: Tracks, time: float) -> Iterator[tuple[int, int]]:
        """The ID and detection of each track that should take in a view: new ones first, then the longest waiting."""
        ids, rows = tracks.ids.tolist(), tracks.detection_indices.tolist()
        seen = [(place, self._appearances.get(ids[place])) for place, row in enumerate(rows) if row >= 0]
        new = [place for place, appearance in seen if appearance is None]
        for place in new[: MAX_APPEARANCES - len(self._appearances)]:
            yield ids[place], rows[place]
        # The absolute value, since a camera's clock may be set back.
        waits = [(abs(time - appearance.time), place) for place, appearance in seen if appearance is not None]
        for wait, place in sorted(waits, reverse=True):
            if wait >= REFRESH_SECONDS and _is_clear(tracks, place):
                yield ids[place], rows[place]

    def _blend(self, track_id: int, view: np.ndarray, time: float) -> None:
        if old := self._appearances.get(track_id):
            view = np.rint((1 - BLEND_RATE) * old.map + BLEND_RATE * view).astype(np.int8)
        self._store(Appearance(self._weights, track_id, time, view))

    def _store(self, appearance: Appearance) -> None:
        self._appearances[appearance.track_id] = appearance
        self._changed.add(appearance.track_id)


def _is_clear(tracks: Tracks, place: int) -> bool:
    overlaps = iou_matrix(tracks.boxes[place : place + 1], tracks.boxes)[0]
    overlaps[place] = 0
    return bool(tracks.visible_shares[place] >= MIN_CLEAR_SHARE and overlaps.max() <= MAX_CLEAR_OVERLAP)
