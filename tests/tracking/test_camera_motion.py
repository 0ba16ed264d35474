import cv2
import numpy as np
import pytest

from motserve.camera_motion import CameraMotion
from tests.support.scenes import picture

SIZE = (960, 540)


def between(first, second, source_size=None):
    estimator = CameraMotion()
    assert estimator.estimate(first, source_size) is None
    return estimator.estimate(second, source_size)


@pytest.mark.parametrize(("shift", "degrees", "zoom"), [((12, -5), 0, 1), ((3, 0), 0, 1), ((-20, 8), 1.5, 1.03)])
@pytest.mark.parametrize("shrunk_by", [1, 2])
def test_a_pan_roll_and_zoom_are_measured_in_the_sources_pixels(shift, degrees, zoom, shrunk_by):
    truth = cv2.getRotationMatrix2D((480, 270), degrees, zoom)
    truth[:, 2] += shift
    moved = cv2.warpAffine(picture(0), truth, SIZE, borderMode=cv2.BORDER_REFLECT)
    found = between(picture(0), moved, (SIZE[0] * shrunk_by, SIZE[1] * shrunk_by))
    points = np.array([[100, 100, 1], [800, 450, 1]])
    in_source = points * (shrunk_by, shrunk_by, 1)
    np.testing.assert_allclose(in_source @ found.T / shrunk_by, points @ truth.T, atol=1)


def test_something_large_passing_a_still_camera_is_not_a_pan():
    frames = [picture(0), picture(0)]
    for frame, left in zip(frames, (200, 215), strict=True):
        frame[60:500, left : left + 350] = picture(1)[60:500, :350]
    assert between(*frames) is None


@pytest.mark.parametrize(
    "second",
    [picture(0), picture(1), picture(0) * 0, picture(0) // 2, picture(0)[:300], picture(0)[:1, :1]],
    ids=["still", "cut", "black", "dimmed", "other shape", "one pixel"],
)
def test_no_motion_is_made_up(second):
    assert between(picture(0), second) is None


def test_only_the_previous_frame_matters():
    frames = [np.roll(picture(0), 9 * number, axis=1) for number in range(4)]
    estimator = CameraMotion()
    last = [estimator.estimate(frame) for frame in frames][-1]
    assert last is not None
    np.testing.assert_array_equal(last, between(*frames[-2:]))


def test_an_image_with_alpha_is_refused():
    with pytest.raises(ValueError, match="H×W×3"):
        CameraMotion().estimate(np.zeros((90, 160, 4), np.uint8))


@pytest.mark.parametrize("part", [np.s_[:324], np.s_[:, :576]], ids=["across the top", "on the left"])
def test_a_train_over_most_of_the_picture_is_not_a_pan(part):
    frames = [picture(0), picture(0)]
    for frame, shift in zip(frames, (0, 20), strict=True):
        frame[part] = np.roll(picture(1), shift, axis=1)[part]
    assert between(*frames) is None


@pytest.mark.parametrize(
    ("second", "is_cut"),
    [
        (picture(1), True),
        (picture(1) // 8, True),
        (picture(0), False),
        (picture(0) * 0, False),
        (picture(0) // 3, False),
        (np.roll(picture(0), 250, axis=1), False),
    ],
    ids=["other scene", "other dim scene", "still", "black", "dimmed", "whip pan"],
)
def test_only_another_scene_is_a_cut(second, is_cut):
    estimator = CameraMotion()
    for frame in (picture(0), second):
        estimator.estimate(frame)
    assert estimator.scene_cut == is_cut
    estimator.estimate(second)
    assert not estimator.scene_cut
