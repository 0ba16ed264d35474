"""What camera-motion compensation gains and costs: `python -m benchmarks.association.camera`.

The labelled videos were filmed from tripods, so each is also run under a seeded pan and shake, with its detections and
ground truth moved to match.
"""

from dataclasses import replace
from pathlib import Path
from time import thread_time

import cv2
import numpy as np
import typer

from benchmarks.association.sets import DEFAULT_DATA, Clip, Step, evaluate, ours, read_row
from motserve import Tracker
from motserve.camera_motion import CameraMotion
from motserve_client.sources import open_source

#: In frame widths: the pan's amplitude, and each frame's random shake.
PAN = (0.08, 0.02)
SHAKE = 0.006
PAN_SECONDS = 3.0


def camera_path(clip: Clip) -> np.ndarray:
    """Return each frame's shift in pixels."""
    times = np.array([[time] for _, _, time in clip.frames])
    shake = np.random.default_rng(0).normal(0, SHAKE, (len(times), 2))
    return clip.size[0] * (np.sin(2 * np.pi * times / PAN_SECONDS) * PAN + shake)


def moved(clip: Clip, shifts: np.ndarray) -> Clip:
    """Return the clip with its boxes shifted."""
    truth = clip.truth.copy()
    truth[:, 2:4] += shifts[truth[:, 0].astype(int) - 1]
    frames = [(boxes + np.tile(shift, 2), *rest) for (boxes, *rest), shift in zip(clip.frames, shifts, strict=True)]
    return replace(clip, frames=frames, truth=truth)


def measure(clip: Clip, shifts: np.ndarray, seconds: list[float]) -> list[np.ndarray | None]:
    """Return the estimate for each shifted frame, and note the time that each took."""
    estimator, motions = CameraMotion(), []
    for frame, shift in zip(open_source(clip.folder), shifts, strict=True):
        image = frame.image
        if shift.any():
            image = cv2.warpAffine(image, np.column_stack([np.eye(2), shift]), clip.size, borderMode=cv2.BORDER_REFLECT)
        started = thread_time()
        motions.append(estimator.estimate(image, clip.size))
        seconds.append(thread_time() - started)
    return motions


def report(label: str, clips: list[Clip], shifts: list[np.ndarray]) -> None:
    """Print one row of the table."""
    seconds: list[float] = []
    motions = {clip.folder: measure(clip, path, seconds) for clip, path in zip(clips, shifts, strict=True)}

    def compensated(clip: Clip) -> Step:
        tracker, estimates = Tracker(), iter(motions[clip.folder])

        def step(boxes: np.ndarray, scores: np.ndarray, time: float) -> np.ndarray:
            tracks = tracker.update(boxes, scores, time, camera_motion=next(estimates))
            return np.column_stack([tracks.boxes, tracks.ids])

        return step

    clips = [moved(clip, path) for clip, path in zip(clips, shifts, strict=True)]
    scores = (evaluate(clips, start)[1] for start in (ours("adaptive"), compensated))
    moving = np.mean([motion is not None for estimates in motions.values() for motion in estimates])
    cells = (f"{each.hota:.1f} ({each.id_switches}) |" for each in scores)
    print(f"| {label} |", *cells, f"{moving:.0%} | {1000 * np.mean(seconds):.2f} |", flush=True)


def main(data: Path = DEFAULT_DATA) -> None:
    cv2.setNumThreads(1)
    clips = read_row("yolo11n", data)
    print("| Camera | HOTA (ID switches) without | With | Frames found moving | ms a frame |\n|---|---|---|---|---|")
    report("still", clips, [np.zeros((len(clip.frames), 2)) for clip in clips])
    report("pan and shake", clips, [camera_path(clip) for clip in clips])


if __name__ == "__main__":
    typer.run(main)
