"""Differences between thumbnails. `tests/tracking/test_camera_motion.py` has the stillness test's scenes."""

import numpy as np

from motserve.flow.changes import has_mostly_changed


def test_darker_counts_as_brighter_does():
    dark, half, most = np.zeros((3, 10, 10), np.uint8)
    half[:5] = most[:6] = 255
    assert has_mostly_changed(dark, most)
    assert has_mostly_changed(most, dark)
    assert not has_mostly_changed(half, dark)
