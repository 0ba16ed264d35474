from unittest import mock

import pytest

import motserve_engines
from tests.support.commands import motserve
from tests.support.gpu.pretend import no_gpu


@pytest.fixture(autouse=True)
def warm_up(monkeypatch):
    monkeypatch.setattr("motserve.session.warm_up.warm_up", stand_in := mock.Mock())
    return stand_in


def doctor(*arguments):
    return motserve("doctor", *arguments)


def test_it_says_which_runtime_would_be_used_and_why(monkeypatch, tmp_path):
    no_gpu(monkeypatch)
    result = doctor("--model", "psmot-fast", "--cache-dir", tmp_path)
    assert result.exit_code == 0
    assert "no   the tensorrt runtime cannot be used: no NVIDIA driver" in result.stdout
    assert "yes  openvino: int8 on" in result.stdout
    of_model, of_matcher = result.stdout.split("Matcher:")
    assert "class_maps" in of_model
    assert "logits" in of_matcher
    assert result.stdout.endswith("--runtime auto would use openvino.\n")

    result = doctor("--model", "psmot-fast", "--cache-dir", tmp_path, "--runtime", "tensorrt")
    assert (result.exit_code, result.stderr) == (1, "error: --runtime tensorrt cannot serve psmot-fast here\n")


def test_a_missing_model_gets_one_line(tmp_path):
    result = doctor("--model", tmp_path)
    assert result.exit_code == 1
    assert (
        result.stderr
        == f"error: {tmp_path} is neither an .onnx file nor a folder with a manifest.json or a config.json\n"
    )


def test_it_loads_what_a_server_with_the_same_variables_would(monkeypatch, tmp_path, warm_up):
    variables = {"MAX_BATCH": 3, "DETECTOR_WORKERS": 2, "CACHE_DIR": tmp_path, "RUNTIME": "openvino", "HOST": "0.0.0.0"}
    for name, value in variables.items():
        monkeypatch.setenv(f"MOTSERVE_{name}", str(value))
    detector, matcher = (mock.Mock(return_value=mock.MagicMock(runtime_reason="", findings=[])) for _ in range(2))
    monkeypatch.setattr(motserve_engines, "load_detector", detector)
    monkeypatch.setattr(motserve_engines, "load_matcher", matcher)
    assert doctor("--matcher", "none").exit_code == 0
    monkeypatch.setenv("MOTSERVE_MODEL", "none")
    assert doctor().exit_code == 0
    detector.assert_called_once_with(mock.ANY, "openvino", workers=2, max_batch=3, cache_dir=tmp_path)
    matcher.assert_called_once_with(mock.ANY, "openvino", cache_dir=tmp_path)
    assert warm_up.call_count == 2
