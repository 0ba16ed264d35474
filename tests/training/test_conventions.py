"""Sets that disagree on names, on riders, or on which classes they label."""

from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError

from motserve_training.config import PhotoSet, TrainingConfig
from motserve_training.data.canvas import BACKGROUND, FIRST_SET, IGNORE
from motserve_training.data.conventions import read_set
from motserve_training.data.crops import CropMaker
from motserve_training.data.labels import IGNORED
from tests.support.datasets import write_coco


def labels_of(folder, classes, **conventions):
    return read_set(PhotoSet(path=Path(), **conventions), folder, classes, folder)[0].labels


def test_classes_are_renamed_or_ignored(tmp_path):
    write_coco(tmp_path)
    plain = labels_of(tmp_path, ["walker", "runner"])
    changed = labels_of(tmp_path, ["car", "person"], renamed={"walker": "person"}, ignored=["runner"])
    assert [label.box for label in changed] == [label.box for label in plain]
    assert [label.class_id for label in changed] == [[1, IGNORED][label.class_id] for label in plain]


def test_a_box_with_its_rider_gives_the_lower_part_and_a_region_to_ignore(tmp_path):
    write_coco(tmp_path)
    whole, (ignored, vehicle) = (
        labels_of(tmp_path, ["runner"])[0],
        labels_of(tmp_path, ["runner"], with_riders=["runner"])[:2],
    )
    left, top, right, bottom = whole.box
    assert (ignored.box, ignored.class_id, vehicle.class_id) == (whole.box, IGNORED, 0)
    assert vehicle.box == pytest.approx((left, 0.7 * top + 0.3 * bottom, right, bottom))


def test_each_pixel_knows_which_classes_its_set_labels(tmp_path):
    write_coco(tmp_path)
    photos = [{"path": ".", "complete": ["runner"]}, {"path": ".", "complete": False}]
    maker = CropMaker(TrainingConfig(network={"classes": ["walker", "runner"]}, photos=photos), tmp_path, tmp_path)
    assert maker.labelled[[IGNORE, BACKGROUND, FIRST_SET, FIRST_SET + 1]].tolist() == [[0, 0], [1, 1], [0, 1], [0, 0]]
    crops = maker.make(6, np.random.default_rng(0))
    assert {FIRST_SET, FIRST_SET + 1} <= set(np.unique([crop.certainty for crop in crops]))


def test_a_set_cannot_name_a_class_that_the_network_lacks():
    with pytest.raises(ValidationError, match=r"names 'lorry', which network\.classes lacks"):
        TrainingConfig(photos=[{"path": ".", "renamed": {"truck": "lorry"}}])
