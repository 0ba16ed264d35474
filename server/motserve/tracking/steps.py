"""A frame's steps before and after the association, in order.

Each half is one call from Python, because on a usual frame a call costs more than a step.
"""

import numpy as np

from motserve.tracking import report, sparse
from motserve.tracking.compiler import compiled
from motserve.tracking.detections import read_detections
from motserve.tracking.matching import appearance
from motserve.tracking.matching.calibration import calibrate
from motserve.tracking.matching.pairs import find_pairs
from motserve.tracking.motion import kalman
from motserve.tracking.motion.clock import Clock, tick, usual_seconds
from motserve.tracking.motion.common_motion import boxes_bear_out, follow_common_shift, follow_shared_innovation
from motserve.tracking.motion.correction import correct_tracks
from motserve.tracking.motion.edges import mark_borders
from motserve.tracking.motion.warp import warp
from motserve.tracking.settings import Rules
from motserve.tracking.state import births, classes, lifecycle, rest
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import NONE, ClassModel, Detection, Embeddings, Pair, StreamRecord, Track
from motserve_kernels.boxes import Box

MAX_STEP_SECONDS = 1e6


@compiled
def advance(
    tracks: Rows[Track],
    models: Rows[ClassModel],
    clock: Clock,
    stream: StreamRecord,
    rules: Rules,
    time: float,
    scene_cut: bool,
) -> None:
    """Predict the tracks at this frame's time, which may be NaN, and clear their matches."""
    step = tick(clock, time, rules.frame_rate, rest.usual_lifetime(stream, rules))
    seconds = min(step.seconds, MAX_STEP_SECONDS)
    stream.skipped_seconds += usual_seconds(clock)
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
            lifecycle.expire(track)
    stream.after_cut = scene_cut


@compiled
def open_frame(
    tracks: Rows[Track],
    models: Rows[ClassModel],
    clock: Clock,
    stream: StreamRecord,
    rules: Rules,
    groups: np.ndarray,
    time: float,
    camera_motion: np.ndarray,
    scene_cut: bool,
    region: Box,
    min_size: float,
    recalls: bool,
    boxes: np.ndarray,
    scores: np.ndarray,
    class_ids: np.ndarray,
    visible_shares: np.ndarray,
    embeddings: Embeddings,
) -> tuple[Rows[Detection], Rows[Pair], np.ndarray]:
    """Predict the tracks, read the detections and pair the two. Return detections, pairs and the rejected rows.

    An empty `camera_motion` is a still camera.
    """
    advance(tracks, models, clock, stream, rules, time, scene_cut)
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
    if len(camera_motion) and boxes_bear_out(camera_motion, tracks, detections, rules):
        warp(tracks, camera_motion)
    pairs = find_pairs(tracks, detections, models, stream, rules, recalls)
    if follow_common_shift(pairs, tracks, detections, rules):
        pairs = find_pairs(tracks, detections, models, stream, rules, recalls)
    return detections, pairs, rejected


@compiled
def close_frame(
    table: Rows[Track],
    track_embeddings: Embeddings,
    count: int,
    models: Rows[ClassModel],
    clock: Clock,
    stream: StreamRecord,
    rules: Rules,
    wanted: np.ndarray,
    recalls: bool,
    detections: Rows[Detection],
    pairs: Rows[Pair],
    embeddings: Embeddings,
) -> tuple[int, np.ndarray, report.Columns]:
    """Apply the matches, then start and end tracks. Return the new count, the IDs that ended and what to report."""
    tracks = table[:count]
    is_sparse = rules.coasting and sparse.is_sparse(clock, stream)
    if is_sparse:
        sparse.hold_boxes(tracks)
    lifecycle.note_matches(pairs, tracks, detections)
    births.join_fragments(tracks, detections, rules)
    births.drop_duplicates(tracks, detections, rules)
    follow_shared_innovation(tracks, detections, models, stream, rules)
    correct_tracks(tracks, detections, models, rules)
    lifecycle.update_tracks(tracks, detections, models, stream, rules, wanted)
    tracks = table[: births.start_tracks(table, track_embeddings, count, detections, models, stream, rules, wanted)]
    if embeddings.size:
        appearance.learn_distances(tracks, detections, track_embeddings, embeddings, stream)
        appearance.update_track_embeddings(tracks, detections, track_embeddings, embeddings, rules)
    if is_sparse:
        sparse.release_boxes(tracks, clock)
    report.choose_tracks(tracks, detections, stream, rules, wanted, is_sparse)
    for track in tracks:
        track.shown = track.shown and not clock.doubted
    count, ended_ids = lifecycle.end_tracks(tracks, track_embeddings, stream, rules, recalls)
    return count, ended_ids, report.describe(table[:count], track_embeddings, detections)
