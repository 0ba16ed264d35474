"""How many 30 fps cameras one GPU's detector holds: resized frames arrive on time, and are batched as they wait.

    python -m benchmarks.gpu.load [--model MODEL] [--cameras 100]

A camera asks for as many detections as a busy street does at the automatic rate, each at the model's full size.
Decoding, association and gRPC are left out, so this is the ceiling for the replicas that share the GPU. The exit
status is 0 only if it holds the cameras.
"""

import argparse
import math
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np

from motserve_engines import Detector, load_detector
from motserve_engines.synthetic import DemoScene

CAMERA_FPS = 30
DETECTED_SHARE = 0.25  # Of a busy street's frames: see docs/measurements/gpu.md.
REQUIRED_CAMERAS = 100
TRIED_SHARES = (0.25, 0.5, 1, 2, 4)  # Of the required cameras.
SECONDS = 5
BOUND_MILLISECONDS = 50


def latencies(detector: Detector, threads: ThreadPoolExecutor, cameras: int, seconds: float) -> np.ndarray:
    """Each frame's milliseconds from when it was due to its result. It gives up at twice the planned time."""
    frame = detector.prepare(DemoScene().frame(70)[0], keep_maps=False)
    started = time.perf_counter()
    due = started + np.arange(0, seconds, 1 / (cameras * CAMERA_FPS * DETECTED_SHARE))
    done = np.full(len(due), np.inf)
    turn, taken = threading.Lock(), 0

    def work(_worker: int) -> None:
        nonlocal taken
        while time.perf_counter() < started + 2 * seconds:
            with turn:
                if taken == len(due):
                    return
                time.sleep(max(0, due[taken] - time.perf_counter()))
                waiting = int(np.searchsorted(due, time.perf_counter())) - taken
                rows = slice(taken, taken + min(max(waiting, 1), detector.max_batch))
                taken = rows.stop
            detector.detect([frame] * (rows.stop - rows.start))
            done[rows] = time.perf_counter()

    list(threads.map(work, range(detector.workers)))
    return 1000 * (done - due)


def open_detector(model: str) -> Detector:
    if find_spec("tensorrt"):
        return load_detector(model, "tensorrt")
    from benchmarks.gpu import pytorch_runtime

    print("TensorRT is absent: PyTorch runs the dense network, so these are not TensorRT's figures.")
    return load_detector(model, {"pytorch": pytorch_runtime.open_network})


def cameras_held(detector: Detector, required: int) -> int:
    """Print a line for more and more cameras, until their p99 is over the bound."""
    held = 0
    with ThreadPoolExecutor(detector.workers) as threads:
        for cameras in (math.ceil(share * required) for share in TRIED_SHARES):
            latencies(detector, threads, cameras, SECONDS / 2)  # PyTorch plans anew for each thread and batch size.
            median, worst = np.percentile(latencies(detector, threads, cameras, SECONDS), [50, 99], method="higher")
            print(f"{cameras} cameras: median {median:.1f} ms, p99 {worst:.1f} ms")
            if worst > BOUND_MILLISECONDS:
                break
            held = cameras
    return held


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="psmot-balance")
    parser.add_argument("--cameras", type=int, default=REQUIRED_CAMERAS)
    chosen = parser.parse_args(arguments)
    with open_detector(chosen.model) as detector:
        print(f"{chosen.model} with {detector.runtime_name}: {detector.description}")
        print(f"{CAMERA_FPS * DETECTED_SHARE:g} detections a second a camera, in batches of up to {detector.max_batch}")
        held = cameras_held(detector, chosen.cameras)
    if held < chosen.cameras:
        sys.exit(f"it held {held} cameras at a p99 of {BOUND_MILLISECONDS} ms, where {chosen.cameras} are required")


if __name__ == "__main__":
    main()
