"""Fine-Match's share of a frame's time in the server, and the share of detections that never need it.

    python -m benchmarks.fine_match.cost SOURCE... [--model psmot-balance] [--frames 200]

Frames go one at a time, so that no stage competes with another. Times and counts are read from the server's metrics.
With `--model none`, each SOURCE is a MOTChallenge sequence and its det/det.txt is tracked.
"""

import argparse
from itertools import islice
from pathlib import Path

from motserve_client.sources import open_source
from tests.support.servers import ServerProcess

STAGES = ("decode", "detect", "associate")
COUNTERS = ("frames", "detections", "first_stage_matches", "fine_match_seconds", "fine_match_crops")


def read_totals(server):
    totals = {name: server.metric(f"motserve_{name}_total") for name in COUNTERS}
    return totals | {"seconds": sum(server.metric(f"motserve_{stage}_seconds_sum") for stage in STAGES)}


def report(name, totals, tracked):
    frames, seconds, matching = totals["frames"], totals["seconds"], totals["fine_match_seconds"]
    print(
        f"{name}: {1000 * seconds / frames:.1f} ms a frame, of which Fine-Match {1000 * matching / frames:.2f} ms"
        f" ({matching / seconds:.1%}) for {totals['fine_match_crops'] / frames:.2f} crops;"
        f" the first stage settled {totals['first_stage_matches'] / totals['detections']:.1%} of all detections"
        f" and {totals['first_stage_matches'] / tracked:.1%} of those that a track took"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument("--model", default="psmot-balance")
    parser.add_argument("--frames", type=int, default=200, help="from the start of each source")
    arguments = parser.parse_args()
    tracked = []
    with ServerProcess(arguments.model, matcher="fine-match") as server, server.client() as client:
        for path in arguments.sources:
            source = open_source(path, path / "det/det.txt" if arguments.model == "none" else None)
            before = read_totals(server)
            with client.stream(path.name, association="adaptive") as stream:
                results = (stream.track(frame) for frame in islice(source, arguments.frames))
                tracked.append(sum(not track.predicted for result in results for track in result.tracks))
            report(path.name, {name: total - before[name] for name, total in read_totals(server).items()}, tracked[-1])
        report("All", read_totals(server), sum(tracked))


if __name__ == "__main__":
    main()
