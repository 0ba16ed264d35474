"""A tracker with the calls of supervision's, Roboflow's and Ultralytics' trackers. It needs none of those packages."""

import logging
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from motserve.session.errors import FrameError
from motserve.session.records import DecodedFrame, SessionOptions
from motserve.session.session import Session
from motserve.tracking import ASSOCIATIONS, TrackerSettings, Tracks
from motserve_engines import FrameResult, Matcher, load_matcher

if TYPE_CHECKING:
    from supervision import Detections
    from ultralytics.engine.results import Results

log = logging.getLogger(__name__)

UNTRACKED = -1
NON_COMMERCIAL_MATCHER = "fine-match"
BUFFER_FRAME_RATE = 30  # `lost_track_buffer` counts frames at this rate, whatever the video's.
TO_BGR = {(): cv2.COLOR_GRAY2BGR, (1,): cv2.COLOR_GRAY2BGR, (4,): cv2.COLOR_BGRA2BGR}  # By the shape of a pixel.


class DropInTracker:
    """Tracks one video's detections in this process, with the code that tracks a server's streams.

    Args:
        frame_rate: Frames a second, for updates that give no timestamp.
        lost_track_buffer: The setting `max_lost_seconds`, in thirtieths of a second.
        track_activation_threshold: The setting `birth_score`.
        high_conf_det_threshold: The setting `high_score`.
        settings: Any of the tracker's settings. The four arguments above win over them.
        association: "adaptive" or "motdt".
        fine_match: Whether to compare hard pairs by their pixels, where frames are given.
        matcher: Fine-Match's weights: a preset or a model folder. The default's are for non-commercial use.
        fixed_camera: Skips camera-motion compensation.
    """

    tracks: Tracks | None
    """All that the last update reported, such as filtered boxes, voted classes and ended IDs."""

    def __init__(
        self,
        *,
        frame_rate: float | None = None,
        lost_track_buffer: float | None = None,
        track_activation_threshold: float | None = None,
        high_conf_det_threshold: float | None = None,
        settings: TrackerSettings | None = None,
        association: str = "adaptive",
        fine_match: bool = True,
        matcher: str | Path = NON_COMMERCIAL_MATCHER,
        fixed_camera: bool = False,
    ) -> None:
        if association not in ASSOCIATIONS:
            raise ValueError(f"association must be one of {', '.join(ASSOCIATIONS)}, got {association!r}")
        given = {
            "frame_rate": frame_rate,
            "max_lost_seconds": None if lost_track_buffer is None else (lost_track_buffer or 1) / BUFFER_FRAME_RATE,
            "birth_score": track_activation_threshold,
            "high_score": high_conf_det_threshold,
        }
        changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        self._options = SessionOptions(
            association=association,
            tracker_settings=asdict(replace(settings or TrackerSettings(), **changes)),
            fixed_camera=fixed_camera,
            fine_match=fine_match,
            with_checkpoints=False,
        )
        self._matcher_name = matcher
        self.reset()

    def reset(self) -> None:
        """Forget every track, for a new video. IDs start at 1 again."""
        self._session = Session(self._options, detector=None, matcher=None, max_checkpoint_bytes=0)
        self._lacks_matcher = self._options.fine_match
        self.tracks = None

    def update(
        self, detections: "Detections", frame: np.ndarray | None = None, timestamp: float | None = None
    ) -> "Detections":
        """Return a copy of all the detections with `tracker_id` set, to -1 where there is no track, as `trackers` does.

        Args:
            detections: One frame's, even if there are none. Include the low-scoring ones.
            frame: The BGR, BGRA or grey image that the boxes refer to, for camera-motion compensation and Fine-Match.
            timestamp: The capture time in seconds.

        Raises:
            ValueError: An argument has the wrong shape or is out of range. The tracker is then unchanged.
        """
        ids = self._identify(detections.xyxy, detections.confidence, detections.class_id, frame, timestamp)
        copy = detections[np.arange(len(ids))]
        copy.tracker_id = ids
        return copy

    def update_with_detections(
        self, detections: "Detections", frame: np.ndarray | None = None, timestamp: float | None = None
    ) -> "Detections":
        """Set `tracker_id` on the detections themselves, and return the tracked ones, as `sv.ByteTrack` does."""
        detections.tracker_id = self.update(detections, frame, timestamp).tracker_id
        return detections[detections.tracker_id != UNTRACKED]

    def update_with_result(self, result: "Results", timestamp: float | None = None) -> "Results":
        """Return the tracked part of one of Ultralytics' results with its IDs set, as `model.track` does."""
        kind = "boxes" if result.obb is None else "obb"
        if getattr(result, kind) is None:
            raise ValueError("the result has no boxes: it must come from a model that detects objects")
        found = getattr(result, kind).cpu().numpy()
        ids = self._identify(found.xyxy, found.conf, found.cls, result.orig_img, timestamp)
        (rows,) = np.nonzero(ids != UNTRACKED)
        # A row is the box, then the ID if it has one, the score and the class.
        box = found.data[:, : -3 if found.is_track else -2]
        table = np.column_stack([box, ids, found.conf, found.cls])[rows].astype(np.float32)
        tracked = result[rows]
        data = getattr(tracked, kind).data  # It may be in half precision, which can't count past 2048.
        tracked.update(**{kind: table if isinstance(data, np.ndarray) else data.float().new_tensor(table)})
        return tracked

    @property
    def tracked_objects(self) -> "Detections":
        """The last update's tracks with their filtered boxes, including lost ones whose place is still well known."""
        from supervision import Detections

        if (tracks := self.tracks) is None:
            return Detections(np.empty((0, 4), np.float32), tracker_id=np.empty(0, int))
        boxes = tracks.boxes.astype(np.float32)
        return Detections(boxes, confidence=tracks.scores, class_id=tracks.class_ids, tracker_id=tracks.ids)

    def _identify(
        self, boxes: Any, scores: Any, class_ids: ArrayLike | None, image: np.ndarray | None, time: float | None
    ) -> NDArray[np.int64]:
        """Step the session, and return each detection's ID."""
        count = len(boxes)
        # Detections that were read from a MOTChallenge file have the class -1, and some models' have None.
        classes = np.fmax(np.zeros(count) if class_ids is None else np.array(class_ids, float), 0).astype(np.int32)
        found = FrameResult(boxes, np.ones(count, np.float32) if scores is None else scores, classes)
        image = None if image is None else _as_bgr(image)
        size = None if image is None else (image.shape[1], image.shape[0])
        if size and self._lacks_matcher:
            self._session.use_matcher(_shared_matcher(self._matcher_name))
            self._lacks_matcher = False
        try:
            tracks = self._session.step(DecodedFrame(time, image, size, found, brought_detections=True)).tracks
        except FrameError as error:
            raise ValueError(str(error)) from None
        ids = np.full(count, UNTRACKED)
        ids[tracks.detection_indices[~tracks.predicted]] = tracks.ids[~tracks.predicted]
        self.tracks = tracks
        return ids


def _as_bgr(image: object) -> np.ndarray:
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.ndim >= 2 and image.size:
        if image.shape[2:] == (3,):
            return image
        if image.shape[2:] in TO_BGR:
            return cv2.cvtColor(image, TO_BGR[image.shape[2:]])
    found = f"{image.dtype} of shape {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
    raise ValueError(f"the frame must be a uint8 array in BGR, BGRA or grey, got {found}")


class _SharedMatcher:
    """Stands for a loaded matcher. A tracker's copy or pickle holds only its name, and finds or loads it again."""

    def __init__(self, name: str | Path) -> None:
        self._name, self._matcher = name, load_matcher(name, runtime="cpu")

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self._matcher, attribute)

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared_matcher, (self._name,)


@cache
def _shared_matcher(name: str | Path) -> Matcher:
    """Loaded with the first frame, for all of the process's trackers. Any GPU is left to the caller's detector."""
    if name == NON_COMMERCIAL_MATCHER:
        log.warning(
            "Fine-Match's default weights learned from research-only data, so treat them as non-commercial. "
            "Pass matcher='fine-match-permissive' for others, or fine_match=False"
        )
    return cast(Matcher, _SharedMatcher(name))
