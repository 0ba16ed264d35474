from typer.testing import CliRunner

from motserve.cli import build_app
from tests.support.gpu.pretend import no_gpu


def doctor(*arguments):
    return CliRunner().invoke(build_app("doctor"), ["doctor", *map(str, arguments)])


def test_it_says_which_runtime_would_be_used_and_why(monkeypatch, tmp_path):
    no_gpu(monkeypatch)
    result = doctor("--model", "psmot-fast", "--cache-dir", tmp_path)
    assert result.exit_code == 0
    assert "no   the tensorrt runtime cannot be used: no NVIDIA driver" in result.stdout
    assert "yes  openvino: int8 on" in result.stdout
    assert "class_maps" in result.stdout
    assert result.stdout.endswith("--runtime auto would use openvino.\n")

    result = doctor("--model", "psmot-fast", "--cache-dir", tmp_path, "--runtime", "tensorrt")
    assert (result.exit_code, result.stderr) == (1, "error: --runtime tensorrt cannot serve psmot-fast here\n")


def test_a_missing_model_gets_one_line(tmp_path):
    result = doctor("--model", tmp_path)
    assert result.exit_code == 1
    assert result.stderr == f"error: cannot read {tmp_path / 'manifest.json'}: No such file or directory\n"
