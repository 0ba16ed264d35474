"""A frame's steps before and after the association, in order.

Each group is one call from Python, because on a usual frame a call costs more than a step.
"""

import numpy as np

from motserve.tracking import report, sparse
from motserve.tracking.compiler import compiled
from motserve.tracking.detections import read_detections
from motserve.tracking.matching import appearance
from motserve.tracking.matching.calibration import calibrate
from motserve.tracking.matching.pairs import find_pairs
from motserve.tracking.motion import kalman
from motserve.tracking.motion.clock import MAX_INTERVAL, Clock, tick, usual_seconds
from motserve.tracking.motion.common_motion import boxes_bear_out, follow_common_shift, follow_shared_innovation
from motserve.tracking.motion.correction import correct_tracks, note_matches
from motserve.tracking.motion.edges import mark_borders
from motserve.tracking.motion.warp import warp
from motserve.tracking.settings import Rules
from motserve.tracking.state import births, classes, lifecycle, rest
from motserve.tracking.state.columns import Record, Rows
from motserve.tracking.state.records import NONE, ClassModel, Detection, Embeddings, Pair, State, StreamRecord, Track
from motserve_kernels.boxes import Box

MAX_STEP_SECONDS = 1e6


class Header(Record):
    """A tracker's three single records, as an array's one row. Passed alone, each would cost Numba microseconds."""

    clock: Clock
    stream: StreamRecord
    rules: Rules


HEADER = np.dtype([("clock", Clock.dtype()), ("stream", StreamRecord.dtype()), ("rules", Rules.dtype())])


def new_header(rules: Rules) -> Rows[Header]:
    """Return the header of a stream that has had no frame."""
    return np.array([(Clock.rows(1)[0], StreamRecord.rows(1)[0], rules)], HEADER)


def records_of(header: Rows[Header]) -> tuple[Clock, StreamRecord, Rules]:
    """Return views of a header's records."""
    return header["clock"][0], header["stream"][0], header["rules"][0]


@compiled
def advance(
    tracks: Rows[Track],
    models: Rows[ClassModel],
    header: Rows[Header],
    time: float,
    scene_cut: bool,
) -> None:
    """Predict the tracks at this frame's time, which may be NaN, and clear their matches."""
    clock, stream, rules = header[0].clock, header[0].stream, header[0].rules
    step = tick(clock, time, rules.frame_rate, rest.usual_lifetime(stream, rules))
    seconds = min(step.seconds, MAX_STEP_SECONDS)
    stream.skipped_seconds += usual_seconds(clock)
    stream.is_untimed = clock.interval > MAX_INTERVAL
    if step.velocity_scale != 1:
        kalman.scale_velocities(tracks, step.velocity_scale)
    kalman.predict(tracks, classes.models_in_use(models), rules, seconds)
    sparse.ease(tracks, seconds)
    for track in tracks:
        rest.pass_time(track, seconds)
        track.detection = NONE
        track.supported = False
        # Where no frame resembles the one before, the pixels say nothing about cuts.
        if scene_cut and not stream.after_cut:
            track.state, track.shown = State.REMOVED, False
    stream.after_cut = scene_cut


@compiled
def open_frame(
    tracks: Rows[Track],
    models: Rows[ClassModel],
    header: Rows[Header],
    groups: np.ndarray,
    time: float,
    camera_motion: np.ndarray,
    scene_cut: bool,
    region: Box,
    min_size: float,
    boxes: np.ndarray,
    scores: np.ndarray,
    class_ids: np.ndarray,
    visible_shares: np.ndarray,
    embeddings: Embeddings,
) -> tuple[Rows[Detection], Rows[Pair], np.ndarray]:
    """Predict the tracks, read the detections and pair the two. Return detections, pairs and the rejected rows.

    An empty `camera_motion` is a still camera.
    """
    clock, stream, rules = header[0].clock, header[0].stream, header[0].rules
    advance(tracks, models, header, time, scene_cut)
    stream.update_seconds, stream.skipped_seconds = stream.skipped_seconds, 0.0
    detections, rejected = read_detections(boxes, scores, class_ids, visible_shares, rules)
    if clock.doubted and len(tracks):
        # Until the next frame says whether the gap was real, these may be the old objects or new ones.
        detections = detections[:0]
    detections = sparse.confine(tracks, detections, stream, rules, region, min_size)
    for detection in detections:
        detection.group = classes.group_of(detection.class_id, groups)
        detection.model = classes.model_of(detection.class_id, models)
        mark_borders(detection, stream)
    calibrate(detections, models, rules)
    appearance.normalise(embeddings)
    if len(camera_motion) and (not rules.common_motion or boxes_bear_out(camera_motion, tracks, detections)):
        warp(tracks, camera_motion)
    pairs = find_pairs(tracks, detections, models, stream, rules)
    if rules.common_motion and follow_common_shift(pairs, tracks, detections):
        pairs = find_pairs(tracks, detections, models, stream, rules)
    return detections, pairs, rejected


@compiled
def apply_matches(
    table: Rows[Track],
    track_embeddings: Embeddings,
    count: int,
    models: Rows[ClassModel],
    header: Rows[Header],
    wanted: np.ndarray,
    detections: Rows[Detection],
    pairs: Rows[Pair],
    embeddings: Embeddings,
) -> tuple[int, bool]:
    """Correct the matched tracks and start new ones. Return the new count, and whether one is ready for an ID."""
    clock, stream, rules = header[0].clock, header[0].stream, header[0].rules
    tracks, eases = table[:count], rules.coasting and sparse.is_sparse(clock, stream)
    if eases:
        sparse.add_boxes_to_lags(tracks, 1.0)
    note_matches(pairs, tracks, detections)
    if rules.common_motion:
        follow_shared_innovation(tracks, detections, models, rules)
    all_tracks = table[: births.start_tracks(table, track_embeddings, count, detections, models, rules)]
    correct_tracks(tracks, detections, models, rules)
    any_ready = lifecycle.update_tracks(all_tracks, detections, models, stream, rules, wanted)
    if embeddings.size:
        appearance.learn_distances(all_tracks, detections, track_embeddings, embeddings, stream)
        appearance.update_track_embeddings(all_tracks, detections, track_embeddings, embeddings, rules)
    if eases:
        sparse.add_boxes_to_lags(tracks, -1.0)
        sparse.ease(tracks, usual_seconds(clock))
    return len(all_tracks), any_ready


@compiled
def close_frame(
    tracks: Rows[Track],
    track_embeddings: Embeddings,
    header: Rows[Header],
    wanted: np.ndarray,
    recalls: bool,
    detections: Rows[Detection],
) -> tuple[int, report.Columns, bool, np.ndarray]:
    """Give out IDs and end tracks. Return the new count, what to show, if any of it is new, and the ended IDs."""
    clock, stream, rules = header[0].clock, header[0].stream, header[0].rules
    lifecycle.confirm(tracks, stream)
    report.choose_tracks(tracks, detections, stream, rules, wanted, sparse.is_sparse(clock, stream))
    any_new = False
    for track in tracks:
        track.shown = track.shown and not clock.doubted
        any_new |= track.shown > 0 and track.is_new > 0
    count, ended_ids = lifecycle.end_tracks(tracks, track_embeddings, stream, rules, recalls)
    return count, report.describe(tracks[:count], track_embeddings, detections), any_new, ended_ids
