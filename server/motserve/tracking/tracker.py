"""The public tracker: one stream's state, and a frame's steps in order."""

import math

import numpy as np
from numpy.typing import ArrayLike

from motserve.tracking import adaptive, appearance, camera, motdt, steps
from motserve.tracking.checkpoint import read_checkpoint, write_checkpoint
from motserve.tracking.detections import check_input
from motserve.tracking.frame import ComparePairs, Frame, ScoreBoxes
from motserve.tracking.noise import FIRST_PACE
from motserve.tracking.report import Columns, Tracks, describe
from motserve.tracking.scores import FIRST_TYPICAL_LOGIT
from motserve.tracking.settings import TrackerSettings, pack_groups, pack_rules
from motserve.tracking.table import DETECTION, STREAM, TrackTable

ASSOCIATIONS = {"adaptive": adaptive.associate, "motdt": motdt.associate}
_STILL_CAMERA = np.empty((0, 3))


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
        self._may_recall = bool(self.settings.appearance_weight > 0 and not self.settings.paper)
        self._groups = pack_groups(self.settings)
        self._table = TrackTable()
        self._stream = np.zeros(1, STREAM)[0]
        self._stream["typical_logit"] = FIRST_TYPICAL_LOGIT
        self._stream["agility"] = self._stream["jitter"] = 1.0
        self._stream["pace"] = FIRST_PACE**2
        self._forget_distances()
        self._frame_size: tuple[float, ...] = ()
        if frame_size is not None:
            self._resize(frame_size)

    @property
    def time(self) -> float:
        """The last frame's time in seconds, as given or as counted on from the frame before."""
        return float(self._stream["time"])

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
                What one of the two functions raises passes through, and leaves the tracks predicted but unmatched.
        """
        table, stream, rules = self._table, self._stream, self._rules
        given = check_input(boxes, scores, class_ids, visible_shares, embeddings)
        views = given[-1]
        embedding_size, known_size = views.shape[1], table.looks.shape[1]
        if embedding_size and known_size and embedding_size != known_size:
            raise ValueError(f"this stream's embeddings have {known_size} values each, got {embedding_size}")
        seconds, affine = self._take_camera(time, frame_size, camera_motion)
        table.reserve(len(given[0]), embedding_size)
        tracks, looks = table.tracks[: table.count], table.looks
        compares = compare_pairs is not None and self.association == "adaptive"
        recalls = self._may_recall and (looks.shape[1] > 0 or compares)

        detections, pairs, rejected = steps.open_frame(
            tracks, stream, rules, self._groups, seconds, affine, recalls, *given
        )
        frame = Frame(tracks, detections, pairs, looks, views, stream, rules, recalls, score_boxes, compare_pairs)
        settled = ASSOCIATIONS[self.association](frame)
        table.count, ended_ids, columns = steps.close_frame(
            table.tracks, looks, table.count, stream, rules, recalls, detections, pairs, views
        )
        return _as_tracks(columns, ended_ids, rejected, settled)

    def propagate(
        self,
        time: float | None = None,
        *,
        frame_size: tuple[float, float] | None = None,
        camera_motion: ArrayLike | None = None,
    ) -> Tracks:
        """Take a frame on which no detector ran: the last update's tracks move on as predicted, and none is lost."""
        tracks = self._table.tracks[: self._table.count]
        steps.advance(tracks, self._stream, self._rules, *self._take_camera(time, frame_size, camera_motion))
        columns = describe(tracks, self._table.looks, np.empty(0, DETECTION))
        return _as_tracks(columns, np.empty(0, np.int64), np.empty(0, np.int64), 0)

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
        self._frame_size = tuple(self._stream["frame_size"].tolist())
        if not keep_appearance:
            self._forget_distances()

    def _forget_distances(self) -> None:
        self._stream["same_distance"] = appearance.FIRST_SAME_DISTANCE
        self._stream["other_distance"] = appearance.FIRST_OTHER_DISTANCE

    def _resize(self, frame_size: tuple[float, float]) -> None:
        new_size, (width, height) = camera.check_frame_size(frame_size), self._stream["frame_size"].tolist()
        if width and height:
            stretch = np.array([[new_size[0] / width, 0, 0], [0, new_size[1] / height, 0]])
            camera.warp(self._table.tracks[: self._table.count], stretch)
        self._stream["frame_size"] = self._frame_size = new_size

    def _take_camera(
        self, time: float | None, frame_size: tuple[float, float] | None, camera_motion: ArrayLike | None
    ) -> tuple[float, np.ndarray]:
        """Take on the frame's size, and return its time and the camera's motion as `steps.advance` wants them."""
        if time is not None and not math.isfinite(time):
            raise ValueError(f"time must be finite, got {time}")
        affine = _STILL_CAMERA if camera_motion is None else camera.check_camera_motion(camera_motion)
        if frame_size is not None and tuple(frame_size) != self._frame_size:
            self._resize(frame_size)
        return math.nan if time is None else float(time), affine


def _as_tracks(columns: Columns, ended_ids: np.ndarray, rejected: np.ndarray, settled: int) -> Tracks:
    embeddings = columns[-1]
    return Tracks(*columns[:-1], embeddings if embeddings.shape[1] else None, ended_ids, rejected, settled)


def warm_up() -> None:
    """Compile every step, or load it from the cache, so that no real frame waits for the compiler."""
    # Twins on one spot are a tie, which only the solver can break; an empty frame then leaves them to prediction.
    twins, frames = np.array([[0.0, 0.0, 10.0, 10.0]] * 2), motdt.MIN_RUN + 1
    for association in ASSOCIATIONS:
        tracker = Tracker(association, frame_size=(100, 100))
        for count in [len(twins)] * frames + [0]:
            tracker.update(
                twins[:count],
                np.ones(count),
                embeddings=np.ones((count, 1)),
                camera_motion=np.eye(2, 3),
                score_boxes=lambda boxes, _: np.ones(len(boxes)),
            )
        # With no embeddings to decide it, the tie goes to Fine-Match.
        tracker.update(twins, np.ones(len(twins)), compare_pairs=lambda ids, _: np.ones(len(ids)))
        tracker.propagate(frame_size=(2, 2))
