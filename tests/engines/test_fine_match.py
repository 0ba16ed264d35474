"""The shipped Fine-Match on every runtime, and its crops."""

import json
import shutil

import numpy as np
import pytest

from motserve_engines import ModelError, load_matcher
from motserve_engines.cache import Cache
from motserve_engines.errors import SelfCheckError
from motserve_engines.fine_match.crops import CROP_SIDE, cut_crops
from motserve_engines.fine_match.matcher import GPU_BATCH, USUAL_CROPS, matcher_graphs
from motserve_engines.folders import find_folder
from motserve_engines.synthetic import DemoScene
from tests.support.gpu.onnxruntime_double import install_cuda_provider
from tests.support.gpu.rtx import assert_graph_builds


@pytest.fixture(scope="module")
def exact(engine_cache):
    with load_matcher(runtime="onnxruntime-cpu", workers=1, cache_dir=engine_cache) as matcher:
        yield matcher


def similarities(matcher):
    """Of every figure with every figure, a fraction of a second later."""
    scene = DemoScene()
    before, after = (matcher.embed(*scene.frame(number)[:2]) for number in (0, 2))
    rows, columns = np.indices((len(before), len(after))).reshape(2, -1)
    assert len(rows) > GPU_BATCH
    return matcher.compare(before[rows], after[columns]).reshape(len(before), len(after))


@pytest.mark.parametrize("runtime", ["openvino", "tensorrt", "onnxruntime-cuda"])
def test_every_runtime_tells_the_figures_apart_as_fp32_does(runtime, request, monkeypatch, engine_cache, exact):
    if runtime != "openvino":
        install_cuda_provider(monkeypatch, request.getfixturevalue("gpu"))
    with load_matcher(runtime=runtime, workers=1, cache_dir=engine_cache) as matcher:
        found = similarities(matcher)
    assert matcher.runtime_name == runtime
    assert matcher.runtime_reason.startswith("int8" if runtime == "openvino" else "fp16")
    assert found.diagonal().min() > 0.9 > 0.6 > found[~np.eye(len(found), dtype=bool)].max()
    np.testing.assert_allclose(found, similarities(exact), atol=0.1 if runtime == "openvino" else 0.02)


def test_the_permissive_weights_tell_the_figures_apart(engine_cache):
    with load_matcher("fine-match-permissive", "cpu", workers=1, cache_dir=engine_cache) as matcher:
        found = similarities(matcher)
    assert found.diagonal().min() > 0.9 > found[~np.eye(len(found), dtype=bool)].max()


def test_both_graphs_build_into_engines(engine_cache):
    for graph in matcher_graphs(find_folder("fine-match"), Cache(engine_cache)):
        assert_graph_builds(graph, USUAL_CROPS, GPU_BATCH)


def test_a_crop_has_one_appearance_in_any_company(engine_cache):
    image, boxes, _ = DemoScene().frame(0)
    with load_matcher(runtime="cpu", workers=1, cache_dir=engine_cache) as matcher:
        together, none = matcher.embed(image, boxes), matcher.embed(image, boxes[:0])
        assert np.array_equal(matcher.embed(image, boxes[2:3])[0], together[2])
        assert (none.shape, matcher.compare(none, none).shape) == ((0, *matcher.shape), (0,))


@pytest.mark.parametrize("output", ["maps", "logits"])
def test_the_self_check_refuses_a_wrong_engine(gpu, engine_cache, output):
    def shift(outputs):
        if output in outputs:
            outputs[output][-1] += 1

    gpu.controls.tamper = shift
    with pytest.raises(SelfCheckError, match=output):
        load_matcher(runtime="tensorrt", workers=1, cache_dir=engine_cache)
    assert not gpu.memory


def test_the_wrong_kind_of_folder_is_named(load, tmp_path):
    with pytest.raises(ModelError, match="give it as --matcher"):
        load("fine-match")
    with pytest.raises(ModelError, match="give it as --model"):
        load_matcher("psmot-fast")
    folder = shutil.copytree(find_folder("fine-match"), tmp_path / "swapped")
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"embedding_graph": manifest["relation_graph"]}))
    with pytest.raises(ModelError, match="has no input named crops"):
        load_matcher(folder, cache_dir=tmp_path)


def test_a_crop_is_the_part_of_its_box_that_is_in_the_image():
    image = np.zeros((50, 100, 3), np.uint8)
    image[10:30, 80:] = 200
    inside, hanging_over, outside, sliver = [160, 20, 200, 60], [160, 20, 900, 60], [5e6, 30, 6e6, 40], [170, 30] * 2
    crops = cut_crops(image, np.array([inside, hanging_over, outside, sliver, [-90, -90, -5, -5]]), (200, 100))
    assert crops.shape == (5, CROP_SIDE, CROP_SIDE, 3)
    assert [np.unique(crop).tolist() for crop in crops] == [[200], [200], [200], [200], [0]]
