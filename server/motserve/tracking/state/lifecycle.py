"""A track's life after its birth: confirmed with an ID, lost, found again, and ended."""

import math

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.matching.calibration import may_start_track
from motserve.tracking.settings import Rules
from motserve.tracking.state import rest
from motserve.tracking.state.classes import is_wanted, vote_class
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import (
    AXES,
    BASE_WINDOW,
    MAX_STATE,
    NONE,
    ClassModel,
    Detection,
    Embeddings,
    Pair,
    StreamRecord,
    Track,
    corners,
)
from motserve_kernels.boxes import iou

MAX_COUNT = 60_000  # frame counters stop here, short of overflowing
#: A detection that may start a track adds at least this much evidence, so a steady object is confirmed in the end.
MIN_EVIDENCE = 0.04
#: A new track moves if its speed is over this many sizes a second, and this many of its own standard deviations.
MOVING_SPEED = 0.3
MOVING_DEVIATIONS = 2.0
#: MOTS, section 3.4: a lost track within this many frames' travel of a border is leaving, and is soon deleted.
LEAVING_FRAMES = 2.0
LEAVING_SECONDS = 0.1
LEAVING_SPEED = 0.5  # sizes a second; anything slower is standing by the border, unless it is half way out


@compiled
def note_matches(pairs: Rows[Pair], tracks: Rows[Track], detections: Rows[Detection]) -> None:
    """Record each match's IoU for the base IoU, and how far each detection lies on that of another track."""
    for pair in pairs:
        track, detection = tracks[pair.track], detections[pair.detection]
        if track.detection == pair.detection:
            detection.leap = pair.leap
            for slot in range(BASE_WINDOW):
                if track.hits == 1 or slot == BASE_WINDOW - 1:
                    track.overlaps[slot] = pair.overlap
                else:
                    track.overlaps[slot] = track.overlaps[slot + 1]
        elif track.detection != NONE and track.group == detection.group:
            overlap = iou(corners(detection), corners(detections[track.detection]))
            detection.crowding = max(detection.crowding, overlap)


@compiled
def is_credible(track: Track, rules: Rules) -> bool:
    """Return whether a new track moves, or scores well enough for a still one. Most false detections stand still."""
    moves = False
    for axis in range(2):
        speed, deviation = abs(track.velocity[axis]), math.sqrt(track.velocity_variance[axis])
        moves |= speed > max(MOVING_SPEED * track.position[2 + axis], MOVING_DEVIATIONS * deviation)
    return moves or bool(track.score >= np.float32(rules.still_birth_score))


@compiled
def take_detection(track: Track, detection: Detection, rules: Rules) -> None:
    """Book a match, after the filter has been corrected by it."""
    if rules.rest_memory:
        rest.note_rest(track, detection)
    track.hits = min(track.hits + 1, MAX_COUNT)
    track.run = min(track.run + 1, MAX_COUNT)
    track.misses = 0
    track.unseen_seconds = 0.0
    track.lost = track.leaving = track.parked = False
    track.score = detection.score
    score = track.last_calibrated_score = detection.calibrated_score
    track.calibrated_score += rules.running_rate * (score - track.calibrated_score)
    if track.id == 0:
        evidence = max(score, MIN_EVIDENCE) if may_start_track(detection, rules) else score
        track.evidence += evidence if is_credible(track, rules) else min(evidence, 0.0)
    vote_class(track, detection)


@compiled
def confirm(track: Track, stream: StreamRecord) -> None:
    """Give a track the next ID."""
    stream.last_id += 1
    track.id = stream.last_id


@compiled
def _is_leaving(track: Track, stream: StreamRecord) -> bool:
    """Movement-aware deletion: is the box about to cross a border that it moves toward?"""
    if stream.frame_size[0] == 0:
        return False
    for axis in range(2):
        side, velocity = track.position[2 + axis], track.velocity[axis]
        ahead = track.position[axis] + LEAVING_FRAMES * stream.update_seconds * velocity
        room = ahead if velocity < 0 else stream.frame_size[axis] - ahead
        half_out = room < 0 and track.held[axis] and track.rest_seconds < rest.REST_SECONDS
        if half_out or (room < side / 2 and abs(velocity) > LEAVING_SPEED * side):
            return True
    return False


@compiled
def _take_miss(track: Track, model: ClassModel, stream: StreamRecord, rules: Rules) -> None:
    track.misses = min(track.misses + 1, MAX_COUNT)
    if track.id == 0:
        model.false_starts += track.misses == 1
        track.evidence -= rules.confirming_evidence / 2  # It lives on until its evidence runs out.
    if not (track.supported or track.lost):
        track.lost, track.run = True, 0
        track.leaving = _is_leaving(track, stream)
        rest.park(track)


@compiled
def update_tracks(
    tracks: Rows[Track],
    detections: Rows[Detection],
    models: Rows[ClassModel],
    stream: StreamRecord,
    rules: Rules,
    wanted: np.ndarray,
) -> None:
    """Book each track's match or miss, and confirm the new tracks that have earned it."""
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
        # Any two boxes can be joined across a miss or a leap. It takes a third to show that they are one object.
        proven = not detection.leap and (track.hits > 1 or track.misses == 0)
        take_detection(track, detection, rules)
        # A detector is taken at its word until one of its tracks has proved false.
        needed = rules.confirming_evidence if model.false_starts else 0.0
        earned = (proven and track.evidence >= needed and is_credible(track, rules)) or not rules.careful_births
        if track.id == 0 and earned and is_wanted(track.class_id, wanted):
            confirm(track, stream)


@compiled
def _has_ended(track: Track, stream: StreamRecord, rules: Rules, recalls: bool) -> bool:
    for axis in range(AXES):
        uncertainty = track.position_variance[axis] + track.velocity_variance[axis]
        if not (abs(track.position[axis]) + abs(track.velocity[axis]) < MAX_STATE and uncertainty < MAX_STATE**2):
            return True
    if track.misses == 0:
        return False
    if track.id == 0 and (track.evidence < 0 or not rules.careful_births):
        return True
    return track.unseen_seconds > (LEAVING_SECONDS if track.leaving else rest.lifetime(track, stream, rules, recalls))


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
    return count, ended_ids[:ended].copy()


@compiled
def expire(track: Track) -> None:
    """Put a track beyond matching and reporting, so that the next update ends it."""
    track.unseen_seconds, track.lost, track.shown = MAX_STATE**2, True, False
