"""The ReID branches: training the embedding alone, and carrying on from what release 0.1.0 stored."""

import json

import pytest
import torch
from safetensors.torch import save_file

from motserve_training.checkpoints import CHECKPOINT_FILE, Checkpoint
from motserve_training.config import NetworkConfig, TrainingConfig
from motserve_training.errors import TrainingError
from motserve_training.network.choice import build_psmot
from motserve_training.trainer import Trainer
from motserve_training.weights import read_network, transfer, write_weights
from tests.support.datasets import write_sequence
from tests.support.models import copy_preset

CPU = torch.device("cpu")
# The architecture as that release wrote it into tensor files and checkpoints, and its ReID branch's convolutions.
FIRST_NETWORK = (
    '{"classes":["person"],"backbone":"resnet18.a1_in1k","stride":8,"neck_width":128,"proposal_width":96,'
    '"branch_width":64,"embedding_size":64,"grids":[3,5,7],"anchors":"edges","deformable":false,"reid_detail":true}'
)
FIRST_REID_WEIGHTS = {
    "reid_branch.shared.0.weight": (96, 128, 1, 1),
    "reid_branch.detail.0.weight": (96, 64, 2, 2),
    "reid_branch.blocks.0.0.weight": (96, 96, 3, 3),
    "reid_branch.blocks.1.0.weight": (256, 96, 1, 1),
    "reid_head.0.weight": (64, 256, 1, 1),
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_sequence(folder / "sequence")
    return folder / "sequence"


@pytest.fixture(scope="module")
def first_model(tmp_path_factory):
    folder = copy_preset(tmp_path_factory.mktemp("first") / "model", tensors="first.safetensors")
    state = build_psmot(NetworkConfig.model_validate_json(FIRST_NETWORK)).state_dict()
    assert {name: state[name].shape for name in FIRST_REID_WEIGHTS} == FIRST_REID_WEIGHTS
    tensors = {name: value.half() for name, value in state.items() if value.is_floating_point()}
    save_file(tensors, folder / "first.safetensors", metadata={"network": FIRST_NETWORK})
    return str(folder)


def small_config(steps, **table):
    schedule = {"steps": steps, "batch_size": 2, "warm_up_steps": 1}
    table = {"network": {"classes": ["person"]}} | table
    return TrainingConfig(schedule=schedule, crops={"size": 128, "heights": (60, 100)}, **table)


def train(data, run, steps, **table):
    list(Trainer(small_config(steps, **table), data, run, CPU).run())
    return Checkpoint.read(run)


@pytest.mark.parametrize("predicted_masks", [False, True])
def test_training_the_embedding_alone_changes_nothing_else(data, tmp_path, predicted_masks):
    run = train(data, tmp_path, 3, start_from="psmot-balance", embedding_only=True, predicted_masks=predicted_masks)
    start = build_psmot(run.config.network)
    transfer(read_network("psmot-balance"), start)
    shipped, trained = start.state_dict(), run.states["network"]
    changed = {name.partition(".")[0] for name in shipped if not torch.equal(shipped[name], trained[name])}
    assert changed == {"reid_branch", "reid_head"}


def test_a_branch_behind_a_new_adapter_starts_from_its_teacher_and_comes_closer_to_it(data, tmp_path):
    network = {"classes": ["person"], "backbone": "resnet10t", "reid_trunk": True, "reid_backbone": "resnet18"}
    torch.manual_seed(0)
    teacher = build_psmot(NetworkConfig(reid_trunk=True))
    folder = copy_preset(tmp_path / "teacher", tensors="teacher.safetensors")
    write_weights(teacher, folder / "teacher.safetensors")
    table = {"start_from": "scratch", "network": network, "embedding_only": True, "embedding_teacher": folder}
    config = small_config(12, **table)
    config = config.model_copy(update={"schedule": config.schedule.model_copy(update={"head_rate": 1e-4})})
    trainer = Trainer(config, data, tmp_path / "run", CPU)
    trainer.save()
    block = "reid_branch.coarse.conv1.weight"
    start = Checkpoint.read(tmp_path / "run").states["network"][block]
    torch.testing.assert_close(start, teacher.state_dict()[block], atol=1e-3, rtol=0)
    unseen = trainer._batches[99]
    before = trainer._measure(unseen)[1]["bins"]
    list(trainer.run())
    assert trainer._measure(unseen)[1]["bins"] < 0.95 * before


def test_the_shortcut_gives_the_whole_networks_reid_map():
    network, frames = read_network("psmot-balance"), torch.randint(0, 256, (1, 64, 96, 3), dtype=torch.uint8)
    assert torch.equal(network.embed(frames), network(frames, 3).reid)


def test_a_model_and_a_run_of_the_first_release_carry_on(data, first_model, tmp_path):
    assert FIRST_REID_WEIGHTS.keys() <= train(data, tmp_path, 1, start_from=first_model).states["network"].keys()
    saved = torch.load(tmp_path / CHECKPOINT_FILE)
    saved["config"] = json.dumps({"start_from": "psmot-balance", "network": json.loads(FIRST_NETWORK)})
    torch.save(saved, tmp_path / CHECKPOINT_FILE)
    resumed = train(data, tmp_path, 2, start_from="psmot-balance")
    assert (resumed.step, resumed.config.network.reid_trunk) == (2, False)


def test_the_embedding_learns_alone_only_with_blocks_of_its_own(data, first_model, tmp_path):
    with pytest.raises(TrainingError, match=r"embedding_only needs network\.reid_trunk"):
        train(data, tmp_path, 1, start_from=first_model, embedding_only=True)


def test_a_refused_command_leaves_the_run_as_it_was(data, tmp_path):
    train(data, tmp_path, 1, start_from="psmot-balance")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*")}
    with pytest.raises(TrainingError, match="another network"):
        train(data, tmp_path, 2, start_from="psmot-balance", network={"classes": ["walker"]})
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*")} == before
