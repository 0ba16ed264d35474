"""Kill the watcher and the server at random moments, and compare the file of events with an undisturbed run's.

python -m benchmarks.sites.kills [--kills 50] [--source VIDEO --model psmot-fast]

By default there are two generated videos and the tests' detector of white boxes. A given video must be long enough
for the kills: about 3 seconds for each.
"""

import argparse
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.support.servers import BLOBS, PATIENCE_SECONDS, ServerProcess, wait_until
from tests.support.sites import SHAPES, Watcher, camera_table, read_events, write_laps, write_site

#: A line in every twentieth of the width, so that a kill is seldom far from an event.
FENCE = "".join(f'[[cameras.lines]]\nname = "{x}"\npoints = [[{x / 20}, 0], [{x / 20}, 1]]\n' for x in range(1, 20))
SERVER_SHARE = 0.4
#: Frames go by while a server starts again. At this rate they are few, so a short video lasts for many kills.
SLOW_FPS = 4


def events_with_kills(folder: Path, server: ServerProcess, sources: list[Path], kills: int) -> list[dict]:
    """Each camera's events in the file's order, less the epoch, which is random. Every kill meets a working watcher."""
    chance = random.Random(kills)
    cameras = (camera_table(f"camera {number}", source, SHAPES + FENCE) for number, source in enumerate(sources))
    site = write_site(folder, server, *cameras)
    victims = chance.sample(range(kills), round(SERVER_SHARE * kills))
    watcher = None
    try:
        for kill in range(kills):
            watcher = watcher or Watcher(site, "--realtime")
            _wait_for_frames(watcher, chance.randint(2, 8))
            time.sleep(chance.uniform(0, 0.04))
            if kill in victims:
                server.stop()
                server.start()
            else:
                assert watcher.stop(signal.SIGKILL) == -signal.SIGKILL
                watcher = None
        watcher = watcher or Watcher(site)
        assert watcher.process.wait(10 * PATIENCE_SECONDS) == 0, watcher.log
    finally:
        if watcher:
            watcher.stop(signal.SIGKILL)
    events = sorted(read_events(folder / "events.jsonl"), key=lambda event: event["camera"])
    assert len({event["epoch"] for event in events}) == len(sources)
    return [event | {"id": event["id"].removeprefix(event["epoch"]), "epoch": None} for event in events]


def _wait_for_frames(watcher: Watcher, count: int) -> None:
    before = watcher.metric("motserve_camera_frames_total")
    wait_until(lambda: watcher.metric("motserve_camera_frames_total") >= before + count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--source", type=Path, action="append")
    parser.add_argument("--model", default=BLOBS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ServerProcess(arguments.model) as server:
        folder = Path(scratch)
        sources = [source.absolute() for source in arguments.source or ()]
        sources = sources or [write_laps(folder / "laps.mp4", 2 + arguments.kills // 4, SLOW_FPS)] * 2
        calm = events_with_kills(folder / "calm", server, sources, 0)
        killed = events_with_kills(folder / "killed", server, sources, arguments.kills)
    print(f"{arguments.kills} kills: {len(killed)} events of {len(calm)}, identical: {calm == killed}")
    sys.exit(not calm or calm != killed)


if __name__ == "__main__":
    main()
