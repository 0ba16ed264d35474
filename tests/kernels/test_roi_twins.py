"""The CPU twins, against known values and against torchvision."""

import numpy as np
import pytest

from motserve_kernels.anchors import decode_anchors, refine_boxes
from motserve_kernels.roi import embedding, ps_roi_align, visibility
from motserve_kernels.roi.layout import PREDICTION, VisibilityRule, make_rois, unpack_masks
from motserve_kernels.roi.operators import CpuRoiOperators
from tests.support.roi_reference import layout_for, random_case, to_torch, torch_classify, torch_embed

INSIDE = make_rois(0, np.array([[16, 8, 96, 88]]))


def occluded_person(rule):
    """Ten bins at 0.95 with deltas of 1, then fifteen at 0.30 with deltas of 0."""
    layout = layout_for(grid=5, rule=rule)
    person = np.where(np.arange(25) < 10, 0.95, 0.30)
    logits = np.log(np.stack([1 - person, person], axis=1), dtype=np.float32)[None]
    deltas = np.repeat(person > 0.5, 4).reshape(1, 25, 4).astype(np.float32)
    return visibility.aggregate(layout, logits, deltas, INSIDE)[0]


def test_a_bin_pools_its_own_channels_at_its_own_centre():
    # Each channel holds the pixel position of its cell, plus 1000 times the channel's number.
    positions = (np.arange(20, dtype=np.float32) + 0.5) * 8
    maps = np.tile(positions[:, None] + 1000 * np.arange(4, dtype=np.float32), (1, 12, 1, 1))
    pooled = ps_roi_align.ps_roi_align(maps, INSIDE, 2, 1 / 8)
    assert pooled.ravel() == pytest.approx([36, 1076, 2036, 3076])


def test_the_threshold_rule_keeps_the_visible_bins_of_a_mostly_hidden_person():
    prediction = occluded_person(VisibilityRule.THRESHOLD)
    assert (prediction["class_id"], prediction["visible_bins"], prediction["mask"]) == (1, 10, 2**10 - 1)
    assert (prediction["mean_probability"], prediction["masked_probability"]) == pytest.approx((0.56, 0.95))
    assert prediction["deltas"].tolist() == [1, 1, 1, 1]


def test_the_papers_band_keeps_the_hidden_bins_instead():
    prediction = occluded_person(VisibilityRule.BAND)
    assert prediction["mask"] == 2**25 - 2**10
    assert prediction["masked_probability"] == pytest.approx(0.30)


def test_an_empty_mask_averages_every_bin():
    logits = np.tile(np.log(np.float32([0.8, 0.2])), (1, 9, 1))
    prediction = visibility.aggregate(layout_for(), logits, np.full((1, 9, 4), 3, np.float32), INSIDE)[0]
    assert (prediction["mask"], prediction["visible_bins"]) == (0, 0)
    assert (prediction["masked_probability"], *prediction["deltas"]) == pytest.approx((0.2, 3, 3, 3, 3))


def test_bins_outside_the_map_are_never_visible():
    layout = layout_for(rule=VisibilityRule.NONE)
    class_maps, box_maps, _, _ = random_case(layout, 1, 0)
    predictions = CpuRoiOperators(layout).classify(class_maps, box_maps, make_rois(0, np.array([[-20, 60, 40, 120]])))
    assert unpack_masks(predictions["mask"], 3)[0].tolist() == [[0, 1, 1], [0, 1, 1], [0, 0, 0]]


def test_no_rois_give_empty_results():
    layout = layout_for()
    class_maps, box_maps, reid_map, rois = random_case(layout, 1, 0)
    operators = CpuRoiOperators(layout)
    assert operators.classify(class_maps, box_maps, rois).shape == (0,)
    assert operators.embed(reid_map, rois, np.empty(0)).shape == (0, 64)
    assert operators.score(class_maps, rois, np.empty(0)).shape == (0,)


@pytest.mark.parametrize("rule", VisibilityRule)
@pytest.mark.parametrize(("grid", "classes"), [(1, 2), (3, 2), (5, 4), (7, 2), (8, 81)])
def test_the_twins_equal_torchvision(grid, classes, rule):
    pytest.importorskip("torchvision")
    import torch

    layout = layout_for(grid, classes, rule)
    *maps, rois = random_case(layout, frames=3, count=60, seed=grid)
    class_maps, box_maps, reid_map = to_torch(layout, *maps)
    expected = torch_classify(layout, class_maps, box_maps, torch.from_numpy(rois))

    operators = CpuRoiOperators(layout)
    predictions = operators.classify(*maps[:2], rois)
    assert np.array_equal(unpack_masks(predictions["mask"], grid).reshape(60, -1), expected["mask"])
    assert np.array_equal(predictions["visible_bins"], expected["mask"].sum(dim=1))
    for field in ("class_id", "mean_probability", "masked_probability", "deltas"):
        np.testing.assert_allclose(predictions[field], expected[field], atol=1e-4)
    np.testing.assert_allclose(
        operators.score(maps[0], rois, predictions["class_id"]), expected["mean_probability"], atol=1e-4
    )
    embeddings = torch_embed(layout, reid_map, torch.from_numpy(rois), expected["mask"])
    np.testing.assert_allclose(operators.embed(maps[2], rois, predictions["mask"]), embeddings, atol=1e-4)


def test_anchors_over_the_threshold_become_rois():
    logits = np.float32([[2, -5], [1, 0]])
    cells = np.int32([[21, 0], [0, 19]])
    edges = np.log(np.tile(np.float32([1, 2, 3, 4]), (2, 2, 1)))
    rois, probabilities = decode_anchors(logits, cells, edges, 20, 8, 0.5)
    np.testing.assert_allclose(rois, [[0, 4, -4, 36, 44], [1, -4, -12, 28, 36], [1, 148, -12, 180, 36]], atol=1e-4)
    np.testing.assert_allclose(probabilities, [0.8808, 0.7311, 0.5], atol=1e-4)


def test_deltas_move_and_resize_a_roi_and_stay_finite():
    predictions = np.zeros(2, PREDICTION)
    predictions["deltas"] = [[1, -1, 5 * np.log(2), 0], [0, 0, 1e6, 1e6]]
    boxes = refine_boxes(np.repeat(INSIDE, 2, axis=0), predictions)
    np.testing.assert_allclose(boxes[0], [-16, 0, 144, 80], atol=1e-4)
    assert np.isfinite(boxes).all()


def test_every_twin_releases_the_gil():
    twins = [ps_roi_align.ps_roi_align, visibility._aggregate, visibility.class_probability, embedding.masked_embedding]
    assert all(twin.targetoptions["nogil"] for twin in [*twins, decode_anchors, refine_boxes])
