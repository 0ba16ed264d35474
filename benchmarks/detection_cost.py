"""One detection on one core, against YOLO11n's network alone in OpenVINO INT8 at 640×384.

    python -m benchmarks.detection_cost SEQUENCE --peer-python PYTHON [--models MODEL...]

SEQUENCE and PYTHON are as for `against_ultralytics`. The sides take turns on the same frames, already resized.
Our time includes the RoI stage, NMS and the embeddings. The peer's includes neither its NMS nor its change to floats.
"""

import argparse
import os
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from time import process_time

import cv2
import numpy as np

from benchmarks.against_ultralytics import PEER_FOLDER
from motserve_engines import load_detector

FRAMES, ROUNDS = 30, 5
PEER = "YOLO11n"


def open_peer(python, sequence, folder):
    import openvino

    script = Path(__file__).with_name("ultralytics_peer.py")
    if not any(folder.glob("*_openvino_model/*.xml")):
        arguments = [python, "-P", script, sequence / "video.mp4", folder]
        subprocess.run(arguments, stdin=subprocess.DEVNULL, check=True)
    core, (file,) = openvino.Core(), folder.glob("*_openvino_model/*.xml")
    # Which of these suits the layers that stay in float depends on the CPU, so the peer gets the faster.
    return {
        precision: core.compile_model(
            file,
            "CPU",
            {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": precision, "ENABLE_CPU_PINNING": False},
        ).create_infer_request()
        for precision in ("f32", "bf16")
    }


def detect(detector, frame):
    detector.detect([frame])[0].release()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sequence", type=Path)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--models", nargs="+", default=["psmot-balance", "psmot-fast", "psmot-pro"])
    arguments = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    video = cv2.VideoCapture(str(arguments.sequence / "video.mp4"))
    images = [video.read()[1] for _ in range(FRAMES)]
    with ExitStack() as stack:
        calls = {}
        for model in arguments.models:
            detector = stack.enter_context(load_detector(model, "cpu", workers=1))
            calls[model] = [partial(detect, detector, detector.prepare(image)) for image in images]
        planes = [cv2.dnn.blobFromImage(image, 1 / 255, (640, 384), swapRB=True) for image in images]
        for precision, request in open_peer(arguments.peer_python, arguments.sequence, PEER_FOLDER).items():
            infer = partial(request.infer, share_inputs=True, share_outputs=True)
            calls[f"{PEER} {precision}"] = [partial(infer, np.ascontiguousarray(item)) for item in planes]
        times = {name: [] for name in calls}
        for _ in range(ROUNDS):
            for name, side in calls.items():
                for call in side:
                    started = process_time()
                    call()
                    times[name].append(1000 * (process_time() - started))
    peer = min(median(values) for name, values in times.items() if name.startswith(PEER))
    for name, values in times.items():
        print(f"{name}: {median(values):.1f} ms, {median(values) / peer:.2f} times the peer's best")


if __name__ == "__main__":
    main()
