"""The peer of `against_ultralytics`, which starts it in the peer's own environment. It imports nothing of motserve.

Its arguments are a video, YOLO11n's detections of it and a folder for the exported model. For each line of JSON on
standard input it tracks the video once, and prints the seconds taken and the rows written.

The model is built from its configuration, so nothing is downloaded. Untrained, it takes the same time but finds
nothing, so its tracker is handed the trained model's detections.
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


def main(video: Path, detections: Path, folder: Path) -> None:
    reports = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # The exporter prints.
    model, rows = YOLO(export(video, folder), task="detect"), np.loadtxt(detections, delimiter=",", dtype=np.float32)
    table = np.column_stack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6], rows[:, 6], 0 * rows[:, 6]])
    by_frame = {number: torch.from_numpy(table[rows[:, 0] == number]) for number in range(int(rows[:, 0].max()) + 1)}

    def hand_over(predictor) -> None:
        number = predictor.dataset.frame * predictor.args.vid_stride
        predictor.results[0].update(boxes=by_frame.get(number, torch.empty(0, 6)).clone())

    model.add_callback("on_predict_postprocess_end", hand_over)
    options = {"stream": True, "tracker": "bytetrack.yaml", "imgsz": SIZE, "device": "cpu", "verbose": False}
    for line in sys.stdin:
        frames, stride = json.loads(line)
        started, count = perf_counter(), 0
        with (folder / "tracks.txt").open("w") as output:
            results = model.track(video, vid_stride=stride, **options)
            for number, result in enumerate(islice(results, frames // stride), 1):
                for left, top, right, bottom, track_id, score, _ in result.boxes.data.tolist() * result.boxes.is_track:
                    box = f"{left:.2f},{top:.2f},{right - left:.2f},{bottom - top:.2f}"
                    output.write(f"{number * stride},{track_id:.0f},{box},{score:.3f},-1,-1,-1\n")
                    count += 1
            results.close()
        print(json.dumps([perf_counter() - started, count]), file=reports)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
