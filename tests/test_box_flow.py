"""Optical flow on boxes, against motion that is known."""

import cv2
import numpy as np
import pytest

from motserve.box_flow import has_changed, measure_flow, thumbnail
from tests.support.footage import patterned_image
from tests.support.scenes import picture

SIZE = (640, 480)


def flow_between(before, after, missed=None):
    previous, current = (thumbnail(patterned_image(boxes, SIZE)) for boxes in (before, after))
    return measure_flow(previous, current, SIZE, np.array(before, float), np.array(missed or [False] * len(before)))


def test_a_box_that_moves_and_grows():
    flow = flow_between([[100, 100, 180, 260]], [[104, 93, 188, 261]])
    np.testing.assert_allclose(flow.shifts[0], [6, -3, 4, 8], atol=1.5)


def test_a_box_behind_another_or_outside_the_picture_is_not_followed():
    behind, front = [110, 110, 170, 240], [100, 100, 180, 260]
    assert flow_between([behind, front], [behind, front]).covered.tolist() == [True, False]
    assert flow_between([behind, front], [behind, front], missed=[False, True]).covered.tolist() == [False, True]
    image, outside = thumbnail(picture(0)), np.array([[-1e8, 50, -10, 200]])
    assert np.isnan(measure_flow(image, image, (960, 540), outside, np.zeros(1, bool)).shifts).all()


def test_the_cameras_own_motion_is_left_out():
    affine, image = np.array([[1.0, 0, 30], [0, 1, -8]]), picture(0)
    previous, current = thumbnail(image), thumbnail(cv2.warpAffine(image, affine, (960, 540)))
    flow = measure_flow(previous, current, (960, 540), np.array([[300.0, 200, 400, 400]]), np.zeros(1, bool), affine)
    np.testing.assert_allclose(flow.shifts, 0, atol=1)


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 5000, 3), (5000, 2, 3)])
def test_any_picture_is_taken(shape):
    image = thumbnail(np.zeros(shape, np.uint8))
    assert np.isnan(
        measure_flow(image, image, shape[1::-1], np.array([[0.0, 0, 9, 9]]), np.zeros(1, bool)).shifts
    ).all()


def test_noise_is_no_change_and_a_small_newcomer_is():
    still = picture(0) // 2
    noisy = cv2.add(still, np.random.default_rng(0).integers(0, 12, still.shape, np.uint8))
    assert not has_changed(thumbnail(still), thumbnail(noisy))
    assert has_changed(thumbnail(still), thumbnail(cv2.rectangle(still, (0, 0), (6, 16), (255, 255, 255), -1)))
