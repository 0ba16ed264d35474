"""Tracks a whole sequence in one compiled call, for the fit. It gives what `Tracker` gives, several times faster."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numba import njit, objmode

from motserve import TrackerSettings
from motserve.tracking import report, steps
from motserve.tracking.matching.assignment import link_unrivalled, solve
from motserve.tracking.settings import Rules, pack_rules
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import TRACK, ClassModel

MAX_TRACKS = 500
MAX_CLASSES = 4


class Recording(NamedTuple):
    """A sequence's detections, joined. Those of frame n are the rows from `starts[n]` up to `starts[n + 1]`."""

    boxes: np.ndarray
    scores: np.ndarray
    class_ids: np.ndarray
    starts: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, frames: Sequence[tuple], class_ids: Sequence[np.ndarray] = ()) -> "Recording":
        """Join frames of boxes, scores and a time."""
        boxes, scores, times = zip(*frames, strict=True)
        labels = np.concatenate(class_ids) if class_ids else np.zeros(sum(map(len, scores)))
        starts = np.cumsum([0, *map(len, scores)])
        return cls(
            np.concatenate(boxes).astype(float), np.concatenate(scores).astype(float), labels, starts, np.array(times)
        )


@njit
def _replay(recording: Recording, models: Rows[ClassModel], header: Rows[steps.Header]) -> np.ndarray:
    table, kept, count = np.zeros(MAX_TRACKS, TRACK), np.zeros((MAX_TRACKS, 0), np.float32), np.int64(0)
    groups, wanted, embeddings = np.empty((0, 2), np.int64), np.empty(0, np.int64), np.empty((0, 0), np.float32)
    still, shares, no = np.empty((0, 3)), np.empty(0), np.bool_(0)
    whole = -np.inf, -np.inf, np.inf, np.inf
    result, rows = np.empty((3 * len(recording.boxes) + 1000, 7)), 0
    for frame, time in enumerate(recording.times):
        tracks, start, end = table[:count], recording.starts[frame], recording.starts[frame + 1]
        boxes, scores, labels = recording.boxes[start:end], recording.scores[start:end], recording.class_ids[start:end]
        given = boxes, scores, labels, shares, embeddings
        camera = time, still, no, whole, 0.0
        detections, pairs, _ = steps.open_frame(tracks, models, header, groups, *(camera + given))
        rivals = link_unrivalled(pairs, tracks, detections)
        if len(rivals):
            with objmode():
                solve(rivals, tracks, detections)
        count, _ = steps.apply_matches(table, kept, count, models, header, wanted, detections, pairs, embeddings)
        count, columns, any_new, _ = steps.close_frame(table[:count], kept, header, wanted, no, detections)
        if any_new:
            report.introduce(table[:count])
        for row in range(min(len(columns[0]), len(result) - rows)):
            result[rows, 0], result[rows, 5] = frame, columns[0][row]
            result[rows, 6] = -1 if columns[4][row] else start + columns[5][row]
            for column in range(4):
                result[rows, 1 + column] = columns[1][row, column]
            rows += 1
    return result[:rows]


def rules_with(constants: Mapping[str, float]) -> Rules:
    """Return the default settings with these constants."""
    rules = pack_rules(TrackerSettings())
    for name, value in constants.items():
        rules[name] = value
    return rules


def replay(recording: Recording, rules: Rules, frame_size: tuple[float, float] = (0, 0)) -> np.ndarray:
    """Return what "adaptive" reports, in rows of frame, left, top, right, bottom, ID and the recording's row or -1."""
    header = steps.new_header(rules)
    header["stream"]["frame_size"] = frame_size
    return _replay(recording, ClassModel.rows(MAX_CLASSES), header)
