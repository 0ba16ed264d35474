"""Whether one node holds 100 cameras of 1080p30 at a p99 of 50 ms, from H.264 to tracks through gRPC.

    python -m benchmarks.gpu.node [--cameras 100] [--replicas N] [--size 1920x1080]

The replicas share the GPU, and each has a `motserve bench` of its own on this machine. Where there is no PyAV, the
frames go as JPEG. The exit status is 0 only if every replica held its cameras.
"""

import argparse
import json
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.util import find_spec

import av

from benchmarks.gpu import stand_in
from benchmarks.gpu.load import BOUND_MILLISECONDS, CAMERA_FPS, REQUIRED_CAMERAS
from tests.support.servers import MOTSERVE, ServerProcess, run_motserve

CAMERAS_A_REPLICA, MOST_REPLICAS = 13, 8
HAS_PYAV = av.__version__ != "0"  # That is the version of the bundle's placeholder.


def holds(servers: list[ServerProcess], cameras: int, size: str, seconds: float, p99_ms: float) -> bool:
    """Load all the replicas at once, and print a line for each."""
    flags = ("--fps", CAMERA_FPS, "--size", size, "--seconds", seconds, "--p99-ms", p99_ms, "--json")
    flags += () if HAS_PYAV else ("--no-forward-video",)

    def trial(number: int) -> dict:
        share = len(range(number, cameras, len(servers)))
        finished = run_motserve("bench", "--server", servers[number].address, "--streams", share, *flags, check=True)
        report = json.loads(finished.stdout)
        return report["trials"][0] | {"codec": "H.264" if report["h264_bytes"] else "JPEG"}

    with ThreadPoolExecutor(len(servers)) as threads:
        trials = list(threads.map(trial, range(len(servers))))
    for found in trials:
        print(
            f"{found['streams']} cameras: {found['frames_tracked']} of {found['frames_due']} frames as"
            f" {found['codec']}, median {found['p50_ms']} ms, p99 {found['p99_ms']} ms,"
            f" own lag {found['generator_lag_p99_ms']} ms"
        )
    return all(found["held"] for found in trials)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cameras", type=int, default=REQUIRED_CAMERAS)
    parser.add_argument("--replicas", type=int, help="By default as many as the cameras need, up to eight.")
    parser.add_argument("--size", default="1920x1080")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--model", default="psmot-balance")
    arguments = parser.parse_args()
    replicas = arguments.replicas or min(math.ceil(arguments.cameras / CAMERAS_A_REPLICA), MOST_REPLICAS)
    settings = {"runtime": "tensorrt"}
    if not find_spec("tensorrt"):
        print("TensorRT is absent: PyTorch runs the dense network, and Fine-Match is off.")
        settings |= {"command": stand_in.command("pytorch"), "matcher": "none"}
    # This compiles the tracker, which would take most of the time that the first replica has to get ready.
    subprocess.run([*MOTSERVE, "doctor", "--model", "none", "--matcher", "none"], check=True)
    with ExitStack() as stack:
        with ThreadPoolExecutor(replicas) as threads:  # One after another, they would take minutes to start.
            starts = [
                threads.submit(lambda: stack.enter_context(ServerProcess(arguments.model, **settings)))
                for _ in range(replicas)
            ]
        servers = [start.result() for start in starts]
        print("Warming up:")
        holds(servers, arguments.cameras, arguments.size, arguments.seconds / 4, BOUND_MILLISECONDS)
        print("The trial:")
        held = holds(servers, arguments.cameras, arguments.size, arguments.seconds, BOUND_MILLISECONDS)
    sys.exit(0 if held else 1)


if __name__ == "__main__":
    main()
