"""The derived graphs compute what the stored one does."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from motserve_engines.cache import Cache
from motserve_engines.calibration import store_ranges
from motserve_engines.fine_match.matcher import matcher_graphs
from motserve_engines.folders import find_folder
from motserve_engines.graphs import loading, stem
from motserve_engines.graphs.editing import serialise, tidy
from motserve_engines.graphs.graph import Graph
from motserve_engines.loader import detector_graphs
from motserve_engines.manifest import read_manifest
from motserve_engines.psmot.contract import MAPS
from motserve_engines.reference import run_once
from motserve_engines.runtimes import open_vino
from motserve_engines.runtimes.network import RuntimeOptions
from motserve_engines.self_check import relative_error
from tests.support.models import FAST

FOLDER = find_folder(FAST)


@pytest.fixture(scope="module")
def graph(engine_cache):
    return detector_graphs(FOLDER, read_manifest(FOLDER), Cache(engine_cache))[0]


def operators(model):
    return [node.op_type for node in model.graph]


def test_folding_removes_batch_norm_and_changes_no_result(engine_cache):
    """Pruning has already folded the detector's."""
    folder = find_folder("fine-match")
    graph, _ = matcher_graphs(folder, Cache(engine_cache))
    stored = loading.load_model(graph.path, folder / "weights.safetensors", graph.example)
    assert "BatchNormalization" in operators(stored)
    assert "BatchNormalization" not in operators(ir.from_proto(onnx.load_from_string(graph.onnx("fp32"))))
    expected = run_once(serialise(stored), graph.example)
    assert relative_error(graph.reference["maps"], expected["maps"]) < 1e-4


def test_fp16_covers_the_convolutions_but_not_the_anchors(graph):
    model = onnx.shape_inference.infer_shapes(
        onnx.load_from_string(graph.onnx("fp16")), check_type=True, strict_mode=True
    )
    types = {value.name: value.type.tensor_type.elem_type for value in [*model.graph.value_info, *model.graph.output]}
    by_operator = {
        kind: {types[node.output[0]] for node in model.graph.node if node.op_type == kind}
        for kind in ("Conv", "Relu", "TopK")
    }
    assert by_operator == {
        "Conv": {onnx.TensorProto.FLOAT16},
        "Relu": {onnx.TensorProto.FLOAT16},
        "TopK": {onnx.TensorProto.FLOAT},
    }
    outputs = run_once(graph.onnx("fp16"), graph.example)
    assert 0 < max(relative_error(outputs[name], graph.reference[name]) for name in MAPS) < 0.01


def test_openvino_runs_every_int8_convolution_on_integers(graph, load):
    (worker,) = load(runtime="openvino")._network.workers
    nodes = [node.get_rt_info() for node in worker._request.get_compiled_model().get_runtime_model().get_ops()]
    precisions = [node["runtimePrecision"].astype(str) for node in nodes if node["layerType"] == "Convolution"]
    assert len(precisions) == operators(ir.from_proto(onnx.load_from_string(graph.onnx("fp32")))).count("Conv")
    assert set(precisions) <= {"u8", "i8"}


def stem_model(normalisation):
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 19]>
        stem (uint8[batch, 8, 12, 3] frames) => (float[batch, 4, 8, 12] out)
        <float[3] mean = {{104, 116, 124}}, float[3] spread = {{57, 50, 60}}, int64[3] rgb = {{2, 1, 0}}> {{
            pixels = Cast<to = 1>(frames)
            centred = Sub(pixels, mean)
            scaled = {normalisation}
            swapped = Gather<axis = 3>(scaled, rgb)
            planes = Transpose<perm = [0, 3, 1, 2]>(swapped)
            out = Conv<pads = [1, 1, 1, 1]>(planes, weights)
        }}""")
    weights = np.random.default_rng(0).standard_normal((4, 3, 3, 3), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    return ir.from_proto(model)


def test_the_first_convolution_absorbs_the_normalisation():
    model = stem_model("Div(centred, spread)")
    frames = {"frames": np.random.default_rng(1).integers(0, 256, (2, 8, 12, 3), np.uint8)}
    expected = run_once(serialise(model), frames)["out"]
    assert stem.absorb_normalisation(model.graph)
    tidy(model)
    assert operators(model) == ["DequantizeLinear", "Transpose", "Conv"]
    actual = run_once(serialise(model), frames)["out"]
    np.testing.assert_allclose(actual[..., 1:-1, 1:-1], expected[..., 1:-1, 1:-1], atol=1e-4)
    assert relative_error(actual, expected) < 0.1  # The border is padded with grey, not with the mean colour.


def test_int8_does_not_overflow_in_a_second_stem_or_on_signed_activations(tmp_path):
    """On a CPU without VNNI it would, since every weight here is the largest."""
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 19]>
        stems (uint8[batch, 8, 12, 3] frames) => (float[batch, 4, 8, 12] second, float[batch, 4, 8, 12] deeper)
        <float grey = {128}> {
            pixels = Cast<to = 1>(frames)
            centred = Sub(pixels, grey)
            planes = Transpose<perm = [0, 3, 1, 2]>(centred)
            first = Conv(planes, three)
            second = Conv(planes, three)
            deeper = Conv(first, four)
        }""")
    for name, inputs in (("three", 3), ("four", 4)):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((4, inputs, 1, 1), np.float32), name))
    onnx.save(model, tmp_path / "stems.onnx")
    frames = {"frames": np.random.default_rng(0).integers(0, 256, (1, 8, 12, 3), np.uint8)}
    store_ranges(tmp_path / "stems.onnx", None, [frames], tmp_path)
    graph = Graph(tmp_path / "stems.onnx", frames, Cache(tmp_path), ranges=tmp_path / "ranges.json")
    assert "Cast" not in operators(ir.from_proto(onnx.load_from_string(graph.onnx("int8"))))
    outputs = open_vino.open_network(graph, RuntimeOptions(workers=1)).run(frames)
    assert max(relative_error(outputs[name], graph.reference[name]) for name in outputs) < 0.02


def test_a_start_that_is_not_affine_is_left_alone():
    assert not stem.absorb_normalisation(stem_model("Relu(centred)").graph)


def test_a_silus_output_is_rounded_on_all_of_a_bytes_steps(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 19]>
        silu (float[batch, 1, 20, 20] values) => (float[batch, 1, 20, 20] copied) <float[1, 1, 1, 1] one = {1}> {
            gate = Sigmoid(values)
            activated = Mul(values, gate)
            copied = Conv(activated, one)
        }""")
    onnx.save(model, tmp_path / "silu.onnx")
    example = {"values": np.linspace(-5, 20, 400, dtype=np.float32).reshape(1, 1, 20, 20)}
    store_ranges(tmp_path / "silu.onnx", None, [example], tmp_path)
    graph = Graph(tmp_path / "silu.onnx", example, Cache(tmp_path), ranges=tmp_path / "ranges.json")
    rounded = open_vino.open_network(graph, RuntimeOptions(workers=1)).run(example)["copied"]
    exact = graph.reference["copied"]
    assert np.abs(rounded - exact).max() < 0.6 * np.ptp(exact) / 255


@pytest.mark.parametrize("shortcut_has_range", [True, False])
def test_a_residual_sum_runs_inside_its_convolution(tmp_path, shortcut_has_range):
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 19]>
        block (float[batch, 16, 8, 8] values) => (float[batch, 16, 8, 8] last) {
            body = Conv(values, one)
            shortcut = Conv(values, two)
            summed = Add(body, shortcut)
            activated = Relu(summed)
            last = Conv(activated, three)
        }""")
    random = np.random.default_rng(0)
    for name in ("one", "two", "three"):
        weights = random.normal(0, 0.1, (16, 16, 1, 1)).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, tmp_path / "block.onnx")
    example, ranges = {"values": random.random((1, 16, 8, 8), np.float32)}, tmp_path / "ranges.json"
    store_ranges(tmp_path / "block.onnx", None, [example], tmp_path)
    if not shortcut_has_range:
        ranges.write_text(
            json.dumps({key: pair for key, pair in json.loads(ranges.read_text()).items() if key != "shortcut"})
        )
    graph = Graph(tmp_path / "block.onnx", example, Cache(tmp_path), ranges=ranges)
    network = open_vino.open_network(graph, RuntimeOptions(workers=1))
    assert relative_error(network.run(example)["last"], graph.reference["last"]) < 0.02
    executed = network.workers[0]._request.get_compiled_model().get_runtime_model().get_ordered_ops()
    layers = [node.get_rt_info() for node in executed if node.get_rt_info()["layerType"].astype(str) == "Convolution"]
    (summing,) = (layer for layer in layers if "summed" in layer["originalLayersNames"].astype(str))
    assert summing["outputPrecisions"].astype(str) == ("u8" if shortcut_has_range else "f32")


@pytest.mark.parametrize(("inputs", "kernel"), [(16, 1), (48, 3), (6, 3), (3, 7), (5, 1)])
def test_the_brightest_inputs_do_not_overflow(tmp_path, inputs, kernel):
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 19]>
        layer (float[batch, {inputs}, 16, 16] values) => (float[batch, 32, H, W] result) {{
            result = Conv(values, weights)
        }}""")
    random = np.random.default_rng(0)
    weights = random.normal(0.5, 0.5, (32, inputs, kernel, kernel)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    onnx.save(model, tmp_path / "layer.onnx")
    example = {"values": np.ones((1, inputs, 16, 16), np.float32)}
    store_ranges(tmp_path / "layer.onnx", None, [example], tmp_path)
    graph = Graph(tmp_path / "layer.onnx", example, Cache(tmp_path), ranges=tmp_path / "ranges.json")
    result = open_vino.open_network(graph, RuntimeOptions(workers=1)).run(example)["result"]
    assert relative_error(result, graph.reference["result"]) < 0.01


@pytest.mark.parametrize("instructions", ["AVX2", "AVX512_CORE"])
def test_int8_is_as_exact_on_a_cpu_without_vnni(instructions):
    """oneDNN reads its cap once, so this takes a new process."""
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "brightest_inputs or residual_sum"]
    capped = os.environ | {"ONEDNN_MAX_CPU_ISA": instructions, "PYTEST_ADDOPTS": ""}
    run = subprocess.run(command, env=capped, capture_output=True, text=True)
    assert run.returncode == 0 and "7 passed" in run.stdout, run.stdout
