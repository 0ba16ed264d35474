"""The three-level network, and training it on a frozen trunk's stored features."""

import numpy as np
import pytest
import torch

from motserve_kernels.anchors import decode_anchors
from motserve_training.checkpoints import Checkpoint
from motserve_training.config import NetworkConfig, TrainingConfig
from motserve_training.data.batches import Batches
from motserve_training.data.crops import CropMaker
from motserve_training.features import FEATURE_FOLDER, StoredFeatures
from motserve_training.graph import ServedPsmot
from motserve_training.muon import orthogonalised
from motserve_training.network.blocks import standardise
from motserve_training.network.choice import build_psmot
from motserve_training.network.regions import AnchorCells, by_anchor
from motserve_training.trainer import Trainer
from motserve_training.weights import transfer
from tests.support.datasets import write_sequence

SMALL = {"backbone": "resnet10t", "pyramid_widths": (8, 12, 16), "branch_width": 8, "grids": (3,)}
SMALL |= {"reid_trunk": True, "reid_backbone": "resnet18"}


def small_network(**changes):
    torch.manual_seed(0)
    return build_psmot(NetworkConfig(**SMALL | changes)).eval()


def noise(height=64, width=96):
    return torch.randint(0, 256, (1, height, width, 3), dtype=torch.uint8)


@torch.no_grad()
def test_the_server_decodes_every_levels_anchors_as_training_does():
    network, frames = small_network(classes=("a", "b")), noise()
    for level, head in enumerate(network.location_heads):
        head.bias += 2 * level
    maps = network(frames, 3)
    logits, cells, edges = (item.numpy() for item in ServedPsmot(network, 3, 40)(frames)[:3])
    rois, chances = decode_anchors(logits, cells, edges, 96 // 8, 8, 0.0)
    anchors = AnchorCells.of(maps.locations, 8)
    distances, rows = torch.cdist(torch.from_numpy(rois[:, 1:]), anchors.boxes(maps.edges, 8)[0], p=1).min(dim=1)
    assert distances.max() < 1e-2
    assert set(anchors.scales[rows].tolist()) == {1, 2, 4}
    np.testing.assert_allclose(chances, by_anchor(maps.locations)[0, rows].sigmoid().norm(dim=1), rtol=1e-4)


@torch.no_grad()
def test_a_class_that_both_networks_know_keeps_its_heads():
    source, target, frames = small_network(classes=("a", "b")), small_network(classes=("b", "new", "a")), noise()
    transfer(source, target)
    before, after = source(frames, 3), target(frames, 3)
    torch.testing.assert_close(by_anchor(after.locations), by_anchor(before.locations)[..., [1, 0, 0]])
    torch.testing.assert_close(
        after.classes.unflatten(1, (9, 4)), before.classes.unflatten(1, (9, 3))[:, :, [0, 2, 1, 1]]
    )


@torch.no_grad()
def test_a_deep_neck_starts_as_the_plain_one_and_all_that_it_adds_can_learn():
    plain, deep, frames = small_network(), small_network(deep_neck=True), noise()
    added = deep.load_state_dict(plain.state_dict(), strict=False).missing_keys
    torch.testing.assert_close(deep(frames, 3), plain(frames, 3))
    with torch.enable_grad():
        by_anchor(deep(frames, 3).locations).sum().backward()
    gains = [value for name, value in deep.named_parameters() if name in added and name.endswith("weight")]
    silent = [gain for gain in gains if not gain.any()]
    assert len(silent) == 8 and all(gain.grad.any() for gain in silent)


@pytest.mark.parametrize("shape", [(16, 64), (64, 16)])
def test_muon_keeps_an_updates_directions_and_evens_out_their_sizes(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    sizes = left.T @ orthogonalised(left * torch.logspace(0, -2, 16) @ right) @ right.T
    torch.testing.assert_close(sizes, torch.eye(16), atol=0.35, rtol=0)


def small_config(steps):
    schedule = {"steps": steps, "batch_size": 2, "warm_up_steps": 1, "optimiser": "muon"}
    table = {"start_from": "scratch", "detection_only": True, "cached_batches": 2, "network": SMALL}
    presets = [{"name": "small", "grid": 3, "proposals": 50, "input_size": (128, 128)}]
    return TrainingConfig(**table, schedule=schedule, crops={"size": 96, "heights": (40, 80)}, presets=presets)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "sequence"
    write_sequence(folder)
    return folder


def test_stored_features_are_the_trunks_and_come_round_again(data, tmp_path):
    config, trunk = small_config(1), small_network().trunk
    batches = Batches(CropMaker(config, data, tmp_path), config.schedule)
    stored = StoredFeatures(batches, trunk, 2, tmp_path)
    for found, exact in zip(stored[3].features, trunk(standardise(batches[1].frames))[1:], strict=True):
        assert (found - exact).norm() < 0.15 * exact.norm()
    assert torch.equal(stored[3].boxes, batches[1].boxes)
    assert [path.name for path in tmp_path.glob("*.batch")] == ["1.batch"]


def test_a_run_on_stored_features_resumes_exactly_and_changes_only_the_detection(data, tmp_path):
    def train(run, steps_taken):
        trainer = Trainer(small_config(4), data, tmp_path / run, torch.device("cpu"))
        list(zip(range(steps_taken), trainer.run(), strict=False))
        trainer.save()
        return Checkpoint.read(tmp_path / run).states["network"]

    start, whole = train("stopped", 0), train("whole", 4)
    train("stopped", 1)
    torch.testing.assert_close(train("stopped", 3), whole)
    unchanged = {name.partition(".")[0] for name in start} - {
        name.partition(".")[0] for name in start if not torch.equal(start[name], whole[name])
    }
    assert unchanged == {"trunk", "reid_branch", "reid_head"}
    assert len(list((tmp_path / "whole" / FEATURE_FOLDER).rglob("*.batch"))) == 2
