"""A track's way through its states: it earns an ID, is lost, is found again, and is removed."""

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.matching.calibration import may_start_track, may_start_when_moving
from motserve.tracking.settings import Rules
from motserve.tracking.state import rest
from motserve.tracking.state.classes import is_wanted, vote_class
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import (
    AXES,
    MAX_COUNT,
    MAX_STATE,
    NONE,
    STEADY_RUN,
    ClassModel,
    Detection,
    Embeddings,
    State,
    StreamRecord,
    Track,
    as_box,
    corners,
    put_box,
)
from motserve_kernels.boxes import iou

#: A detection that may start a track adds at least this much evidence, so a steady object is confirmed in the end.
MIN_EVIDENCE = 0.04
#: An object has moved once it is this many sizes from its first box. A faint one must go a whole size, and steadily.
MOVED_SIZES = 0.25
#: MOTS, section 3.4: a lost track within this many frames' travel of a border is leaving.
LEAVING_FRAMES = 2.0
LEAVING_SPEED = 0.5  # sizes a second; anything slower is standing by the border


@compiled
def travel(track: Track) -> float:
    """Return how many sizes a new track has moved. Both of two opposite edges must, or its box only changed shape."""
    box, furthest = corners(track), 0.0
    for axis in range(2):
        low, high = box[axis] - track.first_box[axis], box[axis + 2] - track.first_box[axis + 2]
        if low * high > 0:
            furthest = max(furthest, min(abs(low), abs(high)) / track.position[2 + axis])
    return furthest


@compiled
def _has_earned_id(track: Track, detection: Detection, model: ClassModel, rules: Rules) -> bool:
    """Add a detection to the evidence that a new track is real, and return whether that is now enough."""
    score, is_strong, moved = detection.calibrated_score, may_start_track(detection, rules), travel(track)
    if is_strong and track.state == State.FAINT:
        track.state, track.calibrated_score, track.on_trial = State.TENTATIVE, score, score >= rules.birth_level
    # Most false detections stand still.
    is_credible = moved > MOVED_SIZES or detection.score >= rules.still_birth_score
    if track.state == State.TENTATIVE:
        evidence = max(score, MIN_EVIDENCE) if is_strong else score
        track.evidence += evidence if is_credible else min(evidence, 0.0)
    if rules.instant_births and track.on_trial and model.birth_trust >= rules.instant_trust and is_credible:
        return True
    if not rules.careful_births:
        return track.state == State.TENTATIVE and track.hits > 1
    if rules.faint_births and moved > 1 and track.run >= STEADY_RUN and may_start_when_moving(track, rules):
        return True
    # Any two boxes can be joined across a miss or a leap. It takes a third to show that they are one object.
    is_one_object = not detection.leap and (track.run > 1 or track.hits > 2)
    # A detector is taken at its word until one of its tracks has proved false.
    needed = rules.confirming_evidence if model.false_starts else 0.0
    return track.state == State.TENTATIVE and is_one_object and is_credible and track.evidence >= needed


@compiled
def _take_detection(track: Track, detection: Detection, rules: Rules) -> None:
    if rules.rest_memory:
        rest.note_rest(track, detection)
    track.hits, track.run = min(track.hits + 1, MAX_COUNT), min(track.run + 1, MAX_COUNT)
    track.misses, track.unseen_seconds, track.score = 0, 0.0, detection.score
    track.calibrated_score += rules.running_rate * (detection.calibrated_score - track.calibrated_score)
    vote_class(track, detection)
    box = corners(detection)
    if track.id > 0:
        track.state = State.TRACKED
    elif track.first_seconds > rules.max_lost_seconds and iou(box, as_box(track.first_box)) >= rest.REST_OVERLAP:
        track.first_seconds = 0.0  # It has stood here all this time, so its path has yet to begin.
        put_box(track.first_box, box)


@compiled
def _is_leaving(track: Track, stream: StreamRecord) -> bool:
    """Movement-aware deletion: is the box about to cross a border that it moves toward?"""
    for axis in range(2):
        side, velocity = track.position[2 + axis], track.velocity[axis]
        ahead = track.position[axis] + LEAVING_FRAMES * stream.update_seconds * velocity
        room = ahead if velocity < 0 else stream.frame_size[axis] - ahead
        if stream.frame_size[axis] > 0 and room < side / 2 and abs(velocity) > LEAVING_SPEED * side:
            return True
    return False


@compiled
def _take_miss(track: Track, model: ClassModel, stream: StreamRecord, rules: Rules) -> None:
    track.misses = min(track.misses + 1, MAX_COUNT)
    if track.supported:
        return
    track.run = 0
    if track.state == State.TENTATIVE:
        model.false_starts += track.misses == 1
        track.evidence -= rules.confirming_evidence / 2
        if track.evidence < 0 or not rules.careful_births:
            track.state, track.evidence = State.FAINT, 0.0
    if track.state == State.FAINT and (track.misses >= STEADY_RUN or not rules.faint_births):
        track.state = State.REMOVED
    elif track.state == State.TRACKED:
        track.state = State.LEFT if _is_leaving(track, stream) else State.LOST
        rest.park(track)


@compiled
def update_tracks(
    tracks: Rows[Track],
    detections: Rows[Detection],
    models: Rows[ClassModel],
    stream: StreamRecord,
    rules: Rules,
    wanted: np.ndarray,
) -> bool:
    """Book each track's match or miss. Return whether a new track is now ready for an ID."""
    any_ready = False
    for track in tracks:
        if track.overlooked and track.detection == NONE:
            continue
        model = models[track.model]
        if track.on_trial:
            model.birth_trust += rules.running_rate * ((track.detection != NONE) - model.birth_trust)
            track.on_trial = False
        if track.detection == NONE:
            _take_miss(track, model, stream, rules)
            continue
        detection = detections[track.detection]
        _take_detection(track, detection, rules)
        if track.id == 0 and _has_earned_id(track, detection, model, rules) and is_wanted(track.class_id, wanted):
            track.state, any_ready = State.READY, True
    return any_ready


@compiled
def confirm(tracks: Rows[Track], stream: StreamRecord) -> None:
    """Give each track that is ready the next ID."""
    for track in tracks:
        if track.state == State.READY:
            stream.last_id += 1
            track.id, track.state = stream.last_id, State.TRACKED


@compiled
def _has_ended(track: Track, stream: StreamRecord, rules: Rules, recalls: bool) -> bool:
    for axis in range(AXES):
        uncertainty = track.position_variance[axis] + track.velocity_variance[axis]
        if not (abs(track.position[axis]) + abs(track.velocity[axis]) < MAX_STATE and uncertainty < MAX_STATE**2):
            return True
    recall_seconds = rules.max_recall_seconds if recalls and track.id > 0 else 0.0
    is_forgotten = track.misses > 0 and track.unseen_seconds > max(rest.lifetime(track, stream, rules), recall_seconds)
    return is_forgotten or track.state == State.REMOVED


@compiled
def end_tracks(
    tracks: Rows[Track], track_embeddings: Embeddings, stream: StreamRecord, rules: Rules, recalls: bool
) -> tuple[int, np.ndarray]:
    """Close the table up over the tracks that have ended. Return the new count and the IDs that ended."""
    ended_ids = np.empty(len(tracks), np.int64)
    count = ended = 0
    for index, track in enumerate(tracks):
        if not _has_ended(track, stream, rules, recalls):
            if count < index:
                tracks[count] = track
                for column in range(track_embeddings.shape[1]):
                    track_embeddings[count, column] = track_embeddings[index, column]
            count += 1
        elif track.id > 0:
            ended_ids[ended] = track.id
            ended += 1
    return count, ended_ids[:ended]
