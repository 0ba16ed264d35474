"""The Dockerfile, as far as it can be checked by reading. `.ci/image` builds it."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.servers import ROOT, run_motserve


def stage(name):
    """A stage's instructions, each on one line."""
    text = re.sub(r"(?m)^#.*\n", "", (ROOT / "Dockerfile").read_text()).replace("\\\n", "")
    (found,) = (part for part in text.split("\nFROM ") if part.partition("\n")[0].endswith(f" AS {name}"))
    return list(filter(None, found.splitlines()))


def test_the_pins_cover_the_dependencies_and_the_gpu_extra():
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if line and line[0] != "#"]
    pins = dict(line.split("==") for line in lines)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for needed in map(Requirement, project["dependencies"] + project["optional-dependencies"]["gpu"]):
        assert pins[needed.name] in needed.specifier
    assert f"pycuda=={pins['pycuda']}" in (ROOT / "benchmarks/gpu/build_pycuda.sh").read_text()


def test_the_gpu_target_ends_like_the_cpu_target():
    def ending(name):
        lines = [re.sub(r"--start-period=\w+", "", line) for line in stage(name)]
        return lines[lines.index(f"COPY --from={name}-build /opt/motserve /opt/motserve") + 1 :]

    assert ending("gpu") == ending("cpu")


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="needs a machine with no GPU")
def test_with_the_gpu_targets_runtime_a_server_without_a_gpu_exits():
    (runtime,) = re.findall(r"MOTSERVE_RUNTIME=(\w+)", str(stage("gpu")))
    done = run_motserve("serve", "--runtime", runtime, "--model", "psmot-fast", "--port", 0, "--metrics-port", 0)
    assert done.returncode == 1
    assert "the tensorrt runtime cannot be used" in done.stderr
