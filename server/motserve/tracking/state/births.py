"""Starts tracks on the detections that no track took, unless they are further boxes of an object that has one."""

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.matching.calibration import may_start_track
from motserve.tracking.matching.grid import MAX_NEIGHBOURS, Grid, build_grid, gather_near
from motserve.tracking.matching.match_score import is_alike
from motserve.tracking.motion import edges, kalman
from motserve.tracking.settings import Rules
from motserve.tracking.state import lifecycle
from motserve.tracking.state.classes import is_wanted
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import (
    BASE_WINDOW,
    NEARLY_ALL,
    NONE,
    SAME_OBJECT_OVERLAP,
    TRACK,
    ClassModel,
    Detection,
    Embeddings,
    StreamRecord,
    Track,
    corners,
    is_fragment,
    shares_span,
)
from motserve_kernels.boxes import Box, intersection, iou


@compiled
def _has_candidates(detections: Rows[Detection], rules: Rules) -> bool:
    found = False
    for detection in detections:
        found |= detection.track == NONE and may_start_track(detection, rules)
    return found


@compiled
def _is_duplicate(
    detection: Detection,
    older: Rows[Track],
    detections: Rows[Detection],
    grid: Grid,
    neighbours: np.ndarray,
    rules: Rules,
) -> bool:
    """Return whether a detection repeats, or is a fragment of, an object that an older track has in this frame."""
    box = corners(detection)
    for place in range(gather_near(detection, grid, neighbours)):
        neighbour = detections[neighbours[place]]
        if not 0 <= neighbour.track < len(older):
            continue
        track, other = older[neighbour.track], corners(neighbour)
        if track.group == detection.group:
            is_part = is_fragment(box, corners(track)) or (track.id == 0 and is_fragment(other, box))
            if is_part or iou(box, other) > SAME_OBJECT_OVERLAP:
                return True
        elif not rules.grouped and iou(box, other) > NEARLY_ALL:  # A rider and a bicycle are two objects.
            return True
    return False


@compiled
def _completes(spare: Box, taken: Box, track: Track) -> bool:
    """Return whether two boxes side by side are together the size of a track, which the one that it took is not."""
    for axis in range(2):
        size = track.position[2 + axis]
        is_part = track.cut[axis] != 0 or taken[axis + 2] - taken[axis] < (1 - edges.EDGE_TOLERANCE) * size
        joined = max(spare[axis + 2], taken[axis + 2]) - min(spare[axis], taken[axis])
        if is_part and is_alike(joined, size) and shares_span(spare, taken, 1 - axis):
            return intersection(spare, taken) == 0
    return False


@compiled
def join_fragments(tracks: Rows[Track], detections: Rows[Detection], rules: Rules) -> None:
    """Where something thin splits a confirmed track's object into two boxes, widen the one that it took over both."""
    if not (rules.cut_edges and _has_candidates(detections, rules)):
        return
    grid, neighbours = build_grid(detections), np.empty(MAX_NEIGHBOURS, np.int64)
    for spare in detections:
        if spare.track != NONE or not may_start_track(spare, rules):
            continue
        for place in range(gather_near(spare, grid, neighbours)):
            taken = detections[neighbours[place]]
            if taken.track == NONE or tracks[taken.track].detection != neighbours[place]:
                continue
            track, first, second = tracks[taken.track], corners(taken), corners(spare)
            if track.id > 0 and track.group == spare.group and _completes(second, first, track):
                spare.track = taken.track
                for axis in range(2):
                    low, high = min(first[axis], second[axis]), max(first[axis + 2], second[axis + 2])
                    taken.position[axis], taken.position[axis + 2] = (low + high) / 2, high - low
                break


@compiled
def drop_duplicates(tracks: Rows[Track], detections: Rows[Detection], rules: Rules) -> None:
    """End each unconfirmed track that has turned out to double an older one."""
    unconfirmed = False
    for track in tracks:
        unconfirmed |= track.id == 0 and track.detection != NONE
    if not (unconfirmed and rules.careful_births):
        return
    grid, neighbours = build_grid(detections), np.empty(MAX_NEIGHBOURS, np.int64)
    for row, track in enumerate(tracks):
        if track.id == 0 and track.detection != NONE:
            detection = detections[track.detection]
            if _is_duplicate(detection, tracks[:row], detections, grid, neighbours, rules):
                track.detection, detection.track, track.evidence = NONE, NONE, -1.0


@compiled
def _start(track: Track, index: int, detection: Detection, model: ClassModel, rules: Rules) -> None:
    kalman.start(track, detection, model, rules)
    track.detection, track.calibrated_score = index, detection.calibrated_score
    track.class_id, track.group, track.model = detection.class_id, detection.group, detection.model
    for slot in range(BASE_WINDOW):
        track.overlaps[slot] = 1.0
    for axis in range(2):
        edges.note_edges(track, detection, axis, 0)
        track.cut[axis] = detection.border[axis] if rules.cut_edges else 0
        track.held[axis] = track.cut[axis] != 0
    lifecycle.take_detection(track, detection, rules)
    track.on_trial = detection.calibrated_score >= rules.birth_level


@compiled
def start_tracks(
    table: Rows[Track],
    track_embeddings: Embeddings,
    count: int,
    detections: Rows[Detection],
    models: Rows[ClassModel],
    stream: StreamRecord,
    rules: Rules,
    wanted: np.ndarray,
) -> int:
    """Start a track on each free detection that deserves one, while there is room. Return the new count."""
    if not _has_candidates(detections, rules):
        return count
    blank, grid, neighbours = np.zeros(1, TRACK), build_grid(detections), np.empty(MAX_NEIGHBOURS, np.int64)
    for index, detection in enumerate(detections):
        if count == len(table) or detection.track != NONE or not may_start_track(detection, rules):
            continue
        if rules.careful_births and _is_duplicate(detection, table[:count], detections, grid, neighbours, rules):
            continue
        table[count] = blank[0]
        for column in range(track_embeddings.shape[1]):
            track_embeddings[count, column] = 0.0
        track, model = table[count], models[detection.model]
        detection.track = count
        count += 1
        _start(track, index, detection, model, rules)
        trusted = rules.instant_births and track.on_trial and model.birth_trust >= rules.instant_trust
        if trusted and lifecycle.is_credible(track, rules) and is_wanted(track.class_id, wanted):
            lifecycle.confirm(track, stream)
    return count
