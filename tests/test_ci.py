"""The CI script up to where it starts to install, and its check for skipped tests."""

import shutil
import subprocess
import sys

import pytest

from tests.support.servers import ROOT

HUB_TEST = "test_the_real_detr_matches_transformers_and_builds"


@pytest.mark.parametrize(
    ("missing", "message"),
    [
        ("g++", "g++ is not on the PATH"),
        ("openssl", "openssl is not on the PATH"),
        ("footage", "the accuracy tests need the footage in ../shared/data"),
    ],
)
def test_any_missing_tool_or_footage_stops_the_run(tmp_path, missing, message):
    for folder in ("clone/.ci", "bin"):
        (tmp_path / folder).mkdir(parents=True)
    script = shutil.copy(ROOT / ".ci/run", tmp_path / "clone/.ci")
    (tmp_path / "bin/dirname").symlink_to(shutil.which("dirname"))
    for tool in {"g++", "nvcc", "openssl"} - {missing}:
        (tmp_path / "bin" / tool).touch(0o755)
    variables = {"PATH": str(tmp_path / "bin"), "MOTSERVE_CI_FOLDER": str(tmp_path)}
    finished = subprocess.run([shutil.which("bash"), script], env=variables, capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (1, f"error: {message}\n")


@pytest.mark.parametrize(
    ("code", "named"),
    [
        (f"def {HUB_TEST}(): pytest.skip('downloads 170 MB: set a variable')", None),
        (f"def {HUB_TEST}(): pytest.skip('needs torch')", f"{HUB_TEST} needs torch"),
        ("def test_another(): pytest.skip('downloads 170 MB')", "test_another"),
        ("pytest.importorskip('no_such_package')", "tests.training.test_detr collection skipped"),
    ],
    ids=["expected", "another reason", "another test", "a whole module"],
)
def test_only_a_listed_test_may_skip_and_only_for_its_reason(tmp_path, code, named):
    (tmp_path / "tests/training").mkdir(parents=True)
    (tmp_path / "tests/training/test_detr.py").write_text(f"import pytest\n{code}\n")
    subprocess.run(
        [sys.executable, "-m", "pytest", "--junitxml=report.xml"],
        cwd=tmp_path,
        env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
    )
    checked = subprocess.run([sys.executable, ROOT / ".ci/skips", tmp_path / "report.xml"], capture_output=True)
    assert checked.returncode == bool(named)
    assert (named or "") in checked.stderr.decode()
