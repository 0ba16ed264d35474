"""The CI script, up to where it starts to install."""

import shutil
import subprocess

import pytest

from tests.support.servers import ROOT


@pytest.mark.parametrize("missing", ["g++", "openssl"])
def test_any_missing_tool_stops_the_run(tmp_path, missing):
    for folder in (".ci", "bin"):
        (tmp_path / folder).mkdir()
    script = shutil.copy(ROOT / ".ci/run", tmp_path / ".ci")
    (tmp_path / "bin/dirname").symlink_to(shutil.which("dirname"))
    for tool in {"g++", "nvcc", "openssl"} - {missing}:
        (tmp_path / "bin" / tool).touch(0o755)
    variables = {"PATH": str(tmp_path / "bin"), "MOTSERVE_CI_FOLDER": str(tmp_path)}
    finished = subprocess.run([shutil.which("bash"), script], env=variables, capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (1, f"error: {missing} is not on the PATH\n")
