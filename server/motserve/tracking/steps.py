"""A frame's steps before and after the association, in order.

Each half is one call from Python, because on a usual frame a call costs more than a step.
"""

import math

import numpy as np

from motserve.tracking import report
from motserve.tracking.compiler import compiled
from motserve.tracking.detections import read_detections
from motserve.tracking.matching import appearance
from motserve.tracking.matching.calibration import rate_detections
from motserve.tracking.matching.pairs import find_pairs
from motserve.tracking.motion.common_motion import follow_common_shift
from motserve.tracking.motion.noise import correct_tracks
from motserve.tracking.motion.warp import warp
from motserve.tracking.settings import Rules
from motserve.tracking.state import lifecycle
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import Detection, Embeddings, Pair, Stream, Track

MAX_INTERVAL_SECONDS = 1e6


@compiled
def advance(tracks: Rows[Track], stream: Stream, rules: Rules, time: float, camera_motion: np.ndarray) -> None:
    """Predict the tracks at this frame's time and in its pixels. An empty `camera_motion` is a still camera.

    A time that is missing (NaN), repeats or runs backward counts as one more step like the last.
    """
    if stream.frames == 0:
        stream.interval = min(1 / rules.frame_rate, MAX_INTERVAL_SECONDS)
    elif time > stream.time:
        stream.interval = min(time - stream.time, MAX_INTERVAL_SECONDS)
    stream.time = stream.time + stream.interval if math.isnan(time) else time
    stream.frames += 1
    lifecycle.begin_frame(tracks, stream)
    if len(camera_motion):
        warp(tracks, camera_motion)


@compiled
def open_frame(
    tracks: Rows[Track],
    stream: Stream,
    rules: Rules,
    groups: np.ndarray,
    time: float,
    camera_motion: np.ndarray,
    recalls: bool,
    boxes: np.ndarray,
    scores: np.ndarray,
    class_ids: np.ndarray,
    visible_shares: np.ndarray,
    embeddings: Embeddings,
) -> tuple[Rows[Detection], Rows[Pair], np.ndarray]:
    """Predict the tracks, read the detections and pair the two. Return detections, pairs and the rejected rows."""
    advance(tracks, stream, rules, time, camera_motion)
    detections, rejected = read_detections(boxes, scores, class_ids, visible_shares, groups, rules)
    rate_detections(detections, stream, rules)
    appearance.normalise(embeddings)
    pairs = find_pairs(tracks, detections, stream, rules, recalls)
    if follow_common_shift(pairs, tracks, detections, rules):
        pairs = find_pairs(tracks, detections, stream, rules, recalls)
    return detections, pairs, rejected


@compiled
def close_frame(
    table: Rows[Track],
    track_embeddings: Embeddings,
    count: int,
    stream: Stream,
    rules: Rules,
    recalls: bool,
    detections: Rows[Detection],
    pairs: Rows[Pair],
    embeddings: Embeddings,
) -> tuple[int, np.ndarray, report.Columns]:
    """Apply the matches, then start and end tracks. Return the new count, the IDs that ended and what to show."""
    tracks = table[:count]
    lifecycle.note_overlaps(pairs, tracks, detections)
    correct_tracks(tracks, detections, stream, rules)
    lifecycle.update_tracks(tracks, detections, stream, rules)
    tracks = table[: lifecycle.start_tracks(table, track_embeddings, count, detections, stream, rules)]
    if embeddings.size:
        appearance.learn_distances(tracks, detections, track_embeddings, embeddings, stream)
        appearance.update_track_embeddings(tracks, detections, track_embeddings, embeddings, rules)
    report.choose_shown(tracks, stream, rules)
    count, ended_ids = lifecycle.end_tracks(tracks, track_embeddings, rules, recalls)
    return count, ended_ids, report.describe(table[:count], track_embeddings, detections)
