"""A track's life: born of a detection, confirmed with an ID, lost, and ended."""

import math

import numpy as np

from motserve.tracking import kalman
from motserve.tracking.detections import MAX_COORDINATE
from motserve.tracking.scores import NOISE_SCORE
from motserve.tracking.table import AXES, BASE_WINDOW, NONE, Embeddings, Record, Records, compiled, corners
from motserve_kernels.boxes import iou

MAX_COUNT = 60_000  # frame counters stop here, short of overflowing
MAX_CLASS_VOTES = 30.0
SURENESS_RATE = 0.5
BIRTH_SURENESS = 0.1
#: However sure the stream's other detections are, one that the detector itself calls likelier than not may start a
#: track. It gathers evidence slowly.
LIKELY_SCORE = 0.5
MIN_EVIDENCE = 0.05
CONFIRMING_EVIDENCE = 0.8
BIRTH_CROWDING = 0.5
INSTANT_SURENESS = 0.6
INSTANT_TRUST = 0.7
TRUST_RATE = 0.15
#: MOTS, section 3.4: a lost track within this many frames' travel of a border is leaving, and is soon deleted.
LEAVING_FRAMES = 2.0
LEAVING_SECONDS = 0.1
#: Without a frame size, the detections' extent stands in for it once this many objects have explored the scene.
EXPLORED_IDS = 10
MAX_STATE = 100 * MAX_COORDINATE


@compiled
def begin_frame(tracks: Records, stream: Record) -> None:
    """Age the tracks by the frame's interval, clear their matches and predict where they are."""
    for track in tracks:
        track.unseen_seconds += stream.interval
        track.detection = NONE
        track.supported = False
    kalman.predict(tracks, stream, stream.interval)


@compiled
def note_overlaps(pairs: Records, tracks: Records, detections: Records) -> None:
    """Record each match's IoU for the base IoU, and how far each detection lies on a track that took another."""
    for pair in pairs:
        track, detection = tracks[pair.track], detections[pair.detection]
        if track.detection == pair.detection:
            for slot in range(BASE_WINDOW):
                if track.hits == 1 or slot == BASE_WINDOW - 1:
                    track.overlaps[slot] = pair.overlap
                else:
                    track.overlaps[slot] = track.overlaps[slot + 1]
        elif track.detection != NONE and track.group == detection.group:
            overlap = iou(corners(detection), corners(detections[track.detection]))
            detection.crowding = max(detection.crowding, overlap)


@compiled
def _vote_class(track: Record, detection: Record) -> None:
    """Boyer and Moore's running majority, capped so that a lasting change of label wins in the end."""
    if detection.class_id == track.class_id:
        track.class_votes = min(track.class_votes + detection.score, MAX_CLASS_VOTES)
    elif track.class_votes > detection.score:
        track.class_votes -= detection.score
    else:
        track.class_id, track.group = detection.class_id, detection.group
        track.class_votes = detection.score - track.class_votes


@compiled
def _take_detection(track: Record, detection: Record) -> None:
    track.hits = min(track.hits + 1, MAX_COUNT)
    track.run = min(track.run + 1, MAX_COUNT)
    track.misses = 0
    track.unseen_seconds = 0.0
    track.lost = track.leaving = False
    track.score, track.visible_share = detection.score, detection.visible_share
    track.sureness += SURENESS_RATE * (detection.sureness - track.sureness)
    if track.id == 0:
        track.evidence += (
            max(detection.sureness, MIN_EVIDENCE) if detection.score >= LIKELY_SCORE else detection.sureness
        )
    _vote_class(track, detection)


@compiled
def _confirm(track: Record, stream: Record) -> None:
    stream.last_id += 1
    track.id = stream.last_id


@compiled
def border(stream: Record, axis: int) -> float:
    """Return the frame's width or height as far as it is known, else infinity."""
    if stream.frame_size[axis] > 0:
        return stream.frame_size[axis]
    return stream.extent[axis] if stream.last_id >= EXPLORED_IDS else math.inf


@compiled
def _is_leaving(track: Record, stream: Record) -> bool:
    for axis in range(2):
        ahead = track.position[axis] + LEAVING_FRAMES * stream.interval * track.velocity[axis]
        limit = stream.frame_size[axis]
        if limit > 0 and (ahead < 0 if track.velocity[axis] < 0 else ahead > limit):
            return True
    return False


@compiled
def update_tracks(tracks: Records, detections: Records, stream: Record, rules: Record) -> None:
    """Book each track's match or miss, and confirm the newcomers that have earned it."""
    for track in tracks:
        matched = track.detection != NONE
        if track.on_trial:
            stream.birth_trust += TRUST_RATE * (matched - stream.birth_trust)
            track.on_trial = False
        if matched:
            _take_detection(track, detections[track.detection])
            if track.id == 0 and (track.evidence >= CONFIRMING_EVIDENCE or not rules.careful_births):
                _confirm(track, stream)
            continue
        track.misses = min(track.misses + 1, MAX_COUNT)
        track.visible_share = 0.0
        if not track.supported:
            track.lost, track.run = True, 0
            track.leaving = _is_leaving(track, stream)


@compiled
def _may_start_track(detection: Record, rules: Record) -> bool:
    if detection.track != NONE or (rules.careful_births and detection.crowding > BIRTH_CROWDING):
        return False
    if not math.isnan(rules.birth_score):
        return detection.score >= rules.birth_score
    return detection.score >= LIKELY_SCORE or (detection.score > NOISE_SCORE and detection.sureness >= BIRTH_SURENESS)


@compiled
def start_tracks(
    table: Records, looks: Embeddings, count: int, detections: Records, stream: Record, rules: Record
) -> int:
    """Start a track on each free detection that deserves one, while there is room. Return the new count."""
    blank = np.zeros(1, table.dtype)
    for index, detection in enumerate(detections):
        box = corners(detection)
        for axis in range(2):
            stream.extent[axis] = max(stream.extent[axis], box[2 + axis])
        if count == len(table) or not _may_start_track(detection, rules):
            continue
        table[count] = blank[0]
        for column in range(looks.shape[1]):
            looks[count, column] = 0.0
        track = table[count]
        count += 1
        kalman.start(track, detection, stream)
        track.detection, track.sureness = index, detection.sureness
        for slot in range(BASE_WINDOW):
            track.overlaps[slot] = 1.0
        track.class_id, track.group = detection.class_id, detection.group
        _take_detection(track, detection)
        track.on_trial = detection.sureness >= INSTANT_SURENESS
        if rules.instant_births and track.on_trial and stream.birth_trust >= INSTANT_TRUST:
            _confirm(track, stream)
    return count


@compiled
def _has_ended(track: Record, max_unseen: float) -> bool:
    for axis in range(AXES):
        if not (abs(track.position[axis]) < MAX_STATE and track.position_variance[axis] < MAX_STATE**2):
            return True
    if track.misses == 0:
        return False
    return track.id == 0 or track.unseen_seconds > (LEAVING_SECONDS if track.leaving else max_unseen)


@compiled
def end_tracks(tracks: Records, looks: Embeddings, max_unseen: float) -> tuple[int, np.ndarray]:
    """Close the table up over the tracks that have ended. Return the new count and the IDs that ended."""
    ended_ids = np.empty(len(tracks), np.int64)
    count = ended = 0
    for index, track in enumerate(tracks):
        if not _has_ended(track, max_unseen):
            if count < index:
                tracks[count] = track
                for column in range(looks.shape[1]):
                    looks[count, column] = looks[index, column]
            count += 1
        elif track.id > 0:
            ended_ids[ended] = track.id
            ended += 1
    return count, ended_ids[:ended].copy()
