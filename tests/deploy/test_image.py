"""The Dockerfile, as far as it can be checked without a container engine."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from motserve_client import Client
from motserve_engines.synthetic import DemoScene
from tests.support.dockerfile import Replay, command_of, stages
from tests.support.programs import needs, run, running
from tests.support.servers import PATIENCE_SECONDS, ROOT, free_port, run_motserve, wait_until

FIRST_START_SECONDS = 600  # Numba compiles everything, perhaps on a loaded machine.


def test_the_pins_cover_the_dependencies_and_the_gpu_extra():
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if line and line[0] != "#"]
    pins = dict(line.split("==") for line in lines)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for needed in map(Requirement, project["dependencies"] + project["optional-dependencies"]["gpu"]):
        assert pins[needed.name] in needed.specifier
    assert f"pycuda=={pins['pycuda']}" in (ROOT / "benchmarks/gpu/build_pycuda.sh").read_text()


def test_the_gpu_target_ends_like_the_cpu_target_that_is_replayed():
    def ending(name):
        lines = [re.sub(r"--start-period=\w+", "", " ".join(instruction)) for instruction in stages()[name]]
        return lines[lines.index(f"COPY --from={name}-build /opt/motserve /opt/motserve") + 1 :]

    assert ending("gpu") == ending("cpu")


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="needs a machine with no GPU")
def test_with_the_gpu_targets_runtime_a_server_without_a_gpu_exits():
    (runtime,) = re.findall(r"MOTSERVE_RUNTIME=(\w+)", str(stages()["gpu"]))
    done = run_motserve("serve", "--runtime", runtime, "--model", "psmot-fast", "--port", 0, "--metrics-port", 0)
    assert done.returncode == 1
    assert "the tensorrt runtime cannot be used" in done.stderr


@pytest.fixture
def public_folder():
    """Unlike `tmp_path`, one that another user may enter."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@needs("python3.12")
@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs root, to become the image's user")
def test_the_cpu_targets_steps_serve_a_frame_with_no_privileges_and_no_home(public_folder):
    python = Path(shutil.which("python3.12")).resolve()
    if not all(folder.stat().st_mode & 1 for folder in python.parents):
        pytest.skip(f"the image's user cannot reach {python}")
    replay = Replay(public_folder)
    replay.build(stages()["cpu-build"])
    shutil.rmtree(public_folder / "src")
    image = replay.build(stages()["cpu"])

    user, group = map(int, image["USER"].split(":"))
    port = free_port()
    loopback = {"MOTSERVE_HOST": "127.0.0.1", "MOTSERVE_PORT": str(port), "MOTSERVE_METRICS_PORT": str(free_port())}
    container = {"env": image["ENV"] | loopback, "cwd": "/"}
    # Popen's own `user` would fork this process, which gRPC's threads don't always survive.
    as_user = [shutil.which("setpriv"), f"--reuid={user}", f"--regid={group}", "--clear-groups"]
    assert user != 0
    assert not Path(image["ENV"]["HOME"]).exists()
    assert "torch" not in run(*as_user, "pip", "list", **container)
    complaints = subprocess.run(
        [*as_user, "pip", "check"], capture_output=True, text=True, **container
    ).stdout.splitlines()
    assert all("requires onnxruntime-gpu," in line or "No broken" in line for line in complaints)

    def is_healthy():
        return (
            subprocess.run([*as_user, *command_of(image["HEALTHCHECK"])], capture_output=True, **container).returncode
            == 0
        )

    with running(*as_user, *command_of(image["ENTRYPOINT"]), *command_of(image["CMD"]), **container) as server:
        assert not is_healthy()
        with Client(f"127.0.0.1:{port}", connect_timeout=FIRST_START_SECONDS) as client:
            stream = client.stream()
            assert stream.track(DemoScene().frame(70)[0]).error is None
            wait_until(is_healthy)
            server.send_signal(signal.SIGTERM)
            assert server.wait(PATIENCE_SECONDS) == 0
    assert list(Path(image["VOLUME"]).glob("numba/*/*.nbi"))
    assert any(entry.is_file() for entry in Path(image["VOLUME"]).iterdir())
