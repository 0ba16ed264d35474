"""The script for a real GPU runs, as far as the doubles can take it."""

import numpy as np
import pytest

from benchmarks.gpu import check, load, node, parity, stand_in
from tests.support.gpu.pretend import no_gpu
from tests.support.servers import ServerProcess


def test_without_a_gpu_it_ends_with_one_line(monkeypatch):
    no_gpu(monkeypatch)
    with pytest.raises(SystemExit, match="error: no NVIDIA driver"):
        check.main()


def test_a_step_passes_only_if_it_ran_and_succeeded(capfd):
    assert check.run_step("Good", check.python("platform"))
    assert not check.run_step("Bad", check.python("no_such_module"))
    assert not check.run_step("Absent", check.python("platform"), missing="a tool")
    verdicts = [
        line for line in capfd.readouterr().out.splitlines() if line.startswith(("PASSED", "FAILED", "NOT RUN"))
    ]
    assert verdicts == ["PASSED", "FAILED", "NOT RUN: it needs a tool."]


def test_the_parity_step(gpu, monkeypatch, capsys):
    monkeypatch.setattr(parity, "ROIS", 3)
    parity.main()
    assert capsys.readouterr().out.count("equal") == 12


def test_the_load_step_times_each_frame_from_when_it_was_due(exact_cpu):
    milliseconds = load.latencies(exact_cpu, cameras=2, seconds=0.1)
    assert len(milliseconds) == 6
    assert np.all(milliseconds > 0)


def test_the_node_step_shares_the_cameras_among_replicas_and_can_fail(capsys):
    with ServerProcess("psmot-fast", command=stand_in.command("replay"), runtime="cpu", matcher="none") as server:
        assert node.holds([server, server], 3, "320x180", seconds=0.2, p99_ms=60_000)
        assert [line.split(",")[0] for line in capsys.readouterr().out.splitlines()] == [
            "2 cameras: 12 of 12 frames",
            "1 cameras: 6 of 6 frames",
        ]
        assert not node.holds([server], 1, "1920x1080", seconds=0.2, p99_ms=1)
