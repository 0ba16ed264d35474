"""Frames a second from 1080p JPEGs to tracks: motserve through gRPC, against Ultralytics' in-process `track`.

    python -m benchmarks.against_ultralytics SEQUENCE [--model psmot-fast] [--peer-size HEIGHT WIDTH]

SEQUENCE is a 1080p MOTChallenge sequence with video.mp4 and YOLO11n's det/det.txt, such as MOT16-09. Run it on an idle
machine, in an environment of its own: `pip install ultralytics==8.4.190 nncf`, beside motserve.

The peer is YOLO11n as OpenVINO INT8, with ByteTrack. It is built from its configuration, so nothing is downloaded.
Untrained, it takes the same time but finds nothing, so its tracker is handed the trained model's detections.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from contextlib import chdir
from itertools import islice
from pathlib import Path
from statistics import median
from time import perf_counter

import cv2
import numpy as np

from motserve.app.embedded import embedded_server
from motserve_client import Client, Frame
from motserve_client.sources import open_source

ROUNDS, FRAMES, FPS = 3, 250, 30
CALIBRATION_FRAMES = 8


def write_jpegs(sequence: Path, folder: Path) -> list[Path]:
    """The sequence's first frames, at OpenCV's default quality of 95."""
    folder.mkdir()
    for number, frame in enumerate(islice(open_source(sequence), FRAMES), 1):
        cv2.imwrite(str(folder / f"{number:06}.jpg"), frame.image)
    return sorted(folder.iterdir())


def ultralytics_run(jpegs: list[Path], detections: Path, size: list[int]) -> Callable[[], int]:
    """Exports the peer, and returns a function that tracks the files with it and counts the boxes."""
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", OPENVINO_TELEMETRY_OPTOUT="1")
    import torch
    from ultralytics import YOLO

    root = jpegs[0].parent.parent
    (root / "calibration.txt").write_text("\n".join(map(str, jpegs[:CALIBRATION_FRAMES])))
    (root / "data.yaml").write_text(f"path: {root}\ntrain: calibration.txt\nval: calibration.txt\nnc: 80\n")
    with chdir(root):
        exported = root / YOLO("yolo11n.yaml").export(format="openvino", int8=True, data="data.yaml", imgsz=size)
    model, rows = YOLO(exported, task="detect"), np.loadtxt(detections, delimiter=",", dtype=np.float32)
    table = np.column_stack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6], rows[:, 6], 0 * rows[:, 6]])
    by_name = {path.name: torch.from_numpy(table[rows[:, 0] == int(path.stem)]) for path in jpegs}

    def hand_over(predictor) -> None:
        for result in predictor.results:
            result.update(boxes=by_name[Path(result.path).name].clone())

    model.add_callback("on_predict_postprocess_end", hand_over)
    options = {"stream": True, "tracker": "bytetrack.yaml", "imgsz": size, "device": "cpu", "verbose": False}
    return lambda: sum(len(result.boxes) * result.boxes.is_track for result in model.track(jpegs[0].parent, **options))


def motserve_run(client: Client, jpegs: list[Path], pipelined: bool) -> Callable[[], int]:
    """The same with one stream, at its default options."""

    def run() -> int:
        frames = (Frame(path.read_bytes(), number / FPS) for number, path in enumerate(jpegs))
        with client.stream("benchmark") as stream:
            if pipelined:
                return sum(len(result.tracks) for result in stream.track_all(frames))
            return sum(len(stream.track(frame.image, time=frame.time).tracks) for frame in frames)

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sequence", type=Path)
    parser.add_argument("--model", default="psmot-fast")
    parser.add_argument("--peer-size", type=int, nargs=2, default=[384, 640])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, embedded_server(model=arguments.model, runtime="cpu") as client:
        jpegs = write_jpegs(arguments.sequence, Path(scratch, "images"))
        runs = {
            "Ultralytics": ultralytics_run(jpegs, arguments.sequence / "det/det.txt", arguments.peer_size),
            "motserve, track_all": motserve_run(client, jpegs, pipelined=True),
            "motserve, a frame at a time": motserve_run(client, jpegs, pipelined=False),
        }
        boxes, rates = {name: run() for name, run in runs.items()}, {name: [] for name in runs}
        for _ in range(ROUNDS):
            for name, run in runs.items():
                started = perf_counter()
                run()
                rates[name].append(len(jpegs) / (perf_counter() - started))
    for name, measured in rates.items():
        ratio = median(measured) / median(rates["Ultralytics"])
        print(f"{name}: {median(measured):.1f} frames a second, {ratio:.2f} times; {boxes[name]} tracked boxes")


if __name__ == "__main__":
    main()
