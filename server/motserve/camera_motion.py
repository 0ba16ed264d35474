"""Measures how the camera moved between two frames, for `Tracker.update(camera_motion=...)`.

It works on a grey thumbnail. If enough of the textured picture has not changed, the camera is still, whatever moves in
the rest. Otherwise corners are followed by optical flow, and the shift, zoom and roll that most of them agree on wins.
If they agree on none, and the two frames have nothing in common, the scene was cut.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from motserve.flow.changes import CHANGE_LEVELS, has_mostly_changed, is_still
from motserve.flow.thumbnails import Image

THUMBNAIL_PIXELS = 256 * 144
MIN_THUMBNAIL_SIDE = 32
#: Across a cut, the frames correlate less than this as they stand, and less than that under any shift.
CUT_CORRELATION = 0.6
CUT_PHASE_CORRELATION = 0.2
MAX_CORNERS = 80
CORNER_QUALITY = 0.01
CORNER_SPACING = 14  # thumbnail pixels; keeps a textured coat from outvoting the background
FLOW_WINDOW = (8, 8)
FLOW_LEVELS = 3
FLOW_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)  # steps, and thumbnail pixels
INLIER_PIXELS = 0.5
MIN_INLIERS = 10
MIN_INLIER_SHARE = 0.3
MAX_ZOOM_CHANGE = 0.25
MIN_SHIFT = 0.15  # thumbnail pixels; less is the estimate's own noise


class CameraMotion:
    """One stream's estimator. Its answer depends only on this frame and the one before."""

    def __init__(self) -> None:
        self._previous: Image | None = None
        self.scene_cut = False
        """Whether the last frame began another scene, for `Tracker.update(scene_cut=...)`."""

    def estimate(self, image: Image, source_size: tuple[int, int] | None = None) -> NDArray[np.float64] | None:
        """Return the 2×3 affine map from the previous frame's pixels to this one's.

        Args:
            image: BGR of H×W×3, or grey of H×W.
            source_size: (width, height) of the frame that the boxes refer to, if `image` is a shrunk copy of it.

        Returns:
            None if the camera is still, or if its motion can't be told: on the first frame, at a cut or in the dark.
        """
        if image.ndim < 2 or image.shape[2:] not in ((), (3,)) or image.dtype != np.uint8:
            raise ValueError(f"image must be H×W×3 or H×W uint8, got {image.dtype} of shape {image.shape}")
        previous, current = self._previous, _thumbnail(image)
        self._previous, self.scene_cut = current, False
        if previous is None or current is None or previous.shape != current.shape:
            return None
        affine = None if is_still(previous, current) else _fit_motion(previous, current)
        if affine is None:
            self.scene_cut = has_mostly_changed(previous, current) and _are_unrelated(previous, current)
            return None
        if not _is_worth_applying(affine, current):
            return None
        scale = np.divide(source_size or image.shape[1::-1], current.shape[::-1])
        # Optical flow counts from the first pixel's centre, and boxes from its corner.
        affine[:, 2] += 0.5 - affine[:, :2].sum(axis=1) / 2
        return scale[:, None] * affine / np.append(scale, 1.0)


def _thumbnail(image: Image) -> Image | None:
    height, width = image.shape[:2]
    shrink = min((THUMBNAIL_PIXELS / max(width * height, 1)) ** 0.5, 1.0)
    size = round(width * shrink), round(height * shrink)
    if min(size) < MIN_THUMBNAIL_SIDE:
        return None
    # Averaging every pixel of a large frame takes milliseconds. Four samples a pixel are enough against aliasing.
    if width > 2 * size[0]:
        image = np.asarray(cv2.resize(image, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_NEAREST_EXACT))
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.ndim == 3 else image
    return np.asarray(cv2.resize(grey, size), np.uint8)


def _are_unrelated(previous: Image, current: Image) -> bool:
    """Correlation overlooks a change of light, and phase correlation a fast pan. A blank frame shows no scene."""
    first, second = (cv2.pyrDown(image).astype(np.float32) for image in (previous, current))
    if min(first.std(), second.std()) < CHANGE_LEVELS / 2:
        return False
    if abs(cv2.matchTemplate(first, second, cv2.TM_CCOEFF_NORMED).item()) >= CUT_CORRELATION:
        return False
    window = cv2.createHanningWindow(first.shape[::-1], cv2.CV_32F)
    return cv2.phaseCorrelate(first - first.mean(), second - second.mean(), window)[1] < CUT_PHASE_CORRELATION


def _is_worth_applying(affine: NDArray[np.float64], image: Image) -> bool:
    height, width = image.shape
    corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    return bool(np.abs((affine - np.eye(2, 3)) @ corners).max() >= MIN_SHIFT)


def _fit_motion(previous: Image, current: Image) -> NDArray[np.float64] | None:
    """Return the similarity that most corners follow, in thumbnail pixels, if it is credible."""
    # The flow needs only to start near a corner, so they are sought at half the size, for a quarter of the work.
    halved = cv2.resize(previous, None, fx=0.5, fy=0.5)
    corners = cv2.goodFeaturesToTrack(halved, MAX_CORNERS, CORNER_QUALITY, CORNER_SPACING / 2)
    if corners is None:
        return None
    corners = 2 * corners + 0.5
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        previous, current, corners, corners.copy(), winSize=FLOW_WINDOW, maxLevel=FLOW_LEVELS, criteria=FLOW_STOP
    )
    followed = found.ravel() == 1
    if followed.sum() < MIN_INLIERS:
        return None
    affine, inliers = cv2.estimateAffinePartial2D(
        corners[followed], moved[followed], ransacReprojThreshold=INLIER_PIXELS, refineIters=1
    )
    if affine is None or inliers.sum() < max(MIN_INLIERS, MIN_INLIER_SHARE * len(corners)):
        return None
    return np.asarray(affine, np.float64) if np.abs(affine[:, :2] - np.eye(2)).max() <= MAX_ZOOM_CHANGE else None
