"""Composed crops, and the visibility that they know."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from motserve_training.config import PhotoSet, TrainingConfig
from motserve_training.data.batches import Batches, collate
from motserve_training.data.canvas import BACKGROUND, IGNORE, Canvas
from motserve_training.data.crops import CropMaker
from motserve_training.data.labels import Label
from motserve_training.data.pictures import make_adverse
from motserve_training.data.tiles import paste_captions, paste_from_above, place_clutter, place_photo, turned
from tests.support.datasets import write_cutouts, write_sequence

ALL_LABELLED = np.array([[False], [True]])


def block(width, height):
    return np.full((height, width, 4), 255, np.uint8)


def visibility_of_first(canvas):
    batch, first = collate([canvas], ALL_LABELLED), torch.zeros(1, dtype=torch.long)
    return batch.bin_visibility(batch.boxes[0, :1], first, first, 3).view(3, 3).tolist()


def test_only_what_lies_in_front_hides_a_bin():
    canvas = Canvas(96, 96)
    canvas.cover(block(96, 30), 0, 0)
    canvas.cover(block(30, 90), 30, 0)
    canvas.label(np.array([30, 0, 60, 90]), 0)
    canvas.cover(block(40, 30), 0, 60)
    assert visibility_of_first(canvas) == [[1, 1, 1], [1, 1, 1], [0, 1, 1]]


def test_a_box_ends_at_its_tile_and_a_sliver_teaches_nothing():
    tile, crop = Canvas(48, 96), Canvas(96, 96)
    tile.label(np.array([-10, 0, 20, 90]), 0)
    tile.label(np.array([44, 0, 74, 90]), 0)
    crop.inset(tile, 48, 0)
    assert [item.box.tolist() for item in crop.objects] == [[48, 0, 68, 90]]
    assert crop.certainty[45, [90, 94]].tolist() == [BACKGROUND, IGNORE]


@pytest.mark.parametrize(("whole_body", "asked_for"), [(False, 2), (True, 1)])
def test_a_box_within_a_nearer_one_shows_unless_its_set_labels_what_is_hidden(whole_body, asked_for):
    tile, labels = Canvas(96, 96), [Label((40, 30, 56, 60), 0), Label((10, 5, 86, 90), 0)]
    source = PhotoSet(path=Path(), whole_body=whole_body)
    place_photo(tile, np.zeros((96, 96, 3), np.uint8), labels, source, 1, 1, {}, np.random.default_rng(0))
    assert collate([tile], ALL_LABELLED).present.sum() == asked_for


def test_a_box_turns_with_its_photo():
    image = np.zeros((30, 40, 3), np.uint8)
    image[5:15, 7:11] = 255
    image, (label,) = turned(image, [Label((7, 5, 11, 15), 0)])
    left, top, right, bottom = label.box
    assert image[top:bottom, left:right].sum() == image.sum() == 255 * 3 * (right - left) * (bottom - top)


def test_an_object_that_is_all_but_hidden_is_not_asked_for():
    canvas = Canvas(96, 96)
    canvas.label(np.array([30, 0, 60, 90]), 0)
    canvas.cover(block(96, 96), 0, 8)
    assert not collate([canvas], ALL_LABELLED).present.any()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.floats(25, 150), st.floats(0.8, 1.4))
def test_a_box_follows_its_object_through_scaling_and_mirroring(seed, height, stretch):
    image = np.zeros((300, 400, 3), np.uint8)
    image[100:200, 70:110] = 255
    tile, source = Canvas(160, 160), PhotoSet(path=Path(), whole_body=True)
    place_photo(tile, image, [Label((70, 100, 110, 200), 0)], source, height, stretch, {}, np.random.default_rng(seed))
    rows, columns = np.nonzero(tile.image[..., 0] > 127)
    drawn = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    assert tile.objects[0].box.clip(0, 160) == pytest.approx(drawn, abs=1)


def test_a_batch_depends_only_on_its_step(tmp_path):
    write_sequence(tmp_path)
    write_cutouts(tmp_path / "people")
    config = TrainingConfig(cutouts=[{"path": "people"}], crops={"synthetic_share": 0.2}, schedule={"batch_size": 6})
    first, second = (Batches(CropMaker(config, tmp_path, tmp_path), config.schedule) for _ in range(2))
    assert not torch.equal(first[0].frames, first[1].frames)
    assert torch.equal(first[1].frames, second[1].frames)
    batch = first[1]
    identities = set(batch.identities[batch.present].tolist())
    assert identities & set(range(6)), "the sequence's people"
    assert identities & set(range(6, 10)), "the pasted ones"


def test_larger_crops_come_fewer_to_a_batch(tmp_path):
    write_sequence(tmp_path)
    maker = CropMaker(TrainingConfig(crops={"size": 96, "oblongs": [(192, 192)]}), tmp_path, tmp_path)
    batches = (maker.make(8, np.random.default_rng(seed)) for seed in range(12))
    assert {(len(crops), crops[0].width) for crops in batches} == {(8, 96), (2, 192)}


def test_line_ups_hold_several_views_of_each_identity(tmp_path):
    write_sequence(tmp_path)
    (tmp_path / "people").mkdir()
    for identity, view in np.ndindex(200, 4):
        cv2.imwrite(str(tmp_path / f"people/{identity}_{view}.png"), block(4, 12))

    def views_of_each(views):
        crops = {"line_up_share": 1, "line_up_views": views, "size": 192, "line_up_heights": (90, 90)}
        config = TrainingConfig(cutouts=[{"path": "people"}], crops=crops)
        made = CropMaker(config, tmp_path, tmp_path).make(4, np.random.default_rng(0))
        pasted = [item.identity for crop in made for item in crop.objects if item.identity >= 6]
        return len(pasted) / len(set(pasted))

    assert views_of_each(1) < 1.5 and views_of_each(3) > 2


def test_clutter_fills_the_tile_from_several_photos():
    tile, shades = Canvas(50, 70), iter(range(1, 100))
    place_clutter(tile, lambda: np.full((3, 1, 3), next(shades), np.uint8), np.random.default_rng(0))
    assert len(np.unique(tile.image)) == tile.image.max() >= 4


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 2**32))
def test_a_caption_shows_and_is_background(seed):
    tile = Canvas(160, 160)
    tile.image[:] = 128
    paste_captions(tile, np.random.default_rng(seed))
    assert (tile.image != 128).any() and not tile.objects


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.floats(30, 90))
def test_someone_seen_from_above_has_a_box_around_what_shows(seed, height):
    def person(tall):
        return block(round(0.35 * tall), round(tall)), 7

    tile = Canvas(256, 256)
    paste_from_above(tile, person, lambda _: np.uint8(block(4, 4) * (0, 0, 0, 1)), height, np.random.default_rng(seed))
    boxed = np.zeros((256, 256), bool)
    for left, top, right, bottom in (item.box.round().clip(0).astype(int) for item in tile.objects):
        boxed[max(top - 2, 0) : bottom + 2, max(left - 2, 0) : right + 2] = True
    drawn = (tile.image[..., 0] > 200) & (tile.certainty != IGNORE)
    assert drawn.any() and (drawn & ~boxed).sum() <= 0.02 * drawn.sum()


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 2**32))
def test_adverse_conditions_lower_the_contrast_and_move_nothing(seed):
    image = np.zeros((60, 80, 3), np.uint8)
    image[:, 40:] = 255
    changed = make_adverse(image, np.random.default_rng(seed))
    assert (changed.shape, changed.dtype) == (image.shape, image.dtype)
    assert 20 < changed[:, 42:].mean() - changed[:, :38].mean() < 255
