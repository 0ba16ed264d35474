"""`motserve watch` on cars-from-above, in which two cars drive down the picture and two drive up.

python -m benchmarks.sites.cars [--model psmot-balance]
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.association.sets import DEFAULT_DATA
from tests.support.servers import PATIENCE_SECONDS
from tests.support.sites import Watcher, camera_table, read_events, write_site

CAMERA = """classes = ["car", "bus", "truck"]

[[cameras.lines]]
name = "middle"
points = [[0, 0.5], [1, 0.5]]
directions = ["down", "up"]
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="psmot-balance")
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        source = arguments.data.absolute() / "clips/cars-from-above.mp4"
        site = write_site(Path(scratch), None, camera_table("road", source, CAMERA))
        with Watcher(site, "--model", arguments.model) as watcher:
            if watcher.process.wait(10 * PATIENCE_SECONDS):
                sys.exit(watcher.log)
        counts = Counter(event["direction"] for event in read_events(Path(scratch, "events.jsonl")))
    print(f"{arguments.model}: {counts['down']} down and {counts['up']} up")
    sys.exit(counts != {"down": 2, "up": 2})


if __name__ == "__main__":
    main()
