"""Each loss, minimised alone over free maps, must teach what the served path expects."""

import numpy as np
import pytest
import torch
from torchvision.ops import box_iou, deform_conv2d

from motserve_training.config import NetworkConfig
from motserve_training.data.batches import collate
from motserve_training.data.canvas import Canvas
from motserve_training.losses.joint import JointLoss
from motserve_training.network.deformable import DeformableConvolution
from motserve_training.network.psmot import DenseMaps
from motserve_training.network.regions import anchor_boxes, pool_position_sensitive

BOX = [36.0, 12.0, 84.0, 108.0]
GRID, SIDE, STRIDE = 3, 128, 8


def free_maps():
    starts = zip((1, 4, GRID * GRID * 3, GRID * GRID * 4, 64), (-4.0, 1.0, 0.0, 0.0, 0.1), strict=True)
    cells = SIDE // STRIDE
    return DenseMaps(*(torch.full((1, depth, cells, cells), start, requires_grad=True) for depth, start in starts))


@pytest.mark.parametrize("anchors", ["edges", "centred"])
def test_the_joint_loss_teaches_the_box_its_class_and_its_hidden_bins(anchors):
    torch.manual_seed(0)
    canvas = Canvas(SIDE, SIDE)
    canvas.label(np.array(BOX), class_id=1, identity=0)
    canvas.cover(np.full((52, SIDE, 4), 255, np.uint8), 0, 76)
    batch, maps = collate([canvas]), free_maps()
    loss = JointLoss(NetworkConfig(classes=("a", "b"), anchors=anchors), identity_count=5)
    optimiser = torch.optim.Adam(maps, 0.08)
    for _ in range(120):
        optimiser.zero_grad()
        loss(maps, batch, GRID)[0].backward()
        optimiser.step()

    best = anchor_boxes(maps.edges, STRIDE)[0, maps.locations.argmax()]
    assert box_iou(best[None], torch.tensor([BOX])) > 0.8
    bins = pool_position_sensitive(maps.classes, torch.tensor([[0, *BOX]]), GRID, STRIDE).softmax(dim=1)
    assert (bins[0, 2] > 0.5).tolist() == [True] * 6 + [False] * 3


def test_a_batch_with_no_object_teaches_only_background():
    maps, loss = free_maps(), JointLoss(NetworkConfig(classes=("a", "b")), identity_count=0)
    joint, parts = loss(maps, collate([Canvas(SIDE, SIDE)]), GRID)
    joint.backward()
    assert parts["box"] == parts["identity"] == 0
    assert (maps.locations.grad > 0).all()
    assert loss.uncertainties.grad[2:].tolist() == [0, 0]


def test_feature_adaptation_equals_torchvisions_deformable_convolution():
    torch.manual_seed(0)
    layer, features, offsets = DeformableConvolution(5), torch.randn(2, 5, 6, 9), 2 * torch.randn(2, 18, 6, 9)
    expected = deform_conv2d(features, offsets, layer.mix.weight.view(5, 5, 3, 3), layer.mix.bias, padding=1)
    torch.testing.assert_close(layer(features, offsets), expected, atol=1e-4, rtol=0)
