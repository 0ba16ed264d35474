"""The peer of `against_ultralytics`, which starts it in the peer's own environment. It imports nothing of motserve.

Its arguments are a video to calibrate on and a folder for the exported model. Each line of JSON on standard input
names a video, its detections, a number of frames and a stride. It tracks those frames, and prints the seconds taken.

The model is built from its configuration, so nothing is downloaded. Untrained, it takes the same time but finds
nothing, so its tracker is handed those detections.
"""

import json
import os
import sys
from contextlib import chdir
from itertools import islice
from pathlib import Path
from time import perf_counter

os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", OPENVINO_TELEMETRY_OPTOUT="1")

import cv2
import numpy as np
import torch
from ultralytics import YOLO

SIZE = [384, 640]
CALIBRATION_FRAMES = 8


def export(video: Path, folder: Path) -> Path:
    """YOLO11n as OpenVINO INT8, the peer's fastest export for a 16:9 camera. It is made once."""
    exported = folder / "yolo11n_int8_openvino_model"
    if not (exported / "metadata.yaml").exists():
        (folder / "images").mkdir(parents=True, exist_ok=True)
        capture = cv2.VideoCapture(str(video))
        for number in range(CALIBRATION_FRAMES):
            cv2.imwrite(str(folder / f"images/{number}.jpg"), capture.read()[1])
        (folder / "data.yaml").write_text(f"path: {folder}\ntrain: images\nval: images\nnc: 80\n")
        with chdir(folder):
            YOLO("yolo11n.yaml").export(format="openvino", int8=True, data="data.yaml", imgsz=SIZE)
    return exported


def read_detections(path: str) -> dict[int, torch.Tensor]:
    """By frame, from MOTChallenge rows."""
    rows = np.loadtxt(path, delimiter=",", dtype=np.float32, usecols=range(7), ndmin=2)
    table = np.column_stack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6], rows[:, 6], 0 * rows[:, 6]])
    return {int(number): torch.from_numpy(table[rows[:, 0] == number]) for number in np.unique(rows[:, 0])}


def main(example: Path, folder: Path) -> None:
    reports = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # The exporter prints.
    model, by_frame = YOLO(export(example, folder), task="detect"), {}

    def hand_over(predictor) -> None:
        number = predictor.dataset.frame * predictor.args.vid_stride
        predictor.results[0].update(boxes=by_frame.get(number, torch.empty(0, 6)).clone())

    model.add_callback("on_predict_postprocess_end", hand_over)
    options = {"stream": True, "tracker": "bytetrack.yaml", "imgsz": SIZE, "device": "cpu", "verbose": False}
    for line in sys.stdin:
        video, detections, frames, stride = json.loads(line)
        by_frame = read_detections(detections)
        started = perf_counter()
        with (folder / "tracks.txt").open("w") as output:
            results = model.track(video, vid_stride=stride, **options)
            for number, result in enumerate(islice(results, frames // stride), 1):
                for left, top, right, bottom, track_id, score, _ in result.boxes.data.tolist() * result.boxes.is_track:
                    box = f"{left:.2f},{top:.2f},{right - left:.2f},{bottom - top:.2f}"
                    output.write(f"{number * stride},{track_id:.0f},{box},{score:.3f},-1,-1,-1\n")
            results.close()
        print(perf_counter() - started, file=reports)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
