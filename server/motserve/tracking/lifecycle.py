"""A track's life: born of a detection, confirmed with an ID, lost, and ended."""

import math

import numpy as np

from motserve.tracking import kalman
from motserve.tracking.compiler import compiled
from motserve.tracking.detections import MAX_COORDINATE
from motserve.tracking.scores import NOISE_SCORE
from motserve.tracking.settings import max_unseen_seconds
from motserve.tracking.table import AXES, BASE_WINDOW, NONE, Embeddings, Record, Records, corners
from motserve_kernels.boxes import iou

MAX_COUNT = 60_000  # frame counters stop here, short of overflowing
MAX_CLASS_VOTES = 30.0
SURENESS_RATE = 0.2
BIRTH_SURENESS = 0.18
#: However sure the stream's other detections are, one that the detector itself calls likelier than not may start a
#: track. It gathers evidence slowly.
LIKELY_SCORE = 0.5
MIN_EVIDENCE = 0.04
CONFIRMING_EVIDENCE = 0.7
#: A detector is taken at its word, and a newcomer confirmed by its second frame, until this many have proved false.
WARY_FALSE_STARTS = 5.0
#: Nothing is born on top of a track, beyond this IoU.
BIRTH_CROWDING = 0.5
#: A sure newcomer is shown at once, in a stream whose sure newcomers have lately been real this often.
INSTANT_SURENESS = 0.6
INSTANT_TRUST = 0.6
TRUST_RATE = 0.15
#: MOTS, section 3.4: a lost track within this many frames' travel of a border is leaving, and is soon deleted.
LEAVING_FRAMES = 2.0
LEAVING_SECONDS = 0.1
LEAVING_SPEED = 0.5  # sizes a second; anything slower is standing by the border
#: A detection that is only a part of its track says this many times less about where the whole is. If it stays so
#: for long, the object has really shrunk.
PART_DOUBT = 100.0
PART_SECONDS = 0.4
WHOLE_HITS = 6  # a younger track does not know its own size yet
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
            track.partial_seconds = track.partial_seconds + track.unseen_seconds if pair.partial else 0.0
            if 0 < track.partial_seconds <= PART_SECONDS and track.hits >= WHOLE_HITS:
                detection.doubt *= PART_DOUBT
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
def _may_be_new(detection: Record, rules: Record) -> bool:
    """Return whether a detection scores well enough to start a track."""
    if not math.isnan(rules.birth_score):
        return detection.score >= rules.birth_score
    if not math.isnan(rules.high_score):
        return detection.score >= rules.high_score
    return detection.score >= LIKELY_SCORE or (detection.score > NOISE_SCORE and detection.sureness >= BIRTH_SURENESS)


@compiled
def _take_detection(track: Record, detection: Record, rules: Record) -> None:
    track.hits = min(track.hits + 1, MAX_COUNT)
    track.run = min(track.run + 1, MAX_COUNT)
    track.misses = 0
    track.unseen_seconds = 0.0
    track.lost = track.leaving = False
    track.score = detection.score
    track.sureness += SURENESS_RATE * (detection.sureness - track.sureness)
    if track.id == 0:
        track.evidence += max(detection.sureness, MIN_EVIDENCE) if _may_be_new(detection, rules) else detection.sureness
    _vote_class(track, detection)


@compiled
def _confirm(track: Record, stream: Record) -> None:
    stream.last_id += 1
    track.id = stream.last_id


@compiled
def _is_leaving(track: Record, stream: Record) -> bool:
    """Movement-aware deletion: is the box about to cross a border that it moves toward?"""
    if stream.frame_size[0] == 0:
        return False
    for axis in range(2):
        side, velocity = track.position[2 + axis], track.velocity[axis]
        ahead = track.position[axis] + LEAVING_FRAMES * stream.interval * velocity
        room = ahead if velocity < 0 else stream.frame_size[axis] - ahead
        if room < side / 2 and abs(velocity) > LEAVING_SPEED * side:
            return True
    return False


@compiled
def _take_miss(track: Record, stream: Record) -> None:
    track.misses = min(track.misses + 1, MAX_COUNT)
    if track.id == 0:
        stream.false_starts += 1
    if not (track.supported or track.lost):
        track.lost, track.run = True, 0
        track.leaving = _is_leaving(track, stream)


@compiled
def update_tracks(tracks: Records, detections: Records, stream: Record, rules: Record) -> None:
    """Book each track's match or miss, and confirm the newcomers that have earned it."""
    needed_evidence = CONFIRMING_EVIDENCE * min(stream.false_starts / WARY_FALSE_STARTS, 1.0)
    for track in tracks:
        matched = track.detection != NONE
        if track.on_trial:
            stream.birth_trust += TRUST_RATE * (matched - stream.birth_trust)
            track.on_trial = False
        if not matched:
            _take_miss(track, stream)
            continue
        _take_detection(track, detections[track.detection], rules)
        if track.id == 0 and (track.evidence >= needed_evidence or not rules.careful_births):
            _confirm(track, stream)


@compiled
def start_tracks(
    table: Records, looks: Embeddings, count: int, detections: Records, stream: Record, rules: Record
) -> int:
    """Start a track on each free detection that deserves one, while there is room. Return the new count."""
    blank = np.zeros(1, table.dtype)
    for index, detection in enumerate(detections):
        if count == len(table) or detection.track != NONE or not _may_be_new(detection, rules):
            continue
        if rules.careful_births and detection.crowding > BIRTH_CROWDING:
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
        _take_detection(track, detection, rules)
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
def end_tracks(tracks: Records, looks: Embeddings, rules: Record, recalls: bool) -> tuple[int, np.ndarray]:
    """Close the table up over the tracks that have ended. Return the new count and the IDs that ended."""
    ended_ids = np.empty(len(tracks), np.int64)
    count = ended = 0
    for index, track in enumerate(tracks):
        if not _has_ended(track, max_unseen_seconds(rules, recalls)):
            if count < index:
                tracks[count] = track
                for column in range(looks.shape[1]):
                    looks[count, column] = looks[index, column]
            count += 1
        elif track.id > 0:
            ended_ids[ended] = track.id
            ended += 1
    return count, ended_ids[:ended].copy()
