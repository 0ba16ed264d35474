"""A frame's plan: no detection, or a rectangle and an input size."""

import math
from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np

from motserve.camera_motion import CameraMotion
from motserve.flow.boxes import Flow, measure_flow
from motserve.flow.thumbnails import Image
from motserve.plan import leads
from motserve.plan import rate as rates
from motserve.plan.looks import GOOD_SIDE, LEAST_SIDE, SURE_SIDE, WHOLE_FRAME, Inputs, Look
from motserve.plan.memory import LONG_AGO_SECONDS, Memory, Rate, read_movement, read_rate
from motserve.plan.motion import Frame, Motion
from motserve.plan.movement import RECENT_SECONDS, Mask, Movement, cells_of
from motserve.plan.targets import EXPLAINED_MARGIN, Choice, Targets, are_slow, at_rest, sides_of, swept
from motserve.tracking import Survey, Tracker, Tracks
from motserve.tracking.checkpoint import Envelope
from motserve_engines import FrameResult
from motserve_engines.manifest import DetectorManifest, Size

#: After this long, a detection that is due is of the whole frame. After the second, one is due whatever moves.
WHOLE_SECONDS = 1.0
IDLE_SECONDS = 2.0
#: Close looks are spaced to cost no more than the whole frame would, once in this many seconds.
CLOSE_SECONDS = 1.2
#: Each look at movement that finds nothing, as in snow, makes the next wait so much longer. Each whole frame keeps this
#: share of that wait, and a track that moves ends it.
PATIENCE_STEP_SECONDS = 0.03
PATIENCE_KEPT = 0.85
#: The same for a close look. That wait ends when one finds something.
CLOSE_PATIENCE_STEP_SECONDS = 0.05
#: A faint detection is looked into if its pixels have changed within this long.
LEAD_SECONDS = 2.5
#: A live frame that has waited this long leaves its detection to a later one, so that the stream catches up.
LATE_SECONDS = 0.1
#: But the tracks wait no longer than this. Past it, they lose more than they would by dropped frames.
OVERLOADED_SECONDS = 0.5

Purpose = Literal["whole", "usual", "close"]


class Plan(NamedTuple):
    """What to do with a frame."""

    look: Look | None
    """None if the detector does not run."""
    memory: Memory
    """As of this frame, before it is detected."""
    flow: Flow | None = None
    """For `Tracker.follow`."""
    standing: Mask | None = None
    """For `Tracker.stand_still`."""
    is_postponed: bool = False
    """Whether it goes undetected only because the server is behind."""
    purpose: Purpose = "whole"
    examined: Mask | None = None
    survey: Survey | None = None
    """The tracks before the look."""


class Planner:
    """Plans one stream's frames: one in every `interval` at full size, or with None whatever they need.

    It keeps nothing of them. Each frame takes the `Memory` of the one before through `plan` and `after`.
    """

    def __init__(
        self, manifest: DetectorManifest | None, interval: int | None, fixed_camera: bool, wanted: Collection[str] = ()
    ) -> None:
        self._manifest, self._interval, self._fixed_camera = manifest, interval, fixed_camera
        classes = manifest.classes if manifest else ()
        self._is_wanted = np.array([name in wanted or not wanted for name in classes], np.bool_)
        # A track from another model's checkpoint may have a class beyond these.
        self._is_rigid = np.array([*(name in rates.RIGID_CLASSES for name in classes), False])
        self._inputs: Inputs | None = None
        self.standing_look = WHOLE_FRAME if interval == 1 else None
        """The look of every frame, if that depends on nothing. Detections then need not wait for each other."""

    def start(self, checkpoint: bytes = b"", frames_to_skip: int = 0) -> Memory:
        """A new stream's memory, or that of a checkpoint, whose stream may have had another interval."""
        motion = Motion(None if self._fixed_camera else CameraMotion())
        if not checkpoint:
            return Memory(motion)
        envelope = Envelope(checkpoint)
        rate, movement = read_rate(envelope), read_movement(envelope)
        if self._interval:
            return Memory(motion, min(frames_to_skip, self._interval - 1))
        return Memory(motion, 0, rate, movement)

    def plan(self, memory: Memory, frame: Frame, tracker: Tracker, queued_seconds: float = 0.0) -> Plan:
        """Measure the next frame's motion, and decide. A live frame says how long it has been in the server.

        A frame with no thumbnail is one that is sure to have detections, the detector's or the client's.
        """
        before, motion = memory.motion, memory.motion.to(frame)
        if frame.thumbnail is None or frame.source_size is None:
            return Plan(WHOLE_FRAME, Memory(motion, memory.frames_to_skip))
        survey, seconds, size = tracker.survey(), tracker.seconds_until(frame.time), frame.source_size
        previous = before.thumbnail if before.is_comparable(motion) and 0 < seconds < math.inf else None
        movement = standing = flow = None
        if not self._interval:
            movement = _advanced(memory.movement, frame.thumbnail, motion, seconds if previous is not None else None)
            standing = at_rest(survey, movement, size)
        if previous is not None:
            tracks = survey.boxes, survey.missed, motion.affine, standing
            flow = measure_flow(previous, frame.thumbnail, seconds, size, *tracks)
        if movement is None or standing is None:
            plan = Plan(None if memory.frames_to_skip else WHOLE_FRAME, memory._replace(motion=motion), flow)
        else:
            rate = memory.rate or Rate()
            if flow is None or motion.scene_cut:
                rate = rate.advanced(min(seconds, IDLE_SECONDS), 1.0)
                rate = rate.model_copy(update={"since_whole_seconds": LONG_AGO_SECONDS})
            else:
                least_size = LEAST_SIDE / self._inputs_for(size).whole_scale
                rate = rate.advanced(seconds, rates.used_share(rate, survey, ~standing, flow, seconds, least_size))
            plan = Plan(None, Memory(motion, 0, rate, movement), flow, standing)
            targets = Targets(self._inputs_for(size), survey, standing, movement, min(seconds, IDLE_SECONDS))
            if chosen := self._choose(rate, targets, seconds, size):
                purpose, (look, examined) = chosen
                can_wait = rate.waited_seconds < OVERLOADED_SECONDS or purpose == "close"
                if queued_seconds > LATE_SECONDS and can_wait:
                    return plan._replace(is_postponed=True)
                plan = plan._replace(look=look, purpose=purpose, examined=examined, survey=survey)
        # The flow adds only noise to a detection if the step is long, or if the frame before had one too.
        is_fresh = seconds >= rates.SHORTEST_SECONDS or (memory.rate is not None and memory.rate.waited_seconds == 0)
        return plan._replace(flow=None) if plan.look and plan.purpose != "close" and is_fresh else plan

    def after(self, plan: Plan, tracker: Tracker, found: FrameResult | None, tracks: Tracks) -> Memory:
        """The memory once the tracker has taken the frame and its detections, and given these tracks."""
        motion, frames_to_skip, rate, movement = plan.memory
        if self._interval and motion.thumbnail is not None:
            return Memory(motion, (frames_to_skip - 1) % self._interval)
        if not (plan.look and found and rate and movement and (size := motion.source_size)):
            return plan.memory
        assert plan.examined is not None and plan.survey and motion.thumbnail is not None
        survey, whole_scale = tracker.survey(), self._inputs_for(size).whole_scale
        boxes, moves = swept(survey, -RECENT_SECONDS, EXPLAINED_MARGIN), ~are_slow(survey)
        explained = movement.under(boxes[moves | survey.awaited], size)
        movement = movement.taught(plan.examined & ~explained, movement.under(survey.boxes[moves & survey.shown], size))
        changes: dict[str, object] = {}
        if plan.purpose == "close":
            is_awaited = bool(survey.awaited.any())
            patience = min(rate.close_patience_seconds + CLOSE_PATIENCE_STEP_SECONDS, WHOLE_SECONDS)
            changes |= {"since_close_seconds": 0.0, "is_urgent": is_awaited, "close_turn": rate.close_turn + 1}
            changes["close_patience_seconds"] = patience if tracks.predicted.all() and not is_awaited else 0.0
        else:
            # A small box overlaps its prediction badly at any rate.
            is_clear = ~tracks.predicted & (sides_of(tracks.boxes) * whole_scale >= SURE_SIDE)
            rate = rates.restarted(rate, survey, is_clear, self._is_rigid.take(tracks.class_ids, mode="clip"))
        if plan.purpose == "whole":
            movement, changes["since_whole_seconds"] = movement.refreshed(cells_of(motion.thumbnail)), 0.0
        changes["patience_seconds"] = 0.0 if (moves & survey.shown).any() else _patience(rate, plan)
        sightings = self._sightings(plan.survey, found, movement, size)
        kept = leads.looked_at(rate.leads, plan.look.region) if plan.purpose == "close" else rate.leads
        changes["leads"] = leads.renewed(kept, sightings, survey.boxes) if motion.affine is None else ()
        return Memory(motion, 0, rate.model_copy(update=changes), movement)

    def _sightings(self, before: Survey, found: FrameResult, movement: Movement, size: Size) -> np.ndarray:
        """The boxes that become leads unless they have a track.

        They are of slow tracks, since others are found again by their movement, and of detections that have moved. A
        close look would show large ones no better.
        """
        has_moved = movement.has_changed(boxes := found.boxes.astype(np.float64), size, LEAD_SECONDS)
        slow = before.boxes[before.shown & before.wanted & are_slow(before)]
        boxes = np.concatenate([slow, boxes[has_moved & self._is_wanted[found.class_ids]]])
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        is_inside = ((centres > 1) & (centres < np.subtract(size, 1))).all(axis=1)
        return np.asarray(boxes[is_inside & (sides_of(boxes) * self._inputs_for(size).whole_scale < GOOD_SIDE)])

    def _choose(self, rate: Rate, targets: Targets, seconds: float, size: Size) -> tuple[Purpose, Choice] | None:
        if targets.has_tracks:
            is_due = rates.is_due(rate, seconds)
        else:
            is_due = rate.waited_seconds >= rates.SHORTEST_SECONDS + rate.patience_seconds and targets.has_movement
        if rate.since_whole_seconds >= (WHOLE_SECONDS if is_due else IDLE_SECONDS):
            return "whole", targets.whole()
        if is_due:
            return "usual", targets.usual(rate.turn)
        patience = 0.0 if rate.leads else rate.close_patience_seconds
        if rate.since_close_seconds >= CLOSE_SECONDS * self._inputs_for(size).cheap_share + patience:
            choice = targets.close(rate)
            return ("close", choice) if choice else None
        return None

    def _inputs_for(self, source_size: Size) -> Inputs:
        assert self._manifest
        if not self._inputs or self._inputs.source_size != source_size:
            self._inputs = Inputs(self._manifest, source_size)
        return self._inputs


def _patience(rate: Rate, plan: Plan) -> float:
    """After a look that leaves no track moving."""
    if plan.purpose == "whole":
        return PATIENCE_KEPT * rate.patience_seconds
    was_for_movement = plan.purpose == "usual" and plan.standing is not None and plan.standing.all()
    return min(rate.patience_seconds + PATIENCE_STEP_SECONDS * bool(was_for_movement), WHOLE_SECONDS)


def _advanced(movement: Movement | None, thumbnail: Image, motion: Motion, seconds: float | None) -> Movement:
    """The movement on this frame. `seconds` is None if it can't be compared with the one before."""
    cells = cells_of(thumbnail)
    if motion.affine is not None:
        return Movement.start(cells, is_moving=True)
    if movement is None or movement.ages.shape != cells.shape or seconds is None or motion.scene_cut:
        return Movement.start(cells)
    return movement.advanced(cells, seconds)
