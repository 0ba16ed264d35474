"""Whether one node holds 100 cameras of 1080p30 at a p99 of 50 ms, from JPEG to tracks through gRPC.

    python -m benchmarks.gpu.node [--cameras 100] [--replicas 8] [--size 1920x1080]

The replicas share the GPU, and each has a `motserve bench` of its own on this machine. The exit status is 0 only if
every one held its cameras.
"""

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.util import find_spec

from benchmarks.gpu import stand_in
from benchmarks.gpu.load import BOUND_MILLISECONDS, CAMERA_FPS
from tests.support.servers import MOTSERVE, ServerProcess, run_motserve


def holds(servers: list[ServerProcess], cameras: int, size: str, seconds: float, p99_ms: float) -> bool:
    """Load all the replicas at once, and print a line for each."""
    flags = ("--fps", CAMERA_FPS, "--size", size, "--seconds", seconds, "--p99-ms", p99_ms, "--json")
    flags += ("--no-forward-video",)  # JPEG, since the check's bundle has no PyAV.

    def trial(number: int) -> dict:
        share = len(range(number, cameras, len(servers)))
        finished = run_motserve("bench", "--server", servers[number].address, "--streams", share, *flags, check=True)
        return json.loads(finished.stdout)["trials"][0]

    with ThreadPoolExecutor(len(servers)) as threads:
        trials = list(threads.map(trial, range(len(servers))))
    for found in trials:
        print(
            f"{found['streams']} cameras: {found['frames_tracked']} of {found['frames_due']} frames,"
            f" median {found['p50_ms']} ms, p99 {found['p99_ms']} ms, own lag {found['generator_lag_p99_ms']} ms"
        )
    return all(found["held"] for found in trials)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cameras", type=int, default=100)
    parser.add_argument("--replicas", type=int, default=8)
    parser.add_argument("--size", default="1920x1080")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--model", default="psmot-balance")
    arguments = parser.parse_args()
    settings = {"runtime": "tensorrt"}
    if not find_spec("tensorrt"):
        print("TensorRT is absent: PyTorch runs the dense network, and Fine-Match is off.")
        settings |= {"command": stand_in.command("pytorch"), "matcher": "none"}
    # This compiles the tracker, which would take most of the time that the first replica has to get ready.
    subprocess.run([*MOTSERVE, "doctor", "--model", "none", "--matcher", "none"], check=True)
    with ExitStack() as stack:
        with ThreadPoolExecutor(arguments.replicas) as threads:  # One after another, they would take minutes to start.
            starts = [
                threads.submit(lambda: stack.enter_context(ServerProcess(arguments.model, **settings)))
                for _ in range(arguments.replicas)
            ]
        servers = [start.result() for start in starts]
        print("Warming up:")
        holds(servers, arguments.cameras, arguments.size, arguments.seconds / 4, BOUND_MILLISECONDS)
        print("The trial:")
        held = holds(servers, arguments.cameras, arguments.size, arguments.seconds, BOUND_MILLISECONDS)
    sys.exit(0 if held else 1)


if __name__ == "__main__":
    main()
