"""The examples of docs/python-client.md and docs/protocol.md, run as they are printed."""

import re
import shutil
import subprocess

import pytest

from tests.support.footage import blob_image, write_video
from tests.support.pages import examples
from tests.support.servers import ROOT


def test_the_python_examples_run(blob_server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "clip.mp4", [blob_image(index) for index in range(5)])
    for code in examples("python-client.md"):
        exec(code.replace("localhost:50051", blob_server.address), {})
    printed = capsys.readouterr().out
    assert "tall" in printed
    assert "5 [1 2]" in printed
    assert (tmp_path / "seen.mp4").stat().st_size


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl on the PATH")
def test_grpcurl_tracks_through_reflection_alone(blob_server):
    (command,) = (code for code in examples("protocol.md", "sh") if code.startswith("grpcurl"))
    printed = subprocess.check_output(command.replace("localhost:50051", blob_server.address), shell=True, text=True)
    assert re.search(r'"ids": \[\s*"1"\s*\]', printed)


@pytest.mark.skipif(not shutil.which("buf"), reason="needs buf on the PATH")
def test_the_proto_passes_buf_lint():
    assert subprocess.run(["buf", "lint", "protos"], cwd=ROOT).returncode == 0
