"""Does a model get the right tracks on everyday footage, through the service and at its default settings?

    python -m benchmarks.psmot.clips FOLDER [--model psmot-balance] [--clips NAME...]

FOLDER holds NAME.mp4 files and expected.json, which gives each clip's kind of object, its number of IDs, and how many
are in view throughout. A clip is right with exactly that many IDs, and that many tracks on 90% of its frames.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

from motserve.cli.embedded import embedded_server
from motserve_client.sources import open_source

KINDS = {"person": {"person"}, "vehicle": {"car", "bus", "truck"}}
LEAST_COVERAGE = 0.9


class Outcome(NamedTuple):
    ids: int
    expected_ids: int
    coverage: float

    @property
    def right(self):
        return self.ids == self.expected_ids and self.coverage >= LEAST_COVERAGE


def read_expected(folder):
    return json.loads((folder / "expected.json").read_text())


def track_clip(client, folder, name):
    """An ID counts if it is ever reported as of the clip's kind."""
    expected, frames = read_expected(folder)[name], []
    with client.stream(name) as stream:
        for result in stream.track_all(open_source(folder / f"{name}.mp4")):
            frames.append({track.id for track in result.tracks if track.class_name in KINDS[expected["kind"]]})
    covered = sum(len(ids) >= expected["in_view"] for ids in frames)
    return Outcome(len(set().union(*frames)), expected["ids"], covered / len(frames))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="psmot-balance")
    parser.add_argument("--clips", nargs="+")
    arguments = parser.parse_args()
    with embedded_server(model=arguments.model) as server:
        for clip in arguments.clips or read_expected(arguments.folder):
            outcome = track_clip(server, arguments.folder, clip)
            verdict = "right" if outcome.right else "WRONG"
            print(f"{clip}: {outcome.ids} IDs of {outcome.expected_ids}, {outcome.coverage:.0%} of frames: {verdict}")
