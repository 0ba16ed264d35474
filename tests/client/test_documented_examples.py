"""The examples of docs/python-client.md and docs/protocol.md, run as they are printed."""

import importlib.resources
import re
import shutil
import subprocess

import pytest

from motserve_client.v1 import tracker_pb2 as pb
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


def test_the_protocols_page_names_every_field_and_the_package_holds_the_proto():
    page = (ROOT / "docs/protocol.md").read_text(encoding="utf-8")
    fields = {field.name for message in pb.DESCRIPTOR.message_types_by_name.values() for field in message.fields}
    assert fields - set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", page)))) == set()
    shipped = importlib.resources.files("motserve_client.v1") / "tracker.proto"
    assert shipped.read_bytes() == (ROOT / "protos/motserve/v1/tracker.proto").read_bytes()
