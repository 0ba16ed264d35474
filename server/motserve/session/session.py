"""What a stream remembers from frame to frame, and how a frame changes it."""

import math
import secrets
from collections.abc import Sequence
from functools import partial
from typing import Any

from motserve.plan import WHOLE_FRAME, Memory, Plan, Planner
from motserve.session.checkpoint import EPOCH_BYTES, SessionState, read_sections, weights_digest, write_state
from motserve.session.errors import FrameError, OpenError, TooLargeError
from motserve.session.gallery import Gallery, Views
from motserve.session.migration import migrate
from motserve.session.options import check_options, merge_thresholds
from motserve.session.records import DecodedFrame, SessionOptions, StepResult
from motserve.tracking import CheckpointError, InputError, Tracker, TrackerSettings, Tracks
from motserve_engines import Detector, FrameResult, Matcher
from motserve_engines.manifest import BoxDetectorManifest, Thresholds
from motserve_engines.third_party.coco import class_advice

# A status travels in a header, whose size is limited.
MAX_NAME_QUOTED = 60
MAX_CLASSES_QUOTED = 2000


class Session:
    """A stream's tracker, camera and appearances, new or from a checkpoint. Bad options raise OpenError."""

    state: SessionState
    _gallery: Gallery | None
    _checkpoint: bytes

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
        self._model_thresholds = (
            merge_thresholds(detector.manifest.thresholds, options.tracker_settings) if detector else {}
        )
        self._class_ids = self._find_classes(list(options.class_names))
        self.planner = Planner(self._manifest, options.detection_interval, options.fixed_camera, options.class_names)
        self._memory = self.planner.start()
        self._is_new = not checkpoint
        self._last_id, self._checkpoint_time = 0, -math.inf
        self.appearance_dropped = False
        self._max_checkpoint_bytes = max_checkpoint_bytes
        weights = weights_digest(detector.fingerprint if detector else "")
        if checkpoint:
            try:
                self._restore(checkpoint, weights)
            except CheckpointError as error:
                raise OpenError(f"the checkpoint is refused ({error}); open without it to start a new epoch") from None
        else:
            epoch = secrets.token_hex(EPOCH_BYTES)
            association: Any = options.association or getattr(self._manifest, "association", "adaptive")
            self._start(
                SessionState(epoch=epoch, weights=weights, association=association, brings_detections=not detector)
            )

    @property
    def reads_maps(self) -> bool:
        """Whether `step` scores boxes on the detector's maps, which must then be kept until it has run."""
        return self.state.association == "motdt"

    @property
    def low_score(self) -> float | None:
        """The least score that the detector should report."""
        return self._model_thresholds.get("low_score")

    def bytes_needed(self, brought: FrameResult | None = None) -> int:
        """About how much memory it takes once it has stepped a frame that brings these detections."""
        count = len(brought.scores) if brought else 0
        embedding_size = brought.embeddings.shape[1] if brought and brought.embeddings is not None else 0
        tracks = self._tracker.bytes_needed(count, embedding_size)
        # The tracker's buffers have room for twice the tracks that a checkpoint holds.
        checkpoint = max(len(self._checkpoint), tracks // 2) if self.options.with_checkpoints else 0
        return tracks + checkpoint + self._memory.held_bytes + (self._gallery.max_bytes if self._gallery else 0)

    def check_options(self) -> None:
        """Raise OpenError for an option that could have no effect, as far as that is known before any frame."""
        is_undecided = self._is_new or self.state.brings_detections
        has_appearance = is_undecided or self._detector_gives_appearance()
        check_options(self.options, self.state.association, self.state.brings_detections, has_appearance)

    def check_first_frames(self, brought: FrameResult | None, has_image: bool) -> bool:
        """The same for a new stream of frames like this one. Returns False if it takes another frame to tell."""
        if brought is None:
            is_undecided, has_appearance = False, self._manifest is None or self._detector_gives_appearance()
        else:
            is_undecided = not len(brought.scores)
            has_appearance = is_undecided or brought.embeddings is not None or (has_image and bool(self._gallery))
        check_options(self.options, self.state.association, brought is not None, has_appearance)
        return not is_undecided

    def use_matcher(self, matcher: Matcher | None) -> None:
        """Compare appearances with this matcher from now on, starting with none, if the association can use them."""
        self._matcher = matcher
        self._gallery = Gallery(matcher) if matcher and self.state.association == "adaptive" else None

    def prime_camera(self, frame: DecodedFrame) -> None:
        """Show it the last image before the checkpoint, from which the next one's motion is measured."""
        self._memory = self._memory._replace(motion=self._memory.motion.to(frame))

    def plan(self, frame: DecodedFrame, queued_seconds: float = 0.0) -> Plan:
        """Say what the detector is to see of the next frame, if anything. This changes nothing."""
        return self.planner.plan(self._memory, frame, self._tracker, queued_seconds)

    def step(self, frame: DecodedFrame, plan: Plan | None = None) -> StepResult:
        """Track one frame. One that was sure to have detections needs no plan beforehand.

        If it raises, the state is that of the last checkpoint, as it is for the client.
        """
        if self._is_new and frame.brought_detections != self.state.brings_detections:
            self._start(self.state.model_copy(update={"brings_detections": frame.brought_detections}))
        plan, found, views = plan or self.plan(frame), frame.detections, None
        if self._gallery and found and frame.image is not None:
            views = Views(self._gallery.matcher, frame.image, found.boxes, frame.source_size)
        try:
            tracks = self._associate(frame, plan, views)
            memory = self.planner.after(plan, self._tracker, found, tracks)
            checkpoint = self._write_checkpoint(memory)
            if self._gallery:
                self._gallery.forget(tracks.ended_ids)
                if views:
                    self._gallery.refresh(views, tracks, self._tracker.time, is_sparse=frame.thumbnail is not None)
        except InputError as error:
            raise FrameError(str(error)) from None
        except Exception:
            if self.options.with_checkpoints:
                self._tracker.restore(self._checkpoint)
            raise
        self._memory, self._checkpoint, self._is_new = memory, checkpoint, False
        result = StepResult(tracks)
        if found:
            result.detection_count, result.visibility = len(found.scores), found.visibility
            result.rejected = tracks.rejected.tolist() if frame.brought_detections else ()
        else:
            survey = self._tracker.survey()
            result.missed, result.is_postponed = survey.missed[survey.shown], plan.is_postponed
        if views:
            result.fine_match_seconds, result.fine_match_crops = views.seconds, len(views.maps)
        if checkpoint and self._is_checkpoint_due(tracks, frame.checkpoint_interval):
            result.checkpoint, result.appearances = checkpoint, self._gallery.take_changes() if self._gallery else {}
        return result

    def _detector_gives_appearance(self) -> bool:
        return self._gallery is not None or not isinstance(self._manifest, BoxDetectorManifest)

    def _is_checkpoint_due(self, tracks: Tracks, interval: float) -> bool:
        """An ID that begins or ends is always followed by one, so that none is given out or ended twice."""
        last_id = int(tracks.ids.max(initial=self._last_id)) if interval else self._last_id
        is_recent = 0 <= self._tracker.time - self._checkpoint_time < interval
        if is_recent and last_id == self._last_id and not len(tracks.ended_ids):
            return False
        self._last_id, self._checkpoint_time = last_id, self._tracker.time
        return True

    def _associate(self, frame: DecodedFrame, plan: Plan, views: Views | None) -> Tracks:
        motion, look = plan.memory.motion, plan.look or WHOLE_FRAME
        if plan.standing is not None:
            self._tracker.stand_still(plan.standing)
        if plan.flow:
            self._tracker.follow(plan.flow.velocities, plan.flow.deviations)
        if (found := frame.detections) is None:
            return self._tracker.propagate(
                frame.time, frame_size=frame.source_size, camera_motion=motion.affine, scene_cut=motion.scene_cut
            )
        return self._tracker.update(
            found.boxes,
            found.scores,
            frame.time,
            class_ids=found.class_ids,
            embeddings=found.embeddings,
            visible_shares=found.visible_shares,
            frame_size=frame.source_size,
            camera_motion=motion.affine,
            scene_cut=motion.scene_cut,
            region=look.region,
            min_size=look.min_size,
            score_boxes=found.score_boxes,
            compare_pairs=partial(self._gallery.compare, views) if self._gallery and views else None,
        )

    def _write_checkpoint(self, memory: Memory) -> bytes:
        """All sections but the appearances. Raises FrameError rather than give one that `_restore` would refuse."""
        if not self.options.with_checkpoints:
            return b""
        checkpoint = write_state(self.state, memory.frames_to_skip) + memory.write() + self._tracker.checkpoint()
        size = len(checkpoint) + (self._gallery.max_bytes if self._gallery else 0)
        if size > self._max_checkpoint_bytes:
            raise TooLargeError(f"a checkpoint of {size:,} bytes", "max_checkpoint_bytes", self._max_checkpoint_bytes)
        return checkpoint

    def _restore(self, checkpoint: bytes, weights: str) -> None:
        if len(checkpoint) > (limit := self._max_checkpoint_bytes):
            raise CheckpointError(
                f"it has {len(checkpoint):,} bytes, over the server's max_checkpoint_bytes of {limit:,}"
            )
        checkpoint = migrate(checkpoint)
        state, appearances = read_sections(checkpoint)
        self._memory = self.planner.start(checkpoint, state.frames_to_skip)
        self.appearance_dropped = state.weights != weights and not state.brings_detections
        association = self.options.association or state.association
        self._start(state.model_copy(update={"weights": weights, "association": association}))
        self._tracker.restore(checkpoint, keep_appearance=not self.appearance_dropped)
        self._checkpoint = self._tracker.checkpoint()
        if self._gallery and not self._gallery.restore(appearances):
            self.appearance_dropped = True

    def _start(self, state: SessionState) -> None:
        given = self.options.tracker_settings
        class_names: Sequence[str] = ()
        # A model's thresholds and classes say nothing about a client's own detector.
        if self._manifest and not state.brings_detections:
            classes = {"class_groups": self._manifest.class_group_ids, "classes": self._class_ids}
            defaults, class_names = self._model_thresholds | classes, self._manifest.classes
        else:
            defaults = merge_thresholds(Thresholds(), given)
        try:
            TrackerSettings(**given)  # So that an error names the setting that was given, and not one that follows it.
            settings = TrackerSettings(**{**defaults, **given})
        except ValueError as error:
            raise OpenError(str(error)) from None
        self._tracker = Tracker(state.association, settings=settings, class_names=class_names)
        self._checkpoint = self._tracker.checkpoint()
        self.state = state
        self.use_matcher(self._matcher)

    def _find_classes(self, names: list[str]) -> list[int]:
        known = self._manifest.classes if self._manifest else ()
        if unknown := set(names) - set(known):
            name = min(unknown)[:MAX_NAME_QUOTED]
            offer = f"the model has: {', '.join(known)[:MAX_CLASSES_QUOTED]}. {class_advice(name, known)}"
            raise OpenError(f"there is no class {name!r}; {offer if known else 'this server has no model'}")
        return [known.index(name) for name in set(names)]
