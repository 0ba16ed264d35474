"""The last stage: what a stream remembers from frame to frame, and how a frame changes it."""

import copy
import secrets
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np

from motserve.camera_motion import CameraMotion
from motserve.service import checkpoints
from motserve.service.appearances import split_appearances
from motserve.service.errors import FrameError, StreamError
from motserve.service.gallery import Gallery, Views
from motserve.service.job import Job
from motserve.tracking import CheckpointError, Tracker, TrackerSettings, Tracks
from motserve_client.frames import Size
from motserve_client.options import ASSOCIATIONS
from motserve_client.v1 import tracker_pb2 as pb
from motserve_engines import Detector, FrameResult, Matcher

ASSOCIATION_NAMES: dict[int, str] = {number: name for name, number in ASSOCIATIONS.items()}
THRESHOLDS = ("low_score", "high_score", "birth_score")
# A status travels in a header, whose size is limited.
MAX_NAME_QUOTED = 60
MAX_CLASSES_QUOTED = 2000


class TrackedState:
    """A stream's tracker and camera, new or from a checkpoint. A bad `Open` raises StreamError."""

    def __init__(
        self, request: pb.Open, detector: Detector | None, matcher: Matcher | None, max_checkpoint_bytes: int
    ) -> None:
        self._matcher = None if request.disable_fine_match else matcher
        self._manifest = detector.manifest if detector else None
        self._overrides = {field.name: value for field, value in request.thresholds.ListFields()}
        self._class_ids = self._find_classes(list(request.class_names))
        self._camera = None if request.fixed_camera else CameraMotion()
        self._is_new = not request.checkpoint
        self.appearance_dropped = False
        weights = checkpoints.weights_digest(detector.fingerprint if detector else "")
        if self._is_new:
            association = request.association or ASSOCIATIONS[getattr(self._manifest, "association", "adaptive")]
            epoch = secrets.token_bytes(checkpoints.EPOCH_BYTES)
            self._start(checkpoints.Header(epoch, weights, association, detector is None, 0))
            return
        try:
            appearances, rest = split_appearances(checkpoints.check_size(request.checkpoint, max_checkpoint_bytes))
            header, state = checkpoints.split_checkpoint(rest)
            self.appearance_dropped = header.weights != weights and not header.brings_detections
            self._start(header._replace(weights=weights, association=request.association or header.association))
            self._tracker.restore(state, keep_appearance=not self.appearance_dropped)
            if self._gallery and not self._gallery.restore(appearances):
                self.appearance_dropped = True
        except CheckpointError as error:
            raise StreamError(f"the checkpoint is refused ({error}); open without it to start a new epoch") from None

    def prime_camera(self, image: np.ndarray, source_size: Size | None) -> None:
        """Show the camera's estimator the last image before the checkpoint."""
        if self._camera:
            self._camera.estimate(image, source_size)

    def advance(self, job: Job) -> Tracks:
        """Track one frame. After a FrameError the state is as it was, just as a client's checkpoint is."""
        if self._is_new and job.brought_detections != self.header.brings_detections:
            self._start(self.header._replace(brings_detections=job.brought_detections))
        camera, motion = self._camera, None
        if camera and job.image is not None:
            camera = copy.copy(camera)
            motion = camera.estimate(job.image, job.source_size)
        if self._class_ids and job.detections and not job.brought_detections:
            job.detections = _of_classes(job.detections, self._class_ids)
        try:
            tracks = self._update(job, motion)
        except ValueError as error:
            raise FrameError(str(error)) from None
        self._camera, self._is_new = camera, False
        if job.frames_to_skip != self.header.frames_to_skip:
            self._set_header(self.header._replace(frames_to_skip=job.frames_to_skip))
        return tracks

    def checkpoint(self) -> tuple[bytes, dict[int, bytes]]:
        """The state after the last tracked frame, and by ID the appearances that changed since the last call."""
        return self._header_bytes + self._tracker.checkpoint(), self._gallery.take_changes() if self._gallery else {}

    def _update(self, job: Job, motion: np.ndarray | None) -> Tracks:
        found, gallery, views = job.detections, self._gallery, None
        if found is None:
            return self._tracker.propagate(job.time, frame_size=job.source_size, camera_motion=motion)
        if gallery and job.image is not None:
            views = Views(gallery.matcher, job.image, found.boxes, job.source_size)
        tracks = self._tracker.update(
            found.boxes,
            found.scores,
            job.time,
            class_ids=found.class_ids,
            embeddings=found.embeddings,
            visible_shares=found.visible_shares,
            frame_size=job.source_size,
            camera_motion=motion,
            score_boxes=found.score_boxes,
            compare_pairs=partial(gallery.compare, views) if gallery and views else None,
        )
        if gallery:
            gallery.forget(tracks.ended_ids)
            if views:
                gallery.refresh(views, tracks, self._tracker.time)
                job.fine_match_seconds, job.fine_match_crops = views.seconds, len(views.maps)
        return tracks

    def _start(self, header: checkpoints.Header) -> None:
        if header.association not in ASSOCIATION_NAMES:
            raise StreamError(f"association {header.association} is unknown")
        calibration = {}
        # A model's thresholds and classes say nothing about a client's own detector.
        if self._manifest and not header.brings_detections:
            calibration = {name: getattr(self._manifest.thresholds, name) for name in THRESHOLDS}
            calibration["class_groups"] = self._manifest.class_group_ids
        try:
            settings = TrackerSettings(**calibration | self._overrides)
        except ValueError as error:
            raise StreamError(str(error)) from None
        self._tracker = Tracker(ASSOCIATION_NAMES[header.association], settings=settings)
        is_adaptive = header.association == pb.ASSOCIATION_ADAPTIVE
        self._gallery = Gallery(self._matcher) if self._matcher and is_adaptive else None
        self._set_header(header)

    def _set_header(self, header: checkpoints.Header) -> None:
        self.header, self._header_bytes = header, checkpoints.write_header(header)

    def _find_classes(self, names: list[str]) -> list[int]:
        known = self._manifest.classes if self._manifest else ()
        if unknown := set(names) - set(known):
            offer = f"the model has: {', '.join(known)[:MAX_CLASSES_QUOTED]}" if known else "this server has no model"
            raise StreamError(f"there is no class {min(unknown)[:MAX_NAME_QUOTED]!r}; {offer}")
        return [known.index(name) for name in set(names)]


def _of_classes(found: FrameResult, class_ids: list[int]) -> FrameResult:
    kept = np.isin(found.class_ids, class_ids)
    columns: dict[str, Any] = {field.name: getattr(found, field.name) for field in fields(found)}
    columns.update((name, rows[kept]) for name, rows in columns.items() if isinstance(rows, np.ndarray))
    return FrameResult(**columns)
