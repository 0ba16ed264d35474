"""A track's life: born of a detection, confirmed with an ID, lost, and ended."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.matching.calibration import NOISE_SCORE
from motserve.tracking.motion import kalman
from motserve.tracking.settings import Rules, max_unseen_seconds
from motserve.tracking.state.columns import MAX_VALUE, Rows
from motserve.tracking.state.records import (
    AXES,
    BASE_WINDOW,
    MAX_STATE,
    NONE,
    TRACK,
    Detection,
    Embeddings,
    Pair,
    Stream,
    Track,
    corners,
)
from motserve_kernels.boxes import iou

MAX_COUNT = 60_000  # frame counters stop here, short of overflowing
MAX_CLASS_VOTES = 30.0
CALIBRATED_SCORE_RATE = 0.2
BIRTH_CALIBRATED_SCORE = 0.18
#: However high the stream's other scores are, one that the detector itself calls likelier than not may start a
#: track. It gathers evidence slowly.
LIKELY_SCORE = 0.5
MIN_EVIDENCE = 0.04
CONFIRMING_EVIDENCE = 0.7
#: A detector is taken at its word, and a new track confirmed by its second frame, until this many have proved false.
WARY_FALSE_STARTS = 5.0
#: Nothing is born on top of a track, beyond this IoU.
BIRTH_CROWDING = 0.5
#: A confident new track is shown at once, in a stream where such tracks have lately been real this often.
INSTANT_CALIBRATED_SCORE = 0.6
INSTANT_TRUST = 0.6
TRUST_RATE = 0.15
#: MOTS, section 3.4: a lost track within this many frames' travel of a border is leaving, and is soon deleted.
LEAVING_FRAMES = 2.0
LEAVING_SECONDS = 0.1
LEAVING_SPEED = 0.5  # sizes a second; anything slower is standing by the border
#: A detection that is only a part of its track says this many times less about where the whole is. If it stays so
#: for long, the object has really shrunk.
PART_NOISE = 100.0
PART_SECONDS = 0.4
WHOLE_HITS = 6  # a younger track does not know its own size yet


@compiled
def begin_frame(tracks: Rows[Track], stream: Stream) -> None:
    """Age the tracks by the frame's interval, clear their matches and predict where they are."""
    for track in tracks:
        track.unseen_seconds += stream.interval
        track.detection = NONE
        track.supported = False
    kalman.predict(tracks, stream, stream.interval)


@compiled
def note_overlaps(pairs: Rows[Pair], tracks: Rows[Track], detections: Rows[Detection]) -> None:
    """Record each match's IoU for the base IoU, and how far each detection lies on a track that took another."""
    for pair in pairs:
        track, detection = tracks[pair.track], detections[pair.detection]
        if track.detection == pair.detection:
            track.partial_seconds = track.partial_seconds + track.unseen_seconds if pair.partial else 0.0
            if 0 < track.partial_seconds <= PART_SECONDS and track.hits >= WHOLE_HITS:
                detection.noise_factor *= PART_NOISE
            for slot in range(BASE_WINDOW):
                if track.hits == 1 or slot == BASE_WINDOW - 1:
                    track.overlaps[slot] = pair.overlap
                else:
                    track.overlaps[slot] = track.overlaps[slot + 1]
        elif track.detection != NONE and track.group == detection.group:
            overlap = iou(corners(detection), corners(detections[track.detection]))
            detection.crowding = max(detection.crowding, overlap)


@compiled
def _vote_class(track: Track, detection: Detection) -> None:
    """Boyer and Moore's running majority, capped so that a lasting change of label wins in the end."""
    if detection.class_id == track.class_id:
        track.class_votes = min(track.class_votes + detection.score, MAX_CLASS_VOTES)
    elif track.class_votes > detection.score:
        track.class_votes -= detection.score
    else:
        track.class_id, track.group = detection.class_id, detection.group
        track.class_votes = detection.score - track.class_votes


@compiled
def _may_be_new(detection: Detection, rules: Rules) -> bool:
    """Return whether a detection scores well enough to start a track."""
    if not math.isnan(rules.birth_score):
        return detection.score >= rules.birth_score
    if not math.isnan(rules.high_score):
        return detection.score >= rules.high_score
    return detection.score >= LIKELY_SCORE or (
        detection.score > NOISE_SCORE and detection.calibrated_score >= BIRTH_CALIBRATED_SCORE
    )


@compiled
def _take_detection(track: Track, detection: Detection, rules: Rules) -> None:
    track.hits = min(track.hits + 1, MAX_COUNT)
    track.run = min(track.run + 1, MAX_COUNT)
    track.misses = 0
    track.unseen_seconds = 0.0
    track.lost = track.leaving = False
    track.score = detection.score
    track.calibrated_score += CALIBRATED_SCORE_RATE * (detection.calibrated_score - track.calibrated_score)
    if track.id == 0:
        track.evidence += (
            max(detection.calibrated_score, MIN_EVIDENCE)
            if _may_be_new(detection, rules)
            else detection.calibrated_score
        )
    _vote_class(track, detection)


@compiled
def _confirm(track: Track, stream: Stream) -> None:
    stream.last_id += 1
    track.id = stream.last_id


@compiled
def _is_leaving(track: Track, stream: Stream) -> bool:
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
def _take_miss(track: Track, stream: Stream) -> None:
    track.misses = min(track.misses + 1, MAX_COUNT)
    if track.id == 0:
        stream.false_starts += 1
    if not (track.supported or track.lost):
        track.lost, track.run = True, 0
        track.leaving = _is_leaving(track, stream)


@compiled
def update_tracks(tracks: Rows[Track], detections: Rows[Detection], stream: Stream, rules: Rules) -> None:
    """Book each track's match or miss, and confirm the new tracks that have earned it."""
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
    table: Rows[Track],
    track_embeddings: Embeddings,
    count: int,
    detections: Rows[Detection],
    stream: Stream,
    rules: Rules,
) -> int:
    """Start a track on each free detection that deserves one, while there is room. Return the new count."""
    blank = np.zeros(1, TRACK)
    for index, detection in enumerate(detections):
        if count == len(table) or detection.track != NONE or not _may_be_new(detection, rules):
            continue
        if rules.careful_births and detection.crowding > BIRTH_CROWDING:
            continue
        table[count] = blank[0]
        for column in range(track_embeddings.shape[1]):
            track_embeddings[count, column] = 0.0
        track = table[count]
        count += 1
        kalman.start(track, detection, stream)
        track.detection, track.calibrated_score = index, detection.calibrated_score
        for slot in range(BASE_WINDOW):
            track.overlaps[slot] = 1.0
        track.class_id, track.group = detection.class_id, detection.group
        _take_detection(track, detection, rules)
        track.on_trial = detection.calibrated_score >= INSTANT_CALIBRATED_SCORE
        if rules.instant_births and track.on_trial and stream.birth_trust >= INSTANT_TRUST:
            _confirm(track, stream)
    return count


@compiled
def _has_ended(track: Track, max_unseen: float) -> bool:
    for axis in range(AXES):
        if not (abs(track.position[axis]) < MAX_STATE and track.position_variance[axis] < MAX_STATE**2):
            return True
    if track.misses == 0:
        return False
    return track.id == 0 or track.unseen_seconds > (LEAVING_SECONDS if track.leaving else max_unseen)


@compiled
def end_tracks(
    tracks: Rows[Track], track_embeddings: Embeddings, rules: Rules, recalls: bool
) -> tuple[int, np.ndarray]:
    """Close the table up over the tracks that have ended. Return the new count and the IDs that ended."""
    ended_ids = np.empty(len(tracks), np.int64)
    count = ended = 0
    for index, track in enumerate(tracks):
        if not _has_ended(track, max_unseen_seconds(rules, recalls)):
            if count < index:
                tracks[count] = track
                for column in range(track_embeddings.shape[1]):
                    track_embeddings[count, column] = track_embeddings[index, column]
            count += 1
        elif track.id > 0:
            ended_ids[ended] = track.id
            ended += 1
    return count, ended_ids[:ended].copy()


def renumber_classes(
    tracks: Rows[Track], old_names: Mapping[int, str], new_names: Sequence[str], groups: np.ndarray
) -> None:
    """Give each track the ID that its class's name has now. If the name is gone, the next update ends the track."""
    new_ids = {name: class_id for class_id, name in enumerate(new_names)}
    for track in tracks:
        old_id = int(track["class_id"])
        name = old_names.get(old_id)
        if name is None or (old_id < len(new_names) and new_names[old_id] == name):
            continue
        if name in new_ids:
            track["class_id"], track["group"] = new_ids[name], dict(groups.tolist()).get(new_ids[name], new_ids[name])
        else:
            track["unseen_seconds"], track["lost"], track["shown"] = MAX_VALUE / 2, True, False
