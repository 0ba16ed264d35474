"""What a stream remembers from frame to frame, and how a frame changes it."""

import copy
import secrets
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np

from motserve.camera_motion import CameraMotion
from motserve.session import checkpoint as checkpoints
from motserve.session.appearances import split_appearances
from motserve.session.errors import FrameError, OpenError
from motserve.session.gallery import Gallery, Views
from motserve.session.records import DecodedFrame, SessionOptions, StepResult
from motserve.tracking import CheckpointError, Tracker, TrackerSettings, Tracks
from motserve_engines import Detector, FrameResult, Matcher

THRESHOLDS = ("low_score", "high_score", "birth_score")
# A status travels in a header, whose size is limited.
MAX_NAME_QUOTED = 60
MAX_CLASSES_QUOTED = 2000


class Session:
    """A stream's tracker, camera and appearances, new or from a checkpoint. Bad options raise OpenError."""

    def __init__(
        self,
        options: SessionOptions,
        detector: Detector | None,
        matcher: Matcher | None,
        max_checkpoint_bytes: int,
        checkpoint: bytes = b"",
    ) -> None:
        self.options = options
        self._matcher = matcher if options.fine_match else None
        self._manifest = detector.manifest if detector else None
        self._class_ids = self._find_classes(list(options.class_names))
        self._camera = None if options.fixed_camera else CameraMotion()
        self._is_new = not checkpoint
        self.appearance_dropped = False
        weights = checkpoints.weights_digest(detector.fingerprint if detector else "")
        if self._is_new:
            association = options.association or getattr(self._manifest, "association", "adaptive")
            epoch = secrets.token_bytes(checkpoints.EPOCH_BYTES)
            self._start(checkpoints.Header(epoch, weights, association, detector is None, 0))
            return
        try:
            appearances, rest = split_appearances(checkpoints.check_size(checkpoint, max_checkpoint_bytes))
            header, state = checkpoints.split_checkpoint(rest)
            self.appearance_dropped = header.weights != weights and not header.brings_detections
            self._start(header._replace(weights=weights, association=options.association or header.association))
            self._tracker.restore(state, keep_appearance=not self.appearance_dropped)
            if self._gallery and not self._gallery.restore(appearances):
                self.appearance_dropped = True
        except CheckpointError as error:
            raise OpenError(f"the checkpoint is refused ({error}); open without it to start a new epoch") from None

    @property
    def reads_maps(self) -> bool:
        """Whether `step` scores boxes on the detector's maps, which must then be kept until it has run."""
        return self.header.association == "motdt"

    def prime_camera(self, frame: DecodedFrame) -> None:
        """Show the camera's estimator the last image before the checkpoint."""
        if self._camera and frame.image is not None:
            self._camera.estimate(frame.image, frame.source_size)

    def step(self, frame: DecodedFrame) -> StepResult:
        """Track one frame. After a FrameError the state is as it was, just as a client's checkpoint is."""
        if self._is_new and frame.brought_detections != self.header.brings_detections:
            self._start(self.header._replace(brings_detections=frame.brought_detections))
        camera, motion, found, views = self._camera, None, frame.detections, None
        if camera and frame.image is not None:
            camera = copy.copy(camera)
            motion = camera.estimate(frame.image, frame.source_size)
        if self._class_ids and found and not frame.brought_detections:
            found = _of_classes(found, self._class_ids)
        if self._gallery and found and frame.image is not None:
            views = Views(self._gallery.matcher, frame.image, found.boxes, frame.source_size)
        try:
            result = StepResult(self._associate(frame, found, motion, views))
        except ValueError as error:
            raise FrameError(str(error)) from None
        self._camera, self._is_new = camera, False
        if found:
            result.detection_count, result.visibility = len(found.scores), found.visibility
            result.rejected = result.tracks.rejected.tolist() if frame.brought_detections else ()
        if self._gallery:
            self._gallery.forget(result.tracks.ended_ids)
            if views:
                self._gallery.refresh(views, result.tracks, self._tracker.time)
                result.fine_match_seconds, result.fine_match_crops = views.seconds, len(views.maps)
        if self.options.with_checkpoints:
            header = checkpoints.write_header(self.header._replace(frames_to_skip=frame.frames_to_skip))
            result.checkpoint = header + self._tracker.checkpoint()
            result.appearances = self._gallery.take_changes() if self._gallery else {}
        return result

    def _associate(
        self, frame: DecodedFrame, found: FrameResult | None, motion: np.ndarray | None, views: Views | None
    ) -> Tracks:
        if found is None:
            return self._tracker.propagate(frame.time, frame_size=frame.source_size, camera_motion=motion)
        return self._tracker.update(
            found.boxes,
            found.scores,
            frame.time,
            class_ids=found.class_ids,
            embeddings=found.embeddings,
            visible_shares=found.visible_shares,
            frame_size=frame.source_size,
            camera_motion=motion,
            score_boxes=found.score_boxes,
            compare_pairs=partial(self._gallery.compare, views) if self._gallery and views else None,
        )

    def _start(self, header: checkpoints.Header) -> None:
        calibration = {}
        # A model's thresholds and classes say nothing about a client's own detector.
        if self._manifest and not header.brings_detections:
            calibration = {name: getattr(self._manifest.thresholds, name) for name in THRESHOLDS}
            calibration["class_groups"] = self._manifest.class_group_ids
        try:
            settings = TrackerSettings(**{**calibration, **self.options.tracker_settings})
        except ValueError as error:
            raise OpenError(str(error)) from None
        self._tracker = Tracker(header.association, settings=settings)
        self._gallery = Gallery(self._matcher) if self._matcher and header.association == "adaptive" else None
        self.header = header

    def _find_classes(self, names: list[str]) -> list[int]:
        known = self._manifest.classes if self._manifest else ()
        if unknown := set(names) - set(known):
            offer = f"the model has: {', '.join(known)[:MAX_CLASSES_QUOTED]}" if known else "this server has no model"
            raise OpenError(f"there is no class {min(unknown)[:MAX_NAME_QUOTED]!r}; {offer}")
        return [known.index(name) for name in set(names)]


def _of_classes(found: FrameResult, class_ids: list[int]) -> FrameResult:
    kept = np.isin(found.class_ids, class_ids)
    columns: dict[str, Any] = {field.name: getattr(found, field.name) for field in fields(found)}
    columns.update((name, rows[kept]) for name, rows in columns.items() if isinstance(rows, np.ndarray))
    return FrameResult(**columns)
