"""`motserve watch` as a traffic study: the speeds on two-speeds, and the movements on junction.

python -m benchmarks.sites.traffic [--model psmot-balance]
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.association.sets import DEFAULT_DATA
from tests.support.servers import PATIENCE_SECONDS
from tests.support.sites import Watcher, camera_table, read_events, write_site

VEHICLES = 'classes = ["car", "bus", "truck", "motorcycle", "bicycle"]'
ROAD = f"""{VEHICLES}
lines = [{{name = "middle", points = [[0, 0.3], [1, 0.3]], directions = ["towards", "away"]}}]
ground.points = [[0.073, 0.879], [0.927, 0.879], [0.558, 0.171], [0.442, 0.171]]
ground.metres = [[0, 0], [10, 0], [10, 100], [0, 100]]
"""
#: A line across each arm, at its edge of the junction.
JUNCTION = f"""{VEHICLES}
lines = [
    {{name = "far", points = [[0.42, 0.31], [0.80, 0.46]]}},
    {{name = "near", points = [[0.10, 0.47], [0.50, 0.80]]}},
    {{name = "right", points = [[0.70, 0.78], [0.88, 0.52]]}},
]
movements = [
    {{name = "far to near", from = "far", to = "near"}},
    {{name = "far to right", from = "far", to = "right"}},
    {{name = "near to far", from = "near", to = "far"}},
    {{name = "near to right", from = "near", to = "right"}},
]
"""
#: The speeds are the scene's maker's, and the movements are model-labelled.
SPEEDS = {"away": 100, "towards": 80}
MOVEMENTS = {"far to near": 7, "far to right": 1, "near to far": 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="psmot-balance")
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    arguments = parser.parse_args()
    clips = arguments.data.absolute() / "counts"
    with tempfile.TemporaryDirectory() as scratch:
        road = camera_table("road", clips / "two-speeds.mkv", ROAD)
        site = write_site(Path(scratch), None, road, camera_table("junction", clips / "junction.mp4", JUNCTION))
        with Watcher(site, "--model", arguments.model) as watcher:
            if watcher.process.wait(10 * PATIENCE_SECONDS):
                sys.exit(watcher.log)
        events = read_events(Path(scratch, "events.jsonl"))
    for event in (event for event in events if event["camera"] == "road"):
        print(f"{event['direction']}: {event.get('speed_kmh')} km/h, of {SPEEDS[event['direction']]}")
    moves = Counter(event["name"] for event in events if event["kind"] == "move")
    for name in MOVEMENTS | moves:
        print(f"{name}: {moves[name]}, of {MOVEMENTS.get(name, 0)}")


if __name__ == "__main__":
    main()
