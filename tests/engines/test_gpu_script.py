"""The script for a real GPU runs, as far as the doubles can take it."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from unittest import mock

import numpy as np
import onnx
import pytest

from benchmarks.gpu import check, load, node, pack, parity, self_check, sizing, stand_in
from motserve_engines import EngineError
from tests.support.gpu.pretend import no_gpu
from tests.support.servers import ServerProcess
from tests.support.tiny_psmot import write_tiny_psmot


@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="needs a machine with no GPU")
def test_without_a_gpu_it_ends_with_one_line():
    with pytest.raises(SystemExit, match=r"^error: .*no NVIDIA driver.*$"):
        check.main(["kernels"])


def test_a_step_passes_only_if_it_ran_and_succeeded_in_time(capfd, monkeypatch):
    def run(*command):
        return check.run_step(check.Step("A step", command), os.environ)

    assert run(sys.executable, "-c", "pass")
    assert not run(sys.executable, "-c", "raise SystemExit(1)")
    assert not run("no-such-tool")
    monkeypatch.setattr(check, "STEP_SECONDS", 0.1)
    assert not run("sleep", "60")
    lines = capfd.readouterr().out.splitlines()
    assert [line[:6] for line in lines if line[:3].isupper()] == ["PASSED", "FAILED", "NOT RU", "FAILED"]


def test_the_bundle_has_what_the_machine_lacks_and_a_step_needs():
    packed = set(map(pack.package_name, pack.missing_requirements(["Package Version", "NumPy 2.5.2", "grpcio==1.60"])))
    assert {"pycuda", "pydantic-core", "lap", "grpcio"} <= packed
    assert not {"numpy", "av", "openvino", "tensorrt"} & packed


def test_the_self_check_step_fails_with_only_a_cpu(monkeypatch, tmp_path):
    no_gpu(monkeypatch)
    monkeypatch.setattr(load, "find_spec", lambda _: True)
    with pytest.raises(EngineError, match="no NVIDIA driver"):
        self_check.main(write_tiny_psmot(tmp_path))


def test_the_parity_step(gpu, monkeypatch, capsys):
    monkeypatch.setattr(parity, "ROIS", 3)
    parity.main()
    assert capsys.readouterr().out.count("equal") == 12


def test_the_load_step_times_each_frame_from_when_it_was_due(exact_cpu):
    with ThreadPoolExecutor(1) as threads:
        milliseconds = load.latencies(exact_cpu, threads, cameras=8, seconds=0.1)
    assert len(milliseconds) == 6
    assert np.all(milliseconds > 0)


@pytest.mark.parametrize(("slowest_held", "fails"), [(50, True), (100, False)])
def test_the_load_step_fails_under_100_cameras(monkeypatch, slowest_held, fails):
    monkeypatch.setattr(load, "open_detector", lambda _: nullcontext(mock.Mock(workers=1)))
    monkeypatch.setattr(load, "latencies", lambda _, __, cameras, ___: [50 * cameras / slowest_held])
    with pytest.raises(SystemExit, match="it held 50 cameras") if fails else nullcontext():
        load.main([])


def test_the_node_step_shares_the_cameras_among_replicas_needs_no_pyav_and_can_fail(capsys, monkeypatch, tmp_path):
    def lines():
        return [line.split(",")[0] for line in capsys.readouterr().out.splitlines()]

    shutil.copy(check.ROOT / "benchmarks/gpu/absent_av.py", tmp_path / "av.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(node, "HAS_PYAV", False)
    with ServerProcess("psmot-fast", command=stand_in.command("replay"), runtime="cpu", matcher="none") as server:
        assert node.holds([server, server], 3, "320x180", seconds=0.2, p99_ms=60_000)
        assert lines() == ["2 cameras: 12 of 12 frames as JPEG", "1 cameras: 6 of 6 frames as JPEG"]
        assert not node.holds([server], 1, "1920x1080", seconds=0.2, p99_ms=1)


def test_the_node_step_sends_h264_where_there_is_pyav(blob_server, capsys):
    assert node.holds([blob_server], 1, "320x180", seconds=0.2, p99_ms=60_000)
    assert "6 of 6 frames as H.264" in capsys.readouterr().out


def test_sizing_counts_a_graphs_multiplications():
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 19]>
        net (float[batch, 4, 8, 8] image, float[6, 2, 3, 3] kernel, float[3, 5] matrix) => (float[] mixed) {
            maps = Conv<group = 2, strides = [2, 2]>(image, kernel)
            mixed = MatMul(maps, matrix)
        }""")
    assert sizing.multiplications(model) == (6 * 3 * 3) * (2 * 3 * 3) + (6 * 3 * 5) * 3
