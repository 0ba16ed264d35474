"""Our Lucas-Kanade flow against OpenCV's."""

import cv2
import numpy as np
import pytest

from motserve.flow import lucas_kanade
from motserve.flow.lucas_kanade import follow_point, make_patches
from motserve.flow.thumbnails import pyramid, thumbnail
from tests.support.scenes import picture


def followed(previous, current, points):
    pyramids, patches = (pyramid(previous), pyramid(current)), make_patches()
    return np.array([follow_point(*pyramids, x, y, 0.0, 0.0, patches) for x, y in points.tolist()])


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_and_loses_the_points_that_opencv_does(seed):
    chance, previous = np.random.default_rng(seed), thumbnail(picture(seed))
    previous[:, :100] = 90
    current = cv2.warpAffine(previous, np.column_stack([np.eye(2), chance.uniform(-4, 4, 2)]), previous.shape[::-1])
    points = chance.uniform(30, np.subtract(previous.shape[::-1], 30), (400, 2)).astype(np.float32)
    ends, found, _ = cv2.calcOpticalFlowPyrLK(
        previous,
        current,
        points,
        None,
        winSize=(lucas_kanade.SIDE,) * 2,
        maxLevel=2,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, lucas_kanade.MAX_STEPS, lucas_kanade.MIN_STEP),
        minEigThreshold=lucas_kanade.MIN_SLOPE**2 / 1024,  # OpenCV's unit.
    )
    agrees = np.isclose(followed(previous, current, points), np.where(found, ends - points, np.nan), 0, 0.05, True)
    assert 0.2 < found.mean() < 0.9
    assert agrees.mean() > 0.97


def test_points_at_the_border_read_nothing_beyond_it():
    image = np.random.default_rng(0).integers(0, 256, (20, 30), np.uint8)
    corners = np.array([[0.0, 0], [29, 0], [0, 19], [29, 19]])
    padded = cv2.copyMakeBorder(image, 8, 8, 8, 8, cv2.BORDER_REPLICATE)
    patches, expected = make_patches(), make_patches()
    for x, y in (corners + 0.25).tolist():
        lucas_kanade._sample(image, x, y, patches[0], patches[1])
        lucas_kanade._sample(padded, x + 8, y + 8, expected[0], expected[1])
        np.testing.assert_array_equal(patches, expected)
