"""The scripts in clients/examples."""

import json
import subprocess
import sys

import numpy as np
import pytest

from motserve_client.sources import open_source
from motserve_engines.synthetic import DemoScene
from tests.support.footage import blob_image, write_video
from tests.support.servers import PATIENCE_SECONDS, ROOT

LINE = 400


def test_crossings_are_counted_each_way(psmot_server, tmp_path):
    scene = DemoScene()
    frames = [scene.frame(number) for number in range(scene.frame_count)]
    write_video(tmp_path / "clip.mp4", [image for image, _, _ in frames])
    first, last = frames[0][1], frames[0][1].copy()
    for _, boxes, identities in frames:
        last[identities - 1] = boxes
    leftward = ((first[:, 0] > LINE) & (last[:, 2] < LINE)).sum()
    rightward = ((first[:, 2] < LINE) & (last[:, 0] > LINE)).sum()
    assert min(leftward, rightward) > 0

    script = ROOT / "clients/examples/count_crossings.py"
    command = [sys.executable, script, tmp_path / "clip.mp4", "--line", str(LINE), "--server", psmot_server.address]
    printed = subprocess.check_output(command, text=True, timeout=PATIENCE_SECONDS)
    assert printed == f"to the left: {leftward}, to the right: {rightward}\n"


NODE_EXAMPLE = ROOT / "clients/examples/node"


@pytest.mark.skipif(not (NODE_EXAMPLE / "node_modules").is_dir(), reason="needs `npm install` in clients/examples/node")
@pytest.mark.parametrize("encoding", ["h264 b-frames", "h265 open"])
def test_node_sends_a_video_file_and_gets_the_python_clients_tracks(blob_server, tmp_path, encoding):
    video = write_video(tmp_path / "clip.mp4", [blob_image(index) for index in range(30)], encoding=encoding)
    command = ["node", NODE_EXAMPLE / "track.js", blob_server.address, video]
    frames = [json.loads(line) for line in subprocess.check_output(command, timeout=PATIENCE_SECONDS).splitlines()]
    with blob_server.client() as client:
        results = list(client.stream().track_all(open_source(video)))
    assert [[track["id"] for track in frame["tracks"]] for frame in frames] == [one.ids.tolist() for one in results]
    np.testing.assert_allclose([track["box"] for track in frames[-1]["tracks"]], results[-1].boxes, atol=0.01)
    assert len(results[-1].tracks) == 2
