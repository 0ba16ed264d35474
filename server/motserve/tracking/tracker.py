"""The public tracker: one stream's state, and a frame's steps in order."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from motserve.tracking import sparse, steps
from motserve.tracking.checkpoint import Envelope, migrate
from motserve.tracking.checkpoint.sections import read_state, write_state
from motserve.tracking.detections import check_input, one_each
from motserve.tracking.errors import InputError
from motserve.tracking.matching import adaptive, motdt
from motserve.tracking.matching.context import ComparePairs, Context, ScoreBoxes
from motserve.tracking.matching.recall import recall
from motserve.tracking.motion.warp import check_camera_motion, check_frame_size, warp
from motserve.tracking.report import Columns, Tracks, describe, introduce
from motserve.tracking.settings import TrackerSettings, pack_rules
from motserve.tracking.state.classes import MAX_CLASS_MODELS, check_names, pack_groups, regroup, renumber_classes
from motserve.tracking.state.records import AXES, DETECTION, STEADY_RUN, ClassModel, StreamRecord
from motserve.tracking.state.table import TrackTable
from motserve_kernels.boxes import Box

ASSOCIATIONS = {"adaptive": adaptive.associate, "motdt": motdt.associate}
_STILL_CAMERA = np.empty((0, 3))
_NO_NEWS = np.empty(0, np.int64), np.empty((0, 4)), np.empty(0), np.empty(0, np.int64)
_WHOLE_FRAME = (-math.inf, -math.inf, math.inf, math.inf)


class Tracker:
    """Gives stable IDs to the detections of one stream. Trackers share nothing; call each from one thread at a time.

    Args:
        association: "adaptive" (self-adaptive IoU) or "motdt".
        frame_size: (width, height) in pixels. With it, a track that leaves the picture ends at once.
        settings: Thresholds and ages; the defaults suit most detectors.
        class_names: The name of each class ID, as a list or a dictionary. With them, a checkpoint carries over to a
            detector that numbers its classes differently.
        constants: Values in place of those in `constants.py`, for the script that fits them.
    """

    def __init__(
        self,
        association: str = "adaptive",
        frame_size: tuple[float, float] | None = None,
        settings: TrackerSettings | None = None,
        class_names: Sequence[str] | Mapping[int, str] = (),
        *,
        constants: Mapping[str, float] | None = None,
    ) -> None:
        if association not in ASSOCIATIONS:
            raise ValueError(f"association must be one of {', '.join(ASSOCIATIONS)}, got {association!r}")
        self.association = association
        self.settings = settings or TrackerSettings()
        self.class_names = check_names(class_names)
        self._header = steps.new_header(pack_rules(self.settings))
        self._clock, self._stream, self._rules = steps.records_of(self._header)
        for name, value in (constants or {}).items():
            self._rules[name] = value
        self._may_recall = bool(self.settings.appearance_weight > 0 and not self.settings.paper)
        self._groups = pack_groups(self.settings)
        self._wanted = np.array(list(self.settings.classes), np.int64)
        self._table = TrackTable()
        self._models = ClassModel.rows(MAX_CLASS_MODELS)
        self._frame_size: tuple[float, ...] = ()
        if frame_size is not None:
            self._resize(frame_size)

    def __setstate__(self, state: dict[str, object]) -> None:
        """In a copy, the three records must again be views of its own header."""
        vars(self).update(state)
        self._clock, self._stream, self._rules = steps.records_of(self._header)

    @property
    def time(self) -> float:
        """The last frame's time in seconds, as given or as counted on from the frame before."""
        return float(self._clock["time"])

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
        scene_cut: bool = False,
        region: ArrayLike | None = None,
        min_size: float = 0.0,
        score_boxes: ScoreBoxes | None = None,
        compare_pairs: ComparePairs | None = None,
    ) -> Tracks:
        """Take one frame's detections, even if there are none, and return the tracks to show.

        Args:
            boxes: N×4 (left, top, right, bottom) in pixels. A bad row is left out and named in `Tracks.rejected`.
            scores: N scores from 0 to 1. Include the low ones: they keep half-hidden objects tracked.
            time: Capture time in seconds. One that is missing, repeats, runs backward or comes in a burst counts as the
                stream's usual step, at first 1 / `settings.frame_rate`.
            class_ids: N classes, counted from 0.
            embeddings: N×D appearance vectors, with the same D in every frame.
            visible_shares: N shares from 0 to 1 of each object that is in view.
            frame_size: (width, height); when it changes, the tracks are scaled to the new size.
            camera_motion: 2×3 affine map from the previous frame's pixels to this one's.
            scene_cut: True if this frame shows another scene than the last. Every track then ends.
            region: (left, top, right, bottom) of the part of the frame that the detector saw. A track outside it is
                neither matched nor missed, and a box that its edge cuts off is left out.
            min_size: Nor is a track missed if the square root of its area is under this many pixels.
            score_boxes: Scores boxes on this frame. MOTDT calls it at most once, on predicted boxes.
            compare_pairs: Compares tracks with detections. "adaptive" calls it once for the hard pairs, and once for
                the objects that are about to get an ID, if there are any.

        Raises:
            InputError: An argument has the wrong shape or is out of range. The tracker is then unchanged.
                What one of the two functions raises passes through, and the frame is then not reported.
        """
        table, models, header, wanted = self._table, self._models, self._header, self._wanted
        given = check_input(boxes, scores, class_ids, visible_shares, embeddings)
        views = given[-1]
        embedding_size, known_size = views.shape[1], table.embeddings.shape[1]
        if embedding_size and known_size and embedding_size != known_size:
            raise InputError(f"this stream's embeddings have {known_size} values each, got {embedding_size}")
        edges = _WHOLE_FRAME if region is None else _inner_edges(region, frame_size or self._frame_size)
        seconds, affine = self._take_camera(time, frame_size, camera_motion)
        table.reserve(len(given[0]), embedding_size)
        if self.association != "adaptive":
            compare_pairs = None
        recalls = self._may_recall and (table.embeddings.shape[1] > 0 or compare_pairs is not None)

        tracks = table.live
        camera = seconds, affine, bool(scene_cut), edges, float(min_size)
        detections, pairs, rejected = steps.open_frame(tracks, models, header, self._groups, *camera, *given)
        helpers = self._stream, self._rules, score_boxes, compare_pairs
        context = Context(tracks, detections, pairs, (table.embeddings, views), models, *helpers)
        settled = ASSOCIATIONS[self.association](context)
        table.count, any_ready = steps.apply_matches(
            table.tracks, table.embeddings, table.count, models, header, wanted, detections, pairs, views
        )
        if recalls and any_ready:
            recall(context._replace(tracks=table.live))
        table.count, columns, any_new, ended_ids = steps.close_frame(
            table.live, table.embeddings, header, wanted, recalls, detections
        )
        return _as_tracks(columns, introduce(table.live) if any_new else _NO_NEWS, ended_ids, rejected, settled)

    def propagate(
        self,
        time: float | None = None,
        *,
        frame_size: tuple[float, float] | None = None,
        camera_motion: ArrayLike | None = None,
        scene_cut: bool = False,
    ) -> Tracks:
        """Take a frame on which no detector ran: the last update's tracks move on as predicted, and none is lost."""
        tracks = self._table.live
        seconds, affine = self._take_camera(time, frame_size, camera_motion)
        steps.advance(tracks, self._models, self._header, seconds, bool(scene_cut))
        if len(affine):
            warp(tracks, affine)
        sparse.hide_departed(tracks, self._stream)
        columns = describe(tracks, self._table.embeddings, np.empty(0, DETECTION))
        return _as_tracks(columns, _NO_NEWS, np.empty(0, np.int64), np.empty(0, np.int64), 0)

    def seconds_until(self, time: float | None) -> float:
        """Return the step that a frame of this time would be given. It is infinite at a gap that may end all tracks."""
        clock = np.array([self._clock])[0]
        return sparse.seconds_until(clock, self._stream, self._rules, math.nan if time is None else float(time))

    def survey(self) -> sparse.Survey:
        """Describe the tracks that are reported or were just detected, as of the last frame."""
        return sparse.survey(self._table.live, self._models, self._wanted)

    def follow(self, velocities: ArrayLike, deviations: ArrayLike) -> None:
        """Before a frame's `update` or `propagate`, take in how the objects have moved since the frame before.

        Args:
            velocities: A row for each track of `survey`, in pixels a second: of its centre across and down, without the
                camera's own motion, and of its width and height. NaN where it was not measured.
            deviations: The standard deviation of each.
        """
        given = np.array(velocities, np.float64, order="C"), np.array(deviations, np.float64, order="C")
        if not given[0].shape == given[1].shape == (shape := (sparse.count_surveyed(self._table.live), AXES)):
            raise InputError(f"velocities and deviations must have the shape {shape}, as the survey's boxes do")
        sparse.follow(self._table.live, *given)

    def stand_still(self, standing: ArrayLike) -> None:
        """Before a frame's `update` or `propagate`, say which tracks of `survey` have not changed in the picture.

        They stay where they are, and the frame does not count as time for which they went unseen.
        """
        given = np.array(standing, np.bool_)
        if given.shape != (shape := (sparse.count_surveyed(self._table.live),)):
            raise InputError(f"standing must have the shape {shape}, as the survey's IDs do")
        sparse.stand_still(self._table.live, given)

    def bytes_needed(self, detections: int = 0, embedding_size: int = 0) -> int:
        """Return the memory that the tracks take now, or after an update with so many detections."""
        return self._table.bytes_needed(detections, embedding_size)

    def checkpoint(self) -> bytes:
        """Return the whole state, about 0.6 kB a track with 64-value embeddings. The settings are not part of it."""
        return write_state(self._stream, self._clock, self._models, self._table, self.class_names)

    def restore(self, data: bytes, keep_appearance: bool = True) -> None:
        """Carry on from a checkpoint of this or any earlier release, exactly as its tracker would have.

        Pass `keep_appearance=False` if the embeddings now come from other weights: IDs and motion still carry on.
        If both trackers have `class_names`, each track keeps its class by name, and ends if that class is gone.

        Raises:
            CheckpointError: The data is damaged, out of range or from a later release.
        """
        stream, clock, models, table, class_names = read_state(Envelope(migrate(data)))
        if not keep_appearance:
            table = TrackTable(table.tracks)
            for name in ("same_distance", "other_distance"):
                stream[name] = StreamRecord.columns()[name].default
        if self.class_names:
            renumber_classes(table.live, models, class_names, self.class_names)
        regroup(table.live, self._groups)
        self._header["stream"], self._header["clock"] = stream, clock  # type: ignore[assignment]
        self._models, self._table = models, table
        self._frame_size = tuple(stream["frame_size"].tolist())

    def _resize(self, frame_size: tuple[float, float]) -> None:
        new_size, (width, height) = check_frame_size(frame_size), self._stream["frame_size"].tolist()
        if width and height:
            stretch = np.array([[new_size[0] / width, 0, 0], [0, new_size[1] / height, 0]])
            warp(self._table.live, stretch)
        self._stream["frame_size"] = self._frame_size = new_size

    def _take_camera(
        self, time: float | None, frame_size: tuple[float, float] | None, camera_motion: ArrayLike | None
    ) -> tuple[float, np.ndarray]:
        """Take on the frame's size, and return its time and the camera's motion as `steps.advance` wants them."""
        if time is not None and not math.isfinite(time):
            raise InputError(f"time must be finite, got {time}")
        affine = _STILL_CAMERA if camera_motion is None else check_camera_motion(camera_motion)
        if frame_size is not None and tuple(frame_size) != self._frame_size:
            self._resize(frame_size)
        return math.nan if time is None else float(time), affine


def _inner_edges(region: ArrayLike, frame_size: tuple[float, ...]) -> Box:
    """A region's edges. One that lies on the frame's border cuts off no more than the frame does, and is infinite."""
    left, top, right, bottom = one_each("region", region, 4).tolist()
    if not (left < right and top < bottom):
        raise InputError(f"region must be (left, top, right, bottom) and not empty, got {(left, top, right, bottom)}")
    width, height = frame_size if any(frame_size) else (math.inf, math.inf)
    is_inner = left > 0, top > 0, right < width, bottom < height
    left, top, right, bottom = np.where(is_inner, (left, top, right, bottom), _WHOLE_FRAME).tolist()
    return left, top, right, bottom


def _as_tracks(columns: Columns, news: Columns, ended_ids: np.ndarray, rejected: np.ndarray, settled: int) -> Tracks:
    embeddings = columns[-1]
    fields: Any = *columns[:-1], embeddings if embeddings.shape[1] else None, *news, ended_ids, rejected, settled
    return Tracks(*fields)


def warm_up() -> None:
    """Compile every step, or load it from the cache, so that no real frame waits for the compiler."""
    # Twins on one spot are a tie, which only the solver can break; an empty frame then leaves them to prediction.
    twins, frames = np.array([[0.0, 0.0, 50.0, 50.0]] * 2), STEADY_RUN + 1
    settings = TrackerSettings(without=["careful_births"])
    for association in ASSOCIATIONS:
        tracker = Tracker(association, (100, 100), settings)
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
        tracker.follow(*[tracker.survey().boxes] * 2)
        tracker.stand_still(tracker.survey().shown)
        tracker.seconds_until(None)
        tracker.propagate(frame_size=(2, 2))
        tracker.checkpoint()
