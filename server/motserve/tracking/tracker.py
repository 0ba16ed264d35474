"""The public tracker: one stream's state, and a frame's steps in order."""

import math

import numpy as np
from numpy.typing import ArrayLike

from motserve.tracking import adaptive, appearance, camera, lifecycle, motdt
from motserve.tracking.checkpoint import read_checkpoint, write_checkpoint
from motserve.tracking.detections import canonical_order, check_input, read_detections
from motserve.tracking.frame import ComparePairs, Frame, ScoreBoxes
from motserve.tracking.noise import correct_tracks
from motserve.tracking.pairs import find_pairs
from motserve.tracking.report import Tracks, choose_shown, describe, shown_rows
from motserve.tracking.scores import FIRST_TYPICAL_LOGIT, rate_detections
from motserve.tracking.settings import TrackerSettings, pack_groups, pack_rules
from motserve.tracking.table import DETECTION, STREAM, Record, Records, TrackTable, compiled

ASSOCIATIONS = {"adaptive": adaptive.associate, "motdt": motdt.associate}
MAX_INTERVAL_SECONDS = 1e6


@compiled
def _advance_clock(stream: Record, time: float, default_interval: float) -> None:
    """A time that is missing (NaN), repeats or runs backward counts as one more step like the last."""
    if stream.frames == 0:
        stream.interval = default_interval
    elif time > stream.time:
        stream.interval = min(time - stream.time, MAX_INTERVAL_SECONDS)
    stream.time = stream.time + stream.interval if math.isnan(time) else time
    stream.frames += 1


class Tracker:
    """Gives stable IDs to the detections of one stream. Trackers share nothing; call each from one thread at a time.

    Args:
        association: "adaptive" (self-adaptive IoU) or "motdt".
        frame_size: (width, height) in pixels. With it, a track that leaves the picture ends at once.
        settings: Thresholds and ages; the defaults suit most detectors.
    """

    def __init__(
        self,
        association: str = "adaptive",
        frame_size: tuple[float, float] | None = None,
        settings: TrackerSettings | None = None,
    ) -> None:
        if association not in ASSOCIATIONS:
            raise ValueError(f"association must be one of {', '.join(ASSOCIATIONS)}, got {association!r}")
        self.association = association
        self.settings = settings or TrackerSettings()
        self._rules = pack_rules(self.settings)
        self._groups = pack_groups(self.settings)
        self._table = TrackTable()
        self._stream = np.zeros(1, STREAM)[0]
        self._stream["typical_logit"] = FIRST_TYPICAL_LOGIT
        self._forget_distances()
        if frame_size is not None:
            self._resize(camera.check_frame_size(frame_size))

    def update(
        self,
        boxes: ArrayLike,
        scores: ArrayLike,
        time: float | None = None,
        *,
        class_ids: ArrayLike | None = None,
        embeddings: ArrayLike | None = None,
        visible_shares: ArrayLike | None = None,
        frame_size: tuple[float, float] | None = None,
        camera_motion: ArrayLike | None = None,
        score_boxes: ScoreBoxes | None = None,
        compare_pairs: ComparePairs | None = None,
    ) -> Tracks:
        """Take one frame's detections, even if there are none, and return the tracks to show.

        Args:
            boxes: N×4 (left, top, right, bottom) in pixels. A bad row is left out and named in `Tracks.rejected`.
            scores: N scores from 0 to 1. Include the low ones: they keep half-hidden objects tracked.
            time: Capture time in seconds. One that is missing, repeats or runs backward counts as one more step of
                the last length, at first 1 / `settings.frame_rate`.
            class_ids: N classes, counted from 0.
            embeddings: N×D appearance vectors, with the same D in every frame.
            visible_shares: N shares from 0 to 1 of each object that is in view.
            frame_size: (width, height); when it changes, the tracks are scaled to the new size.
            camera_motion: 2×3 affine map from the previous frame's pixels to this one's.
            score_boxes: Scores boxes on this frame. MOTDT calls it at most once, on predicted boxes.
            compare_pairs: Compares tracks with detections. "adaptive" calls it at most once, on the hard pairs.

        Raises:
            ValueError: An argument has the wrong shape or is out of range. The tracker is then unchanged.
        """
        table, stream, rules = self._table, self._stream, self._rules
        given = check_input(boxes, scores, class_ids, visible_shares, embeddings)
        embedding_size, known_size = given.embeddings.shape[1], table.looks.shape[1]
        if embedding_size and known_size and embedding_size != known_size:
            raise ValueError(f"this stream's embeddings have {known_size} values each, got {embedding_size}")
        self._advance(time, frame_size, camera_motion)

        detections, rejected = read_detections(*given[:4], canonical_order(given), self._groups, rules)
        rate_detections(detections, stream, rules)
        if embedding_size:
            appearance.normalise(given.embeddings)
        table.reserve(len(detections), embedding_size)

        tracks = table.tracks[: table.count]
        recalls = (embedding_size or known_size or compare_pairs is not None) and not self.settings.paper
        lost_seconds = self.settings.max_lost_seconds
        max_unseen = float(max(lost_seconds, self.settings.max_recall_seconds) if recalls else lost_seconds)
        pairs = find_pairs(tracks, detections, stream, rules, max_unseen)
        frame = Frame(
            tracks, detections, pairs, table.looks, given.embeddings, stream, rules, score_boxes, compare_pairs
        )
        settled = ASSOCIATIONS[self.association](frame)

        ended_ids = self._settle(frame, max_unseen)
        return self._report(detections, ended_ids, rejected, settled)

    def propagate(
        self,
        time: float | None = None,
        *,
        frame_size: tuple[float, float] | None = None,
        camera_motion: ArrayLike | None = None,
    ) -> Tracks:
        """Take a frame on which no detector ran: the last update's tracks move on as predicted, and none is lost."""
        self._advance(time, frame_size, camera_motion)
        return self._report(np.empty(0, DETECTION), np.empty(0, np.int64), np.empty(0, np.int64), 0)

    def checkpoint(self) -> bytes:
        """Return the whole state, about 0.5 kB a track with 64-value embeddings. The settings are not part of it."""
        return write_checkpoint(self._stream, self._table)

    def restore(self, data: bytes, keep_appearance: bool = True) -> None:
        """Carry on from a checkpoint, exactly as its tracker would have.

        Pass `keep_appearance=False` if the embeddings now come from other weights: IDs and motion still carry on.

        Raises:
            CheckpointError: The data is damaged, of another version or out of range.
        """
        self._stream, self._table = read_checkpoint(data, keep_appearance)
        if not keep_appearance:
            self._forget_distances()

    def _forget_distances(self) -> None:
        self._stream["same_distance"] = appearance.FIRST_SAME_DISTANCE
        self._stream["other_distance"] = appearance.FIRST_OTHER_DISTANCE

    def _resize(self, frame_size: tuple[float, float]) -> None:
        width, height = self._stream["frame_size"].tolist()
        if (width, height) != frame_size:
            if width and height:
                stretch = np.array([[frame_size[0] / width, 0, 0], [0, frame_size[1] / height, 0]])
                camera.warp(self._table.tracks[: self._table.count], stretch)
            self._stream["frame_size"] = frame_size

    def _advance(
        self, time: float | None, frame_size: tuple[float, float] | None, camera_motion: ArrayLike | None
    ) -> None:
        """Bring the tracks to this frame's time and pixels."""
        if time is not None and not math.isfinite(time):
            raise ValueError(f"time must be finite, got {time}")
        affine = None if camera_motion is None else camera.check_camera_motion(camera_motion)
        if frame_size is not None:
            self._resize(camera.check_frame_size(frame_size))
        tracks = self._table.tracks[: self._table.count]
        _advance_clock(self._stream, math.nan if time is None else float(time), 1 / self.settings.frame_rate)
        lifecycle.begin_frame(tracks, self._stream)
        if affine is not None:
            camera.warp(tracks, affine)

    def _settle(self, frame: Frame, max_unseen: float) -> np.ndarray:
        """Apply the matches, start and end tracks, and return the IDs that ended."""
        table, tracks, detections, stream, rules = (
            self._table,
            frame.tracks,
            frame.detections,
            frame.stream,
            frame.rules,
        )
        lifecycle.note_overlaps(frame.pairs, tracks, detections)
        correct_tracks(tracks, detections, stream, rules)
        lifecycle.update_tracks(tracks, detections, stream, rules)
        count = lifecycle.start_tracks(table.tracks, table.looks, table.count, detections, stream, rules)
        tracks = table.tracks[:count]
        if frame.embeddings.size:
            appearance.learn_distances(tracks, detections, table.looks, frame.embeddings, stream)
            appearance.update_looks(tracks, detections, table.looks, frame.embeddings, rules)
        choose_shown(tracks, stream, rules)
        table.count, ended_ids = lifecycle.end_tracks(tracks, table.looks, max_unseen)
        return ended_ids

    def _report(self, detections: Records, ended_ids: np.ndarray, rejected: np.ndarray, settled: int) -> Tracks:
        tracks = self._table.tracks[: self._table.count]
        rows = shown_rows(tracks)
        looks = None
        if self._table.looks.shape[1]:
            looks = self._table.looks[rows]
            appearance.normalise(looks)
        ids, boxes, scores, class_ids, predicted, indices, shares = describe(rows, tracks, detections)
        return Tracks(ids, boxes, scores, class_ids, predicted, indices, shares, looks, ended_ids, rejected, settled)


def warm_up() -> None:
    """Compile every step, or load it from the cache, so that no real frame waits for the compiler."""
    # Twins on one spot are a tie, which only the solver can break; an empty frame then leaves them to prediction.
    twins, frames = np.array([[0.0, 0.0, 10.0, 10.0]] * 2), motdt.MIN_RUN + 1
    for association in ASSOCIATIONS:
        tracker = Tracker(association)
        for count in [len(twins)] * frames + [0]:
            tracker.update(
                twins[:count],
                np.ones(count),
                embeddings=np.ones((count, 1)),
                camera_motion=np.eye(2, 3),
                score_boxes=lambda boxes, _: np.ones(len(boxes)),
            )
