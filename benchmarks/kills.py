"""Kill the server at random moments, and compare the stream's output with that of an undisturbed run.

python -m benchmarks.kills [--kills 100] [--case video|pixels|detections|live]
"""

import argparse
import random
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from motserve_client import Frame, Result
from motserve_client.sources import Source, open_source
from motserve_client.writers import mot_rows
from tests.support.footage import blob_image, encoded, panning_demo, walker_frames, write_video
from tests.support.servers import ServerProcess

WINDOW = 4
# Answers that were on their way still arrive after a kill. Kills this far apart each meet a connected stream.
FRAMES_PER_KILL = 3 * WINDOW


def track_with_kills(server: ServerProcess, frames: Iterable[Frame], kills: int, **options: object) -> list[Result]:
    """The results of a stream whose server is killed and started again, with frames in flight each time."""
    chance = random.Random(kills)
    moments = {FRAMES_PER_KILL * (kill + 1) + chance.randrange(WINDOW) for kill in range(kills)}
    results = []
    with server.client() as client, client.stream("kills", window=WINDOW, **options) as stream:
        for result in stream.track_all(frames):
            result.frame = Frame()
            results.append(result)
            if result.sequence in moments:
                time.sleep(chance.uniform(0, result.times.total_seconds))
                server.stop()
                # Video runs so far ahead that answers on their way would span two kills.
                if isinstance(frames, Source):
                    stream._hang_up()
                server.start()
        if stream.reconnections != kills or len({result.epoch for result in results}) != 1:
            raise AssertionError(f"{stream.reconnections} reconnections for {kills} kills, or the epoch changed")
    return results


def frame_count(kills: int) -> int:
    return FRAMES_PER_KILL * (kills + 2)


def lossless_outputs(server: ServerProcess, kills: int, as_video: bool = False) -> tuple[bytes, bytes]:
    """An undisturbed run's rows, unrounded boxes and IDs, and the same with kills. With no model, on detections."""
    has_model = server.settings["model"] != "none"
    read = partial(panning_demo, frame_count(kills), with_image=has_model, with_detections=not has_model)
    with tempfile.TemporaryDirectory() as folder:
        if as_video:
            # Groups of 12 with B-frames, so that most kills fall in the middle of one. x264 may not repeat its bytes.
            images = [frame.image.copy() for frame in read()]
            read = partial(open_source, write_video(Path(folder, "pan.mp4"), images, encoding="h264 open"))
        runs = [track_with_kills(server, read(), count) for count in (0, kills)]
    calm, killed = (b"".join(mot_rows(result).encode() + result.boxes.tobytes() for result in run) for run in runs)
    return calm, killed


def live_identities(server: ServerProcess, kills: int) -> tuple[dict[int, set[int]], int]:
    """The IDs that each object had on a live stream that is sent faster than it is tracked, and the frames dropped."""
    image = encoded(blob_image(0, (1920, 1080)))
    frames = (replace(frame, image=image) for frame in walker_frames(frame_count(kills)))
    results = track_with_kills(server, frames, kills, live=True)
    ids = defaultdict(set)
    for track in (track for result in results for track in result.tracks if not track.predicted):
        ids[track.detection_index].add(track.id)
    return ids, sum(result.dropped for result in results)


def run_case(case: str, kills: int, model: str) -> bool:
    with ServerProcess(model if case in ("pixels", "video") else "none", runtime="cpu") as server:
        if case == "live":
            ids, dropped = live_identities(server, kills)
            distinct = len(set().union(*ids.values()))
            print(f"live: {kills} kills, {dropped} frames dropped, {len(ids)} objects, {distinct} IDs")
            return 0 < len(ids) == distinct == sum(map(len, ids.values()))
        calm, killed = lossless_outputs(server, kills, as_video=case == "video")
    print(f"{case}: {kills} kills, {frame_count(kills)} frames, {len(calm):,} bytes, identical: {calm == killed}")
    return bool(calm) and calm == killed


def main() -> None:
    cases = ("detections", "live", "pixels", "video")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--case", choices=cases, action="append")
    parser.add_argument("--model", default="psmot-fast")
    arguments = parser.parse_args()
    passed = [run_case(case, arguments.kills, arguments.model) for case in arguments.case or cases]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
