"""Each loss, minimised alone over free maps, must teach what the served path expects."""

import numpy as np
import pytest
import torch
from torchvision.ops import box_iou, deform_conv2d

from motserve_engines.folders import find_folder
from motserve_engines.manifest import read_manifest
from motserve_engines.psmot.contract import roi_layout
from motserve_kernels.roi.layout import DELTAS, make_rois, unpack_masks
from motserve_kernels.roi.operators import CpuRoiOperators
from motserve_training.config import NetworkConfig
from motserve_training.data.batches import collate
from motserve_training.data.canvas import FIRST_SET, Canvas
from motserve_training.losses.joint import JointLoss
from motserve_training.losses.regions import box_loss, sample_regions
from motserve_training.network.deformable import DeformableConvolution
from motserve_training.network.psmot import DenseMaps
from motserve_training.network.regions import AnchorCells, pool_position_sensitive, threshold_mask

BOX = [36.0, 12.0, 84.0, 108.0]
GRID, SIDE, STRIDE = 3, 128, 8


# For IGNORE, BACKGROUND, and a set that labels only the first class.
LABELLED = np.array([[False, False], [True, True], [True, False]])


def free_maps(locations=1, logit=-4.0):
    starts = zip((locations, 4, GRID * GRID * 3, GRID * GRID * 4, 64), (logit, 1.0, 0.0, 0.0, 0.1), strict=True)
    cells = SIDE // STRIDE
    first, edges, *rest = (torch.full((1, depth, cells, cells), start, requires_grad=True) for depth, start in starts)
    return DenseMaps([first], [edges], *rest)


@pytest.mark.parametrize("anchors", ["edges", "centred"])
def test_the_joint_loss_teaches_the_box_its_class_and_its_hidden_bins(anchors):
    torch.manual_seed(0)
    canvas = Canvas(SIDE, SIDE)
    canvas.label(np.array(BOX), class_id=1, identity=0)
    canvas.cover(np.full((52, SIDE, 4), 255, np.uint8), 0, 76)
    batch, maps = collate([canvas], LABELLED), free_maps()
    loss = JointLoss(NetworkConfig(classes=("a", "b"), anchors=anchors), identity_count=5)
    optimiser = torch.optim.Adam([*maps.locations, *maps.edges, *maps[2:]], 0.08)
    for _ in range(120):
        optimiser.zero_grad()
        loss(maps, batch, GRID)[0].backward()
        optimiser.step()

    best = AnchorCells.of(maps.locations, STRIDE).boxes(maps.edges, STRIDE)[0, maps.locations[0].argmax()]
    assert box_iou(best[None], torch.tensor([BOX])) > 0.8
    bins = pool_position_sensitive(maps.classes, torch.tensor([[0, *BOX]]), GRID, STRIDE).softmax(dim=1)
    assert (bins[0, 2] > 0.5).tolist() == [True] * 6 + [False] * 3


def test_bins_whose_errors_cancel_are_still_wrong_and_shaken_labels_teach_no_deltas():
    canvas = Canvas(SIDE, SIDE)
    canvas.label(np.array(BOX), class_id=0)
    regions = sample_regions(collate([canvas], LABELLED), GRID, [torch.tensor([BOX])], shakes=[0.01]).regressed()
    assert regions.rows.tolist() == [[0, *BOX]]
    assert box_loss(torch.zeros(1, 4, GRID**2), regions) == 0
    assert box_loss(torch.linspace(-2, 2, GRID**2).expand(1, 4, -1), regions) > 0.5


def test_a_batch_with_no_object_teaches_only_background():
    maps, loss = free_maps(), JointLoss(NetworkConfig(classes=("a", "b")), identity_count=0)
    joint, parts = loss(maps, collate([Canvas(SIDE, SIDE)], LABELLED), GRID)
    joint.backward()
    assert parts["box"] == parts["identity"] == 0
    assert (maps.locations[0].grad > 0).all()
    assert loss.uncertainties.grad[2:].tolist() == [0, 0]


def test_a_confident_detection_of_a_class_that_the_set_leaves_unlabelled_goes_unpunished():
    canvas, maps = Canvas(SIDE, SIDE), free_maps(locations=2, logit=1.0)
    canvas.certainty[:] = FIRST_SET
    JointLoss(NetworkConfig(classes=("a", "b")), 0)(maps, collate([canvas], LABELLED), GRID)[0].backward()
    labelled, unlabelled = maps.locations[0].grad[0]
    assert (labelled > 0).all() and (unlabelled == 0).all()
    background, labelled, unlabelled = maps.classes.grad.view(GRID * GRID, 3, -1).sum(dim=(0, 2)).tolist()
    assert labelled > 0 > unlabelled == pytest.approx(background)


def test_feature_adaptation_equals_torchvisions_deformable_convolution():
    torch.manual_seed(0)
    layer, features, offsets = DeformableConvolution(5), torch.randn(2, 5, 6, 9), 2 * torch.randn(2, 18, 6, 9)
    expected = deform_conv2d(features, offsets, layer.mix.weight.view(5, 5, 3, 3), layer.mix.bias, padding=1)
    torch.testing.assert_close(layer(features, offsets), expected, atol=1e-4, rtol=0)


def test_the_mask_that_training_predicts_is_the_one_that_is_served():
    layout = roi_layout(read_manifest(find_folder("psmot-balance")))
    random = np.random.default_rng(0)
    classes = random.normal(0, 4, (1, *layout.class_map_shape)).astype(np.float32)
    boxes = np.zeros((*classes.shape[:3], layout.bins * DELTAS), np.float32)
    corners = random.uniform(0, 200, (50, 2))
    rois = make_rois(0, np.hstack([corners, corners + random.uniform(20, 150, (50, 2))]))
    served = unpack_masks(CpuRoiOperators(layout).classify(classes, boxes, rois)["mask"], layout.grid)
    maps = torch.from_numpy(classes).permute(0, 3, 1, 2)
    bins = pool_position_sensitive(maps, torch.from_numpy(rois), layout.grid, layout.stride)
    assert 0 < served.mean() < 1
    assert np.array_equal(threshold_mask(bins, layout.visibility_threshold), served.reshape(50, -1))
