"""Frames a second from a video file to rows in a text file: motserve through gRPC, against Ultralytics in process.

    python -m benchmarks.against_ultralytics FOOTAGE --cores N --peer-python PYTHON [--models MODEL...] [--quick]

FOOTAGE is a MOTChallenge sequence with video.mp4 and YOLO11n's det/det.txt, such as MOT16-09, or a folder of clips as
for `psmot.counts`. PYTHON belongs to an environment with `ultralytics==8.4.190 nncf openvino lap`. Each side is held
to N cores, which our client and server share. Run it on an idle machine. --quick times only the default settings, once.

The peer is YOLO11n as OpenVINO INT8 at 384x640, with ByteTrack. At the reduced rate it uses `vid_stride`, and so gives
rows only for the frames that it detects. motserve always gives them for every frame.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter
from typing import NamedTuple

from benchmarks.psmot.clips import read_expected
from motserve.cli.embedded import embedded_server
from motserve_client import Client
from motserve_client.sources import open_source
from motserve_client.writers import open_writer

PEER = "Ultralytics"
PEER_FOLDER = Path(__file__).resolve().parents[1] / "build" / "ultralytics"
ROUNDS = 3
REDUCED_RATE = 4
WARM_UP_FRAMES = 12
# A fixed rate is the same work throughout, so fewer frames will do.
FIXED_RATE_FRAMES = 120


class Clip(NamedTuple):
    name: str
    video: Path
    detections: Path
    """What the peer's tracker is handed. Where YOLO11n's own are not known, they are the boxes that motserve tracks."""
    frames: int


#: Tracks so many frames of a clip, detecting one in so many or else at its default rate. Gives the frames a second.
Run = Callable[[Clip, int, int | None], float]


@contextmanager
def peer(python: str, example: Path) -> Iterator[Run]:
    """Ultralytics, in a process that waits between runs as our servers do."""
    command = [python, "-P", Path(__file__).with_name("ultralytics_peer.py"), example, PEER_FOLDER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def run(clip: Clip, frames: int, every: int | None) -> float:
            order = [str(clip.video), str(clip.detections), frames, every or 1]
            print(json.dumps(order), file=process.stdin, flush=True)
            return frames / float(process.stdout.readline() or sys.exit("the peer failed; see its error above"))

        yield run


def time_motserve(client: Client, rows: Path, clip: Clip, frames: int, every: int | None) -> float:
    """One stream, timed from opening the video to closing the file of rows."""
    started = perf_counter()
    with client.stream("benchmark", detect_every=every) as stream, open_writer(rows) as writer:
        for result in stream.track_all(islice(open_source(clip.video).undecoded(), frames)):
            if result.error:
                sys.exit(f"frame {result.sequence} was refused: {result.error}")
            writer.write(result)
    return frames / (perf_counter() - started)


def find_clips(footage: Path, scratch: Path, most_frames: int | None) -> list[Clip]:
    if (footage / "video.mp4").exists():
        found = [(footage.name, footage / "video.mp4", footage / "det/det.txt")]
    else:
        found = [(name, footage / f"{name}.mp4", scratch / f"{name}.txt") for name in read_expected(footage)]
    return [Clip(*clip, sum(1 for _ in islice(open_source(clip[1]).undecoded(), most_frames))) for clip in found]


def measure(runs: dict[str, Run], clip: Clip, every: int | None, rounds: int) -> dict[str, float]:
    """Each side's frames a second: the median of rounds that they take in turns."""
    rates, frames = defaultdict(list), min(clip.frames, FIXED_RATE_FRAMES) if every else clip.frames
    for _ in range(rounds):
        for name, run in runs.items():
            rates[name].append(run(clip, frames, every))
    return {name: median(found) for name, found in rates.items()}


def print_row(title: str, clips: list[dict[str, float]]) -> None:
    """The geometric means of the clips' rates, with the ratio to the peer and, of several, the least."""
    cells = [f"{geometric_mean(rates[PEER] for rates in clips):.0f}"]
    for model in list(clips[0])[1:]:
        ratios = [rates[model] / rates[PEER] for rates in clips]
        least = f", at least {min(ratios):.2f}" if len(clips) > 1 else ""
        cells.append(f"{geometric_mean(rates[model] for rates in clips):.0f} ({geometric_mean(ratios):.2f}{least})")
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("footage", type=Path)
    parser.add_argument("--cores", type=int, required=True)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--models", nargs="+", default=["psmot-balance"])
    parser.add_argument("--frames", type=int, help="only the first so many")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    if not 0 < arguments.cores <= len(cores := sorted(os.sched_getaffinity(0))):
        parser.error(f"--cores must be from 1 to {len(cores)}")
    for thread in Path("/proc/self/task").iterdir():  # The processes and threads that start later inherit it.
        os.sched_setaffinity(int(thread.name), cores[-arguments.cores :])
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        clips = find_clips(arguments.footage.resolve(), scratch, arguments.frames)
        runs = {PEER: stack.enter_context(peer(arguments.peer_python, clips[0].video))}
        for model in arguments.models:
            client = stack.enter_context(embedded_server(model=model, runtime="cpu"))
            runs[f"`{Path(model).name}`"] = partial(time_motserve, client, scratch / "rows.txt")
        for clip in clips:
            if not clip.detections.exists():
                time_motserve(client, clip.detections, clip, clip.frames, None)
        for run in runs.values():
            run(clips[0], WARM_UP_FRAMES, None)

        print(f"| Frames a second, and the ratio | {' | '.join(runs)} |\n" + "|---" * (1 + len(runs)) + "|")
        defaults = [measure(runs, clip, None, 1 if arguments.quick else ROUNDS) for clip in clips]
        for clip, rates in zip(clips, defaults, strict=True) if len(clips) > 1 else ():
            print_row(clip.name, [rates])
        print_row("**Default settings**", defaults)
        for title, every in () if arguments.quick else (("every frame", 1), ("one frame in 4", REDUCED_RATE)):
            print_row(f"Both detect {title}", [measure(runs, clip, every, 1) for clip in clips])


if __name__ == "__main__":
    main()
