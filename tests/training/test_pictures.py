"""Reading pictures."""

import pickle

import cv2
import numpy as np

from motserve_training.data.pictures import caching_reader


def test_the_caching_reader_reaches_a_spawned_process_without_its_pictures(tmp_path):
    path = tmp_path / "grey.png"
    cv2.imwrite(str(path), np.full((100, 100, 4), 128, np.uint8))
    read = caching_reader(0.001)
    assert read(path) is read(path)
    pickled = pickle.dumps(read)
    assert len(pickled) < 1000
    copy = pickle.loads(pickled)
    assert copy(path) is copy(path)
    assert copy(path, alpha=True).shape == (100, 100, 4)
