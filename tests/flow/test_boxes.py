"""Optical flow on boxes, against motion that is known."""

import cv2
import numpy as np
import pytest

from motserve.flow.boxes import SHIFT_ERROR, measure_flow
from motserve.flow.thumbnails import thumbnail
from tests.support.footage import patterned_image
from tests.support.scenes import picture

SIZE = (640, 480)


def flow_of(previous, current, boxes, missed=None, seconds=1.0, affine=None):
    thumbnails, missed = [thumbnail(image) for image in (previous, current)], missed or [False] * len(boxes)
    return measure_flow(*thumbnails, seconds, previous.shape[1::-1], np.array(boxes, float), np.array(missed), affine)


def flow_between(before, after, **options):
    return flow_of(patterned_image(before, SIZE), patterned_image(after, SIZE), before, **options)


def test_a_box_that_moves_and_grows():
    flow = flow_between([[100, 100, 180, 260]], [[104, 93, 188, 261]], seconds=0.5)
    np.testing.assert_allclose(flow.velocities[0], [12, -6, 8, 16], atol=3)


def test_a_box_at_rest_has_only_the_error_of_its_limbs():
    flow = flow_between([[100, 100, 180, 260]], [[100, 100, 180, 260]])
    assert not flow.velocities.any()
    np.testing.assert_allclose(flow.deviations[0, :2], SHIFT_ERROR * 80)


def test_a_box_behind_another_or_outside_the_picture_is_not_followed():
    behind, front = [110, 110, 170, 240], [100, 100, 180, 260]
    assert flow_between([behind, front], [behind, front]).covered.tolist() == [True, False]
    assert flow_between([behind, front], [behind, front], missed=[False, True]).covered.tolist() == [False, True]
    assert flow_between([front, front], [front, front]).covered.tolist() == [True, False]
    assert np.isnan(flow_of(picture(0), picture(0), [[-1e8, 50, -10, 200]]).velocities).all()


def test_the_cameras_own_motion_is_left_out():
    affine, image, box = np.array([[1.0, 0, 30], [0, 1, -8]]), picture(0), [300, 200, 400, 400]
    flow = flow_of(image, cv2.warpAffine(image, affine, (960, 540)), [box], affine=affine)
    np.testing.assert_allclose(flow.velocities, 0, atol=1)
    assert np.isnan(flow_of(image, image, [box], affine=np.array([[1, 0, 1e12], [0, 1, np.nan]])).velocities).all()


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 5000, 3), (5000, 2, 3), (3, 3, 3)])
def test_any_picture_is_taken(shape):
    image = np.zeros(shape, np.uint8)
    assert np.isnan(flow_of(image, image, [[0, 0, 4, 4]]).velocities).all()
