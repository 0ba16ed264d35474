"""The scripts in clients/examples."""

import subprocess
import sys

from motserve_engines.synthetic import DemoScene
from tests.support.footage import write_video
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
