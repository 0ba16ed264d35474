"""Recall on distant people: each scene shrunk until its median person is 40 px tall, in a grey 1080p frame.

    python -m benchmarks.psmot.small_people FOLDER [--frames 100] [--models psmot-balance psmot-pro]

FOLDER holds MOTChallenge sequences. Recall is the share of labelled boxes that a track overlaps by an IoU of 0.5.
"""

import argparse
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from lap import lapjv

from motserve.cli.embedded import embedded_server
from motserve_client import Client, Frame
from motserve_client.sources import open_source
from motserve_engines.placement import PADDING
from motserve_kernels.boxes import iou_matrix

FRAME_SIZE = np.array([1920, 1080])
PERSON_HEIGHT = 40
CORNER = (200, 200)


def shrunk(frame: Frame, scale: float) -> Frame:
    small = cv2.resize(frame.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    right, bottom = (FRAME_SIZE - CORNER - small.shape[1::-1]).tolist()
    borders = CORNER[1], bottom, CORNER[0], right
    return Frame(cv2.copyMakeBorder(small, *borders, cv2.BORDER_CONSTANT, value=(PADDING,) * 3), frame.time)


def count_found(client: Client, sequence: Path, frames: int) -> np.ndarray:
    """How many labelled boxes were tracked, and how many there are."""
    truth = np.loadtxt(sequence / "gt/gt.txt", delimiter=",")
    truth = truth[(truth[:, 6] == 1) & (truth[:, 7] == 1) & (truth[:, 0] <= frames)]
    scale = PERSON_HEIGHT / np.median(truth[:, 5])
    boxes, found = np.hstack([truth[:, 2:4], truth[:, 2:4] + truth[:, 4:6]]) * scale + np.tile(CORNER, 2), 0
    with client.stream(sequence.name) as stream:
        for result in stream.track_all(shrunk(frame, scale) for frame in islice(open_source(sequence), frames)):
            missed = iou_matrix(boxes[truth[:, 0] == result.sequence], result.boxes) < 0.5
            if missed.size:
                found += (lapjv(missed.astype(float), extend_cost=True, cost_limit=0.5)[1] >= 0).sum()
    return np.array([found, len(truth)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=100)
    parser.add_argument("--models", nargs="+", default=["psmot-balance", "psmot-pro"])
    arguments = parser.parse_args()
    for model in arguments.models:
        with embedded_server(model=model) as server:
            tracked, labelled = sum(count_found(server, path, arguments.frames) for path in arguments.folder.iterdir())
        print(f"{model}: recall {tracked / labelled:.1%} of {labelled} boxes")
