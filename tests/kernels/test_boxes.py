import numpy as np
import pytest

from motserve_kernels.boxes import iou_matrix, nms

BOXES = [[0, 0, 10, 10], [0, 0, 10, 8], [5, 0, 15, 10], [20, 20, 30, 30]]


def test_known_overlaps():
    np.testing.assert_allclose(iou_matrix(BOXES[:1], [*BOXES, [3, 3, 3, 3]]), [[1, 0.8, 1 / 3, 0, 0]])


def test_nms_keeps_the_best_of_each_group():
    scores = [0.5, 0.9, 0.7, 0.1]
    assert nms(BOXES, scores, [0] * 4, 0.5).tolist() == [1, 2, 3]
    assert nms(BOXES, scores, [0, 1, 0, 0], 0.5).tolist() == [1, 2, 0, 3]


def test_no_boxes():
    assert iou_matrix(np.empty((0, 4)), BOXES).shape == (0, 4)
    assert nms(np.empty((0, 4)), [], [], 0.5).shape == (0,)


def test_scores_must_fit_the_boxes():
    with pytest.raises(ValueError, match="4 boxes need as many"):
        nms(BOXES, [0.5], [0] * 4, 0.5)


@pytest.mark.parametrize("threshold", [0.2, 0.6])
def test_equal_to_torchvision(threshold):
    torch = pytest.importorskip("torch", reason="torch is in the train extra")
    ops = pytest.importorskip("torchvision.ops", reason="torchvision is in the train extra")
    random = np.random.default_rng(0)
    corners = random.uniform(0, 100, (300, 2))
    given = (
        np.hstack([corners, corners + random.uniform(5, 50, (300, 2))]),
        random.random(300),
        random.integers(0, 3, 300),
    )
    boxes, scores, groups = map(torch.from_numpy, given)
    np.testing.assert_allclose(iou_matrix(given[0], given[0]), ops.box_iou(boxes, boxes), atol=1e-12)
    assert nms(*given, threshold).tolist() == ops.batched_nms(boxes, scores, groups, threshold).tolist()
