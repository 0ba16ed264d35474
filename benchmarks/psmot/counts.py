"""Line counts on real cameras, through `motserve watch` at its default settings.

    python -m benchmarks.psmot.counts FOLDER [--model psmot-balance] [--clips NAME...]

FOLDER holds NAME.mp4 files and expected.json, which gives each clip's classes, its line and the crossings each way.
An error is a crossing too many or too few, in either direction.
"""

import argparse
import json
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.psmot.clips import read_expected
from tests.support.servers import MOTSERVE
from tests.support.sites import camera_table, read_events, write_site

DIRECTIONS = ("in", "out")
SETTINGS = """classes = {classes}
anchor = {anchor}

[[cameras.lines]]
name = "line"
points = {line}
"""


def count_crossings(folder, names, model):
    """The crossings of each clip in each direction."""
    expected, cameras = read_expected(folder), []
    for name in names:
        settings = SETTINGS.format_map({key: json.dumps(value) for key, value in expected[name].items()})
        cameras.append(camera_table(name, folder.absolute() / f"{name}.mp4", settings))
    with tempfile.TemporaryDirectory() as scratch:
        site = write_site(Path(scratch), None, *cameras)
        run = subprocess.run(
            [*MOTSERVE, "watch", site, "--port", "0", "--model", model], capture_output=True, text=True
        )
        if run.returncode:
            raise RuntimeError(run.stderr)
        return Counter((event["camera"], event["direction"]) for event in read_events(site.with_name("events.jsonl")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="psmot-balance")
    parser.add_argument("--clips", nargs="+")
    arguments = parser.parse_args()
    truth = read_expected(arguments.folder)
    clips = arguments.clips or list(truth)
    counts = count_crossings(arguments.folder, clips, arguments.model)
    for clip in clips:
        print(f"{clip}: " + ", ".join(f"{counts[clip, way]} {way} of {truth[clip][way]}" for way in DIRECTIONS))
    pairs = [(counts[clip, way], truth[clip][way]) for clip in clips for way in DIRECTIONS]
    print(f"{sum(abs(ours - right) for ours, right in pairs)} errors in {sum(right for _, right in pairs)} crossings")
