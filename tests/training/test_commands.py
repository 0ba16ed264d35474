"""`motserve train` and `motserve export`, through to a served model."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from motserve_engines import load_detector
from motserve_engines.folders import find_folder
from motserve_engines.manifest import read_manifest
from motserve_engines.synthetic import DemoScene
from motserve_kernels.boxes import iou_matrix
from motserve_training.checkpoints import CHECKPOINT_FILE, Checkpoint
from motserve_training.config import TrainingConfig
from motserve_training.recipes import read_recipe
from motserve_training.trainer import Trainer
from motserve_training.weights import read_network
from tests.support.commands import motserve
from tests.support.datasets import write_coco, write_sequence
from tests.support.gpu.rtx import assert_builds
from tests.support.models import detect
from tests.support.servers import MOTSERVE, PATIENCE_SECONDS, ServerProcess, wait_until

CPU = torch.device("cpu")
STEPS = 8
SMALL_RECIPE = f"""
start_from = "psmot-balance"
checkpoint_seconds = 0.01
schedule = {{ steps = {STEPS}, batch_size = 3, trunk_rate = 1e-5, head_rate = 1e-4, warm_up_steps = 2 }}
crops = {{ size = 192, heights = [70, 150] }}
photos = [{{ path = ".", invent_identities = true }}]
presets = [{{ name = "small", grid = 3, proposals = 100, input_size = [320, 192], cpu_precision = "int8" }}]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds two-class COCO data, a recipe, and a finished run."""
    folder = tmp_path_factory.mktemp("fine-tuning")
    write_coco(folder / "data")
    (folder / "recipe.toml").write_text(SMALL_RECIPE)
    assert motserve("train", *training_arguments(folder, "run")).exit_code == 0
    return folder


def training_arguments(folder, run):
    return [folder / "data", "--config", folder / "recipe.toml", "--output", folder / run, "--device", "cpu"]


def test_a_killed_run_resumes_to_the_same_weights(folder):
    with subprocess.Popen([*MOTSERVE, "train", *training_arguments(folder, "killed")]) as process:
        wait_until((folder / "killed" / CHECKPOINT_FILE).exists)
        process.kill()
        process.wait(PATIENCE_SECONDS)
    reached = Checkpoint.read(folder / "killed").step
    assert 0 < reached < STEPS
    assert f"after step {reached} of {STEPS}" in motserve("train", *training_arguments(folder, "killed")).output
    resumed, undisturbed = (Checkpoint.read(folder / run).states["network"] for run in ("killed", "run"))
    torch.testing.assert_close(resumed, undisturbed)


def test_a_run_on_new_classes_exports_to_a_model_that_finds_them(folder):
    assert motserve("export", folder / "run", "--output", folder / "model").exit_code == 0
    image, boxes, _ = DemoScene().frame(0)
    with load_detector(folder / "model", "cpu", workers=1, cache_dir=folder / "cache") as detector:
        assert (detector.manifest.classes, detector.precision) == (("walker", "runner"), "int8")
        assert (iou_matrix(boxes, detect(detector, [image])[0].boxes).max(axis=1) > 0.5).all()
    tuned, shipped = read_network(folder / "model"), read_network("psmot-balance")
    assert torch.equal(tuned.trunk.conv1.weight, shipped.trunk.conv1.weight)
    assert not torch.equal(tuned.shape_heads[0].weight, shipped.shape_heads[0].weight)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "{}/nowhere"], "nowhere does not exist"),
        (["train", "{}/data", "--config", "fast"], "nor one of the recipes: fine-match, "),
        (["train", "{}/data", "--classes", "walker,cat", "--output", "{}/new"], "no set of photos has a box of 'cat'"),
        (["train", "{}/data", "--classes", "walker", "--output", "{}/run"], "another network or other classes"),
        (["train", "{}/data", "--from", "detr", "--output", "{}/run"], "holds a run from psmot-balance, not detr"),
        (["train", "{}/data", "--steps", "2", "--output", "{}/run"], f"has taken {STEPS} steps"),
        (["train", "{}/data", "--device", "abacus"], "cannot train on the device 'abacus'"),
        (["export", "{}/recipe.toml", "--output", "{}/none"], "is not a checkpoint"),
        (["export", "{}/data", "--output", "{}/none"], "a folder with no checkpoint.pt. Supported are"),
        (["export", "{}/run", "--output", "{}/data"], "is not empty"),
        (["export", "{}/run", "--output", "{}/none", "--preset", "large"], "choose from small, all"),
    ],
)
def test_a_mistake_gets_one_line(folder, arguments, message):
    result = motserve(*(argument.format(folder) for argument in arguments))
    assert (result.exit_code, len(result.stderr.splitlines())) == (1, 1)
    assert message in result.stderr
    assert not (folder / "none").exists()


def test_a_recipe_that_extends_another_merges_its_tables_and_replaces_its_lists(folder, tmp_path):
    (tmp_path / "own.toml").write_text('extends = "fine-tune"\nschedule = { steps = 7 }\nphotos = [{ path = "." }]')
    own, base = (read_recipe(name, folder / "data") for name in (str(tmp_path / "own.toml"), "fine-tune"))
    assert own.schedule == base.schedule.model_copy(update={"steps": 7})
    assert base.photos[0].invent_identities and not own.photos[0].invent_identities


@pytest.mark.parametrize("name", ["psmot-teacher", "psmot-prune", "psmot-masked-embedding"])
def test_the_recipes_for_smaller_presets_keep_the_shipped_classes_and_thresholds(name, tmp_path):
    recipe = read_recipe(name, tmp_path)
    for preset in recipe.presets:
        manifest = read_manifest(find_folder(preset.name))
        assert recipe.network.classes == manifest.classes
        assert (preset.thresholds, preset.score_weights) == (manifest.thresholds, manifest.score_weights)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    torch.save({"format": Trap()}, tmp_path / CHECKPOINT_FILE)
    assert (
        "a pickle that would run builtins.getattr, pathlib"
        in motserve("export", tmp_path, "--output", tmp_path / "model").stderr
    )
    assert not (tmp_path / "sprung").exists()


@pytest.fixture(scope="module")
def paper_model(tmp_path_factory):
    """The paper's network after two steps on a MOTChallenge video. Only the pictures are smaller."""
    folder = tmp_path_factory.mktemp("paper")
    write_sequence(folder / "data", as_video=True)
    table = read_recipe("paper", folder / "data", steps=2).model_dump()
    table["schedule"]["batch_size"] = 2
    table["crops"] |= {"size": 128, "heights": (40, 100)}
    table["presets"][0].update(input_size=(256, 160), thresholds={"proposal": 0, "low_score": 0})
    losses = list(Trainer(TrainingConfig(**table), folder / "data", folder / "run", CPU).run())
    assert np.isfinite([list(step.values()) for step in losses]).sum() == 8
    assert motserve("export", folder / "run", "--output", folder / "model").exit_code == 0
    return folder / "model"


def test_the_papers_configuration_serves(paper_model, tmp_path):
    assert read_network(paper_model).offset_head is not None
    server = ServerProcess(paper_model, cache_dir=tmp_path)
    with server, server.client() as client, client.stream("paper") as stream:
        assert stream.track(DemoScene().frame(0)[0]).error is None
        assert server.metric("motserve_frames_total", outcome="tracked") == 1


def test_the_papers_configuration_builds_into_an_engine(paper_model, tmp_path):
    assert_builds(paper_model, tmp_path)
