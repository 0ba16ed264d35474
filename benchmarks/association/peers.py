"""The trackers that we compare with, at their default settings but with no use of pixels.

They are no dependency of ours, and BoxMOT and Ultralytics are AGPL. Install them in an environment of their own, beside
motserve: `pip install boxmot==25.0.0 trackers==2.6.1 ultralytics==8.4.190`.
"""

import logging
import os
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.association.sets import Clip, Step

NO_PIXELS = {"use_cmc": False, "use_embeddings": False}


def as_rows(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return detections as BoxMOT and Ultralytics take them: box, score, class."""
    return np.column_stack([boxes, scores, np.zeros(len(scores))]).astype(np.float32)


def boxmot_tracker(name: str, backend: str = "python", **options: Any) -> Any:
    """Return one of BoxMOT's trackers."""
    from boxmot import create_tracker
    from boxmot.trackers.specs import TrackerSpec

    logging.disable(logging.INFO)  # Each new tracker would print its settings into our table.
    return create_tracker(TrackerSpec(name, backend, options=tuple(sorted(options.items()))))


def _boxmot(name: str, clip: Clip, **options: Any) -> Step:
    tracker, blank = boxmot_tracker(name, **options), np.zeros((*clip.size[::-1], 3), np.uint8)
    if options.get("variable_dt"):
        return lambda boxes, scores, time: tracker.update(as_rows(boxes, scores), blank, timestamp_s=time)[:, :5]
    return lambda boxes, scores, _time: tracker.update(as_rows(boxes, scores), blank)[:, :5]


def _tracktrack(clip: Clip) -> Step:
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false")
    from ultralytics.engine.results import Boxes
    from ultralytics.trackers.track_tracker import TRACKTRACK
    from ultralytics.utils import ROOT, YAML

    defaults = YAML.load(ROOT / "cfg" / "trackers" / "tracktrack.yaml")
    tracker = TRACKTRACK(SimpleNamespace(**defaults | {"gmc_method": None, "with_reid": False}))

    def step(boxes: np.ndarray, scores: np.ndarray, _time: float) -> np.ndarray:
        return tracker.update(Boxes(as_rows(boxes, scores), clip.size[::-1])).reshape(-1, 8)[:, :5]

    return step


def _mcbyte(clip: Clip) -> Step:
    from supervision import Detections
    from trackers import McByteTracker

    tracker = McByteTracker(frame_rate=clip.fps)

    def step(boxes: np.ndarray, scores: np.ndarray, _time: float) -> np.ndarray:
        tracks = tracker.update(Detections(boxes, confidence=scores))
        return np.column_stack([tracks.xyxy, tracks.tracker_id])[tracks.tracker_id >= 0]

    return step


PEERS: dict[str, Callable[[Clip], Step]] = {
    "Ultralytics TrackTrack": _tracktrack,
    "BoxMOT OccluBoost": partial(_boxmot, "occluboost", **NO_PIXELS),
    "BoxMOT OccluBoost, timed": partial(_boxmot, "occluboost", variable_dt=True, **NO_PIXELS),
    "BoxMOT ByteTrack": partial(_boxmot, "bytetrack"),
    "trackers McByte": _mcbyte,
}
