"""Fine-Match's episodes and losses, and `motserve train` and `motserve export` through to a matcher."""

import numpy as np
import pytest
import torch

from motserve_engines import load_matcher
from motserve_engines.fine_match.crops import cut_crops
from motserve_engines.fine_match.matcher import STEPS_PER_UNIT, appearance_fingerprint
from motserve_engines.folders import find_folder
from motserve_engines.synthetic import DemoScene
from motserve_training.checkpoints import Checkpoint
from motserve_training.cutouts.public_sets import UNSEEN_CATEGORIES
from motserve_training.errors import TrainingError
from motserve_training.fine_match.config import FineMatchConfig, IdentitySet
from motserve_training.fine_match.episodes import VIEWS, EpisodeMaker, _vary_pose
from motserve_training.fine_match.identities import read_identities
from motserve_training.fine_match.trainer import FineMatchTrainer, relation_loss
from motserve_training.losses.embedding import contrastive_loss
from motserve_training.recipes import read_recipe
from motserve_training.weights import read_matcher
from tests.support.commands import motserve
from tests.support.datasets import write_coco, write_cutouts, write_sequence

STEPS = 4
SMALL_RECIPE = f"""
kind = "fine-match"
start_from = "fine-match"
schedule = {{ steps = {STEPS}, batch_size = 2, trunk_rate = 1e-4, head_rate = 1e-4, warm_up_steps = 1 }}
episodes = {{ ways = 3 }}
sets = [{{ path = "coco" }}, {{ path = "sequence" }}, {{ path = "figures", kind = "cutouts" }}]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds each kind of data, a recipe, and a finished run."""
    folder = tmp_path_factory.mktemp("fine-match")
    write_coco(folder / "coco")
    write_sequence(folder / "sequence")
    write_cutouts(folder / "figures", count=6)
    (folder / "recipe.toml").write_text(SMALL_RECIPE)
    assert "--matcher my-model" in train(folder, "run").output
    return folder


def train(folder, run, *arguments):
    return motserve("train", folder, "--config", folder / "recipe.toml", "--output", folder / run, *arguments)


def test_a_stopped_run_resumes_to_the_same_weights(folder):
    config = read_recipe(str(folder / "recipe.toml"), folder)
    trainer = FineMatchTrainer(config, folder, folder / "stopped", torch.device("cpu"))
    next(trainer.run())
    trainer.save()
    assert f"after step 1 of {STEPS}" in train(folder, "stopped").output
    resumed, undisturbed = (Checkpoint.read(folder / run).states["network"] for run in ("stopped", "run"))
    torch.testing.assert_close(resumed, undisturbed)


def test_the_export_computes_what_the_training_network_does(folder):
    assert motserve("export", folder / "run", "--output", folder / "model").exit_code == 0
    tuned, shipped = read_matcher(folder / "model"), read_matcher("fine-match")
    assert torch.equal(tuned.trunk.conv1.weight, shipped.trunk.conv1.weight)
    assert not torch.equal(tuned.relation.of_query.weight, shipped.relation.of_query.weight)
    image, boxes, _ = DemoScene().frame(0)
    pairs = torch.tensor([[0, 0, 1, 2], [0, 1, 0, 5]])
    with load_matcher(folder / "model", "cpu", workers=1, cache_dir=folder / "cache", full_precision=True) as matcher:
        served = matcher.embed(image, boxes)
        similarities = matcher.compare(*served[pairs.numpy()])
    with torch.no_grad():
        maps = torch.from_numpy(served / np.float32(STEPS_PER_UNIT))
        torch.testing.assert_close(maps, tuned(torch.from_numpy(cut_crops(image, boxes))), rtol=0, atol=0.04)
        np.testing.assert_allclose(similarities, tuned.relation(maps, maps, pairs).sigmoid()[:, 0], atol=1e-4)


def test_a_run_of_the_relation_module_alone_keeps_the_stored_appearances_valid(folder):
    (folder / "relation.toml").write_text(f"relation_only = true\n{SMALL_RECIPE}")
    arguments = ("train", folder, "--config", folder / "relation.toml", "--output", folder / "relation")
    assert "needs a trained model" in motserve(*arguments, "--from", "scratch").stderr
    assert motserve(*arguments).exit_code == 0
    for run in ("relation", "run"):
        assert motserve("export", folder / run, "--output", folder / f"{run}-model").exit_code == 0
    shipped, tuned = (read_matcher(model).state_dict() for model in ("fine-match", folder / "relation-model"))
    assert {name.split(".")[0] for name in shipped if not torch.equal(shipped[name], tuned[name])} == {"relation"}
    folders = find_folder("fine-match"), folder / "relation-model", folder / "run-model"
    original, kept, changed = map(appearance_fingerprint, folders)
    assert original == kept != changed


def test_an_episode_shows_each_object_in_different_views(folder):
    maker = EpisodeMaker(read_recipe(str(folder / "recipe.toml"), folder), folder, folder / "scratch")
    batch = maker[7]
    assert batch.crops.shape == (2, VIEWS, 3, 84, 84, 3)
    assert all(len(set(episode)) == 3 for episode in batch.identities.tolist())
    assert len(batch.crops.flatten(0, 2).unique(dim=0)) == 2 * VIEWS * 3
    assert torch.equal(maker[7].crops, batch.crops)
    assert not torch.equal(maker[8].crops, batch.crops)


def test_a_varied_view_still_shows_its_object():
    quarters = np.kron([[0, 60], [120, 180]], np.ones((42, 42))).astype(np.uint8)[..., None].repeat(3, axis=2)
    for seed in range(10):
        view = _vary_pose(quarters, np.random.default_rng(seed))
        assert max(np.corrcoef(side.ravel(), quarters.ravel())[0, 1] for side in (view, view[:, ::-1])) > 0.8


def test_views_are_grouped_by_identity_and_a_class_can_be_left_out(folder):
    def view_counts(path, kind="photos", left_out=()):
        objects = read_identities(folder, IdentitySet(path=path, kind=kind), left_out, folder / "scratch")
        return [len(views) for views in objects]

    assert view_counts("figures", "cutouts") == view_counts("figures", "crops") == [2] * 6
    assert len(view_counts("sequence")) == 6
    assert view_counts("coco") == [1] * sum(view_counts("sequence"))
    assert 0 < len(view_counts("coco", left_out=["runner"])) < len(view_counts("coco"))


def test_the_losses_at_known_values():
    identities = torch.tensor([5, 5, 9, 9])
    assert contrastive_loss(torch.eye(2)[[0, 0, 1, 1]], identities) < 1e-4
    assert contrastive_loss(torch.eye(2)[[0, 0, 0, 0]], identities).item() == pytest.approx(np.log(3))
    assert contrastive_loss(torch.eye(3), torch.arange(3)) == contrastive_loss(torch.eye(3)[:0], identities[:0]) == 0
    # One missed match costs as much as any number of false ones.
    assert relation_loss(torch.zeros(4), torch.tensor([True, False, False, False])) == 0.5


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ([{"path": "nowhere", "kind": "crops"}], "nowhere is not a folder"),
        ([{"path": "coco", "kind": "crops"}], "has 0 usable objects, and an episode needs 3"),
        ([{"path": "figures", "kind": "cutouts"}], "cutouts need backgrounds"),
    ],
)
def test_unusable_data_is_named(folder, sets, message):
    with pytest.raises(TrainingError, match=message):
        EpisodeMaker(FineMatchConfig(sets=sets, episodes={"ways": 3}), folder, folder / "scratch")


def test_a_mistake_names_its_cause(folder):
    assert "Fine-Match has no classes" in train(folder, "new", "--classes", "walker").stderr
    assert "psmot-fast is not a Fine-Match model" in train(folder, "new", "--from", "psmot-fast").stderr
    assert "another network" in motserve("train", folder / "coco", "--output", folder / "run").stderr
    assert "has no presets" in motserve("export", folder / "run", "--output", folder / "none", "--preset", "all").stderr


@pytest.mark.parametrize("recipe", ["fine-match", "fine-match-vehicles", "fine-match-permissive"])
def test_a_recipe_leaves_out_what_the_benchmark_tests_on(recipe, tmp_path):
    config = read_recipe(recipe, tmp_path)
    assert {"cow", "cup"} == set(config.episodes.left_out_classes) <= set(UNSEEN_CATEGORIES)
    held_out = {"eth80_unseen", "market_query", "voc2007_test", "india_highway"}
    assert not held_out & {source.path.name for source in config.sets}
