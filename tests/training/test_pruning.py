"""Removing channels, and a run that shrinks its starting model."""

import copy
from functools import partial

import pytest
import torch

from motserve_engines import load_detector
from motserve_engines.synthetic import DemoScene
from motserve_training.checkpoints import Checkpoint
from motserve_training.config import NetworkConfig, PruningConfig, TrainingConfig
from motserve_training.errors import TrainingError
from motserve_training.export import export_run
from motserve_training.network.blocks import standardise
from motserve_training.network.channels import Channels
from motserve_training.network.choice import build_psmot
from motserve_training.pruning.selection import prune
from motserve_training.pruning.trainer import PruningTrainer, rounds_of
from motserve_training.trainer import Trainer
from motserve_training.weights import read_network, write_weights
from tests.support.datasets import write_sequence
from tests.support.models import copy_preset

CPU = torch.device("cpu")
NETWORK = NetworkConfig(pyramid_widths=(16, 32, 32), deep_neck=True, branch_width=8, grids=(3,), reid_trunk=True)
PRESET = {"name": "small", "grid": 3, "proposals": 50, "input_size": (128, 128), "cpu_precision": "int8"}
PRESETS = [PRESET | {"thresholds": {"proposal": 0}}]


def noise():
    return standardise(torch.randint(0, 256, (4, 128, 128, 3), dtype=torch.uint8))


@pytest.fixture
def network():
    """With random gains and measured statistics, so that no layer is silent and folding has work to do."""
    torch.manual_seed(0)
    network = build_psmot(NETWORK)
    with torch.no_grad():
        for norm in (module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)):
            norm.weight.uniform_(0.3, 1)
            norm.momentum = None
        network.train().features(noise())
    return network.eval()


def error_of(network, original):
    frames = noise()
    with torch.no_grad():
        pairs = zip(network.features(frames).flat(), original.features(frames).flat(), strict=True)
        return max(float((ours - theirs).norm() / theirs.norm()) for ours, theirs in pairs)


def batches_of(network, count=4):
    """Every output counts alike."""

    def residuals(frames):
        return [item / (item - item.mean()).detach().norm() for item in network.features(frames).flat()]

    return [partial(residuals, noise()) for _ in range(count)]


def test_folding_changes_no_output(network):
    original = copy.deepcopy(network)
    Channels(network)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in network.modules())
    assert error_of(network, original) < 1e-4


def test_every_part_can_be_narrowed_and_still_gives_maps_of_the_same_shapes(network):
    shapes, channels = [item.shape for item in network.features(noise()).flat()], Channels(network)
    for name in channels.sets:
        channels.keep(name, torch.arange(3))
    assert [item.shape for item in network.features(noise()).flat()] == shapes
    assert {name.partition(".")[0] for name in channels.sets} == {"trunk", "neck", "proposal_blocks", "reid_branch"}


def test_channels_that_copy_others_go_first_and_nothing_is_lost(network):
    channels, name = Channels(network), "trunk.layer1.1.conv1"
    channels.sets = {rival: channels.sets[rival] for rival in ("trunk.layer1.0.conv1", name, "trunk.layer2.1.conv1")}
    with torch.no_grad():
        for values in channels.convolutions[name].parameters():
            values[48:] = 3 * values[:16]
    original, widths = copy.deepcopy(network), channels.widths
    prune(channels, channels.cost(widths) - 1, batches_of(network))
    assert channels.widths == widths | {name: 48}
    assert error_of(network, original) < 0.02


def test_the_weights_of_a_silent_layer_do_not_grow_from_round_to_round(network):
    channels, name = Channels(network), "trunk.layer1.1.conv1"
    channels.sets = {rival: channels.sets[rival] for rival in ("trunk.layer1.0.conv1", name)}
    with torch.no_grad():
        channels.convolutions[name].bias.fill_(-1000)
    largest = channels.convolutions[name].weight.abs().max()
    prune(channels, channels.cost(channels.widths) - 1, batches_of(network, 1))
    assert channels.convolutions[name].weight.abs().max() <= largest


def test_a_cost_that_cannot_be_reached_is_refused(network):
    with pytest.raises(TrainingError, match=r"raise pruning\.cost_share"):
        prune(Channels(network), 1, batches_of(network, 1))


@pytest.mark.parametrize("rounds", [1, 2, 9])
@pytest.mark.parametrize("steps", [1, 7000])
def test_the_last_round_falls_within_the_run_and_reaches_the_cost(rounds, steps):
    *_, (step, share) = rounds_of(PruningConfig(cost_share=0.3, rounds=rounds, step_share=1), steps)
    assert step < steps and share == pytest.approx(0.3)


def config_of(start, steps=6, **table):
    schedule = {"steps": steps, "batch_size": 2, "warm_up_steps": 1, "optimiser": "muon", "head_rate": 3e-4}
    crops = {"size": 96, "heights": (40, 80)}
    return TrainingConfig(start_from=str(start), schedule=schedule, crops=crops, presets=PRESETS, **table)


@pytest.fixture
def start(network, tmp_path):
    write_sequence(tmp_path / "data")
    folder = copy_preset(tmp_path / "start", tensors="start.safetensors")
    write_weights(network, folder / "start.safetensors")
    return folder


def test_a_run_resumes_between_rounds_and_its_model_serves_and_can_be_fine_tuned(start, tmp_path):
    config = config_of(start, pruning={"cost_share": 0.5, "rounds": 2, "step_share": 0.6, "measured_batches": 2})

    def train(run, steps_taken):
        trainer = PruningTrainer(config, tmp_path / "data", tmp_path / run, CPU)
        list(zip(range(steps_taken), trainer.run(), strict=False))
        trainer.save()
        return Checkpoint.read(tmp_path / run).states["network"]

    train("stopped", 2)
    torch.testing.assert_close(train("stopped", 4), train("whole", 6))

    export_run(tmp_path / "whole", tmp_path / "model")
    share = Channels(read_network(tmp_path / "model")).cost({}) / Channels(read_network(start)).cost({})
    assert 0.45 < share <= 0.5
    with load_detector(tmp_path / "model", "cpu", workers=1) as detector:
        (result,) = detector.detect([detector.prepare(DemoScene().frame(70)[0], low_score=0)])
        assert len(result.boxes) == len(result.embeddings) > 0

    tuning = Trainer(config_of(tmp_path / "model", 2), tmp_path / "data", tmp_path / "tuned", CPU)
    list(tuning.run())
    assert Checkpoint.read(tmp_path / "tuned").config.network.widths == read_network(tmp_path / "model").config.widths


def test_pruning_keeps_the_models_classes(start, tmp_path):
    with pytest.raises(TrainingError, match=r"pruning keeps the classes of .*: person"):
        PruningTrainer(config_of(start, pruning={}, network={"classes": ["cow"]}), tmp_path / "data", tmp_path, CPU)
