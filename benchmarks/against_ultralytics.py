"""Frames a second from 1080p30 H.264 to rows in a file: motserve through gRPC, against Ultralytics in process.

    python -m benchmarks.against_ultralytics SEQUENCE --peer-python PYTHON [--quick]

SEQUENCE is a MOTChallenge sequence with video.mp4 and YOLO11n's det/det.txt, such as MOT16-09. PYTHON belongs to an
environment with `ultralytics==8.4.190 nncf openvino lap`. Run it on an idle machine. On two cores it takes about four
minutes, or with --quick, which times only the default settings and only once, about one.

The peer is YOLO11n as OpenVINO INT8 at 384x640, with ByteTrack. At the reduced rate it uses `vid_stride`, and so gives
rows only for the frames that it detects. motserve always gives them for every frame.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

from motserve.cli.embedded import embedded_server
from motserve_client import Client
from motserve_client.sources import open_source
from motserve_client.writers import open_writer

PEER = "Ultralytics"
PEER_FOLDER = Path(__file__).resolve().parents[1] / "build" / "ultralytics"
MODELS = ("psmot-fast", "psmot-balance")
ROUNDS = 3
REDUCED_RATE = 4
WARM_UP_FRAMES = 12
# Detecting every frame is slow, and the same work on each, so fewer will do.
EVERY_FRAME_COUNT = 120


class Timing(NamedTuple):
    frames_a_second: float
    detected_share: float
    rows_a_frame: float


#: Tracks so many frames, detecting one in so many or else at its default rate.
Run = Callable[[int, int | None], Timing]


@contextmanager
def peer(python: str, sequence: Path) -> Iterator[Run]:
    """Ultralytics, in a process that waits between runs as our servers do."""
    script = Path(__file__).with_name("ultralytics_peer.py")
    command = [python, "-P", script, sequence / "video.mp4", sequence / "det/det.txt", PEER_FOLDER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def run(frames: int, every: int | None) -> Timing:
            print(json.dumps([frames, every or 1]), file=process.stdin, flush=True)
            seconds, rows = json.loads(process.stdout.readline() or sys.exit("the peer failed; see its error above"))
            return Timing(frames / seconds, 1 / (every or 1), rows / frames)

        yield run


def time_motserve(client: Client, video: Path, frames: int, every: int | None) -> Timing:
    """One stream, timed from opening the video to closing the file of rows."""
    with tempfile.TemporaryDirectory() as folder:
        started, detected, rows = perf_counter(), [], 0
        with client.stream("benchmark", detect_every=every) as stream, open_writer(Path(folder, "rows.txt")) as writer:
            for result in stream.track_all(islice(open_source(video).undecoded(), frames)):
                if result.error:
                    sys.exit(f"frame {result.sequence} was refused: {result.error}")
                writer.write(result)
                detected.append(result.detected)
                rows += len(result.tracks)
        return Timing(len(detected) / (perf_counter() - started), sum(detected) / len(detected), rows / len(detected))


def compare(title: str, runs: dict[str, Run], frames: int, every: int | None, rounds: int) -> None:
    """Print a row for each side: the median of rounds that they take in turns."""
    timings = defaultdict(list)
    for _ in range(rounds):
        for name, run in runs.items():
            timings[name].append(run(frames, every))
    rates = {name: median(timing.frames_a_second for timing in found) for name, found in timings.items()}
    for name, (first, *_) in timings.items():
        figures = f"{rates[name]:.1f} | {rates[name] / rates[PEER]:.2f} | {first.detected_share:.0%}"
        print(f"| {title} | {name} | {figures} | {first.rows_a_frame:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sequence", type=Path)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--frames", type=int, help="only the first so many")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    video = arguments.sequence / "video.mp4"
    frames = sum(1 for _ in islice(open_source(video).undecoded(), arguments.frames))
    with ExitStack() as stack:
        runs = {PEER: stack.enter_context(peer(arguments.peer_python, arguments.sequence))}
        for model in arguments.models:
            runs[model] = partial(
                time_motserve, stack.enter_context(embedded_server(model=model, runtime="cpu")), video
            )
        for run in runs.values():
            run(WARM_UP_FRAMES, None)
        print("| Rate | | Frames a second | Times the peer | Frames detected | Rows a frame |\n" + "|---" * 6 + "|")
        compare("Default settings", runs, frames, None, 1 if arguments.quick else ROUNDS)
        if not arguments.quick:
            compare("Every frame", runs, min(frames, EVERY_FRAME_COUNT), 1, 1)
            compare(f"One frame in {REDUCED_RATE}", runs, frames, REDUCED_RATE, 1)


if __name__ == "__main__":
    main()
