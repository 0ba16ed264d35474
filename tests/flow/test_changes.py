"""Differences between thumbnails. `tests/tracking/test_camera_motion.py` has the stillness test's scenes."""

import cv2
import numpy as np

from motserve.flow.changes import has_changed, has_mostly_changed
from motserve.flow.thumbnails import thumbnail
from tests.support.scenes import picture


def test_noise_is_no_change_and_a_small_newcomer_is():
    still = picture(0) // 2
    noisy = cv2.add(still, np.random.default_rng(0).integers(0, 12, still.shape, np.uint8))
    assert not has_changed(thumbnail(still), thumbnail(noisy))
    assert has_changed(thumbnail(still), thumbnail(cv2.rectangle(still, (0, 0), (6, 16), (255, 255, 255), -1)))


def test_darker_counts_as_brighter_does():
    dark, half, most = np.zeros((3, 10, 10), np.uint8)
    half[:5] = most[:6] = 255
    assert has_mostly_changed(dark, most)
    assert has_mostly_changed(most, dark)
    assert not has_mostly_changed(half, dark)
