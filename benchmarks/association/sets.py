"""Labelled sequences with their detections, the ways we make them harder, and how a tracker is scored on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from motserve import Tracker, TrackerSettings
from motserve.evaluation import Scores, score
from motserve_client.detection_files import read_detections
from motserve_client.motchallenge import DETECTIONS, TRUTH, SequenceInfo

DEFAULT_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
FOLDS = 3
FOLD_FILE = Path(__file__).with_name("folds.json")

#: (boxes, scores, time) -> rows of left, top, right, bottom, ID.
Step = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


@dataclass(frozen=True)
class Clip:
    """One sequence. `frames` holds (boxes, scores, time); `truth` holds MOTChallenge rows, with frames from 1."""

    folder: Path
    size: tuple[int, int]
    fps: float
    frames: list[tuple[np.ndarray, np.ndarray, float]]
    truth: np.ndarray


@cache
def read_clip(folder: Path) -> Clip:
    """Read a MOTChallenge sequence folder."""
    info, found = SequenceInfo(folder), read_detections(folder / DETECTIONS)
    fps, size = info.number("frameRate"), (int(info.number("imWidth")), int(info.number("imHeight")))
    frames = []
    for index in range(int(info.number("seqLength"))):
        boxes, scores = (found[index + 1].boxes, found[index + 1].scores) if index + 1 in found else ([], [])
        frames.append((np.array(boxes).reshape(-1, 4), np.array(scores), index / fps))
    truth = np.loadtxt(folder / TRUTH, delimiter=",")
    return Clip(folder, size, fps, frames, truth)


def read_set(folder: Path) -> list[Clip]:
    """Read every sequence in a folder."""
    return [read_clip(path.parent) for path in sorted(folder.glob("*/seqinfo.ini"))]


def _keep_frames(clip: Clip, kept: Sequence[int]) -> Clip:
    numbers = np.zeros(len(clip.frames) + 1)
    numbers[np.add(kept, 1)] = np.arange(1, len(kept) + 1)
    truth = clip.truth.copy()
    truth[:, 0] = numbers[truth[:, 0].astype(int)]
    fps = clip.fps * len(kept) / len(clip.frames)
    return replace(clip, fps=fps, frames=[clip.frames[index] for index in kept], truth=truth[truth[:, 0] > 0])


def thinned(clip: Clip) -> Clip:
    """Keep frames 1, 7, 13 and so on, with their times."""
    return _keep_frames(clip, range(0, len(clip.frames), 6))


def with_bursty_loss(clip: Clip) -> Clip:
    """Lose 0.1 to 0.7 s of frames after each run, whose mean length is a second."""
    random, kept, index = np.random.default_rng(len(clip.frames)), [], 0
    while index < len(clip.frames):
        run = 1 + int(random.exponential() * clip.fps)
        kept += range(index, min(index + run, len(clip.frames)))
        index += run + int(random.uniform(0.1, 0.7) * clip.fps)
    return _keep_frames(clip, kept)


def rescored(change: Callable[[np.ndarray], np.ndarray]) -> Callable[[Clip], Clip]:
    """Pass every score through a function."""
    return lambda clip: replace(clip, frames=[(boxes, change(scores), time) for boxes, scores, time in clip.frames])


def retimed(change: Callable[[int, float], float]) -> Callable[[Clip], Clip]:
    """Give each frame the time that a function makes of its index and the clip's rate."""
    return lambda clip: replace(
        clip, frames=[(*frame[:2], change(index, clip.fps)) for index, frame in enumerate(clip.frames)]
    )


def in_bursts_of_five(index: int, fps: float) -> float:
    """The time at which a frame arrives if it waits for the last of five, and they then come 1 ms apart."""
    return (index // 5 * 5 + 4) / fps + index % 5 / 1000


#: The comparison's rows: a folder of the data, and what is done to its clips.
ROWS: dict[str, tuple[str, Callable[[Clip], Clip]]] = {
    "mot17": ("detections/mot17", replace),
    "mot17 thinned": ("detections/mot17", thinned),
    "mot20": ("detections/mot20", replace),
    "dancetrack": ("detections/dancetrack", replace),
    "kitti-cars": ("detections/kitti-cars", replace),
    "yolo11n": ("video", replace),
    "mot17 bursty": ("detections/mot17", with_bursty_loss),
    "mot17 scores×0.6": ("detections/mot17", rescored(lambda scores: 0.6 * scores)),
    "mot17 scores^0.4": ("detections/mot17", rescored(lambda scores: scores**0.4)),
    "kitti-cars in bursts": ("detections/kitti-cars", retimed(in_bursts_of_five)),
    "mot17 whole seconds": ("detections/mot17", retimed(lambda index, fps: index // fps)),
}


def read_row(name: str, data: Path = DEFAULT_DATA) -> list[Clip]:
    """Return the clips of one of `ROWS`."""
    folder, change = ROWS[name]
    if not (data / folder).is_dir():
        raise SystemExit(f"{data / folder} is missing: see docs/measurements/association.md for the layout")
    return [change(clip) for clip in read_set(data / folder)]


def fold_of(clip: Clip) -> int:
    """Return the fold that a sequence is held out of. The sequences of a set take turns, in order of name."""
    return sorted(clip.folder.parent.glob("*/seqinfo.ini")).index(clip.folder / "seqinfo.ini") % FOLDS


def ours(
    association: str, settings: TrackerSettings | None = None, folds: Sequence[Mapping[str, float]] = ()
) -> Callable[[Clip], Step]:
    """Our tracker, told nothing about the clip: not its rate, nor its frame size.

    With each fold's constants, a clip is tracked by those that were fitted without it.
    """

    def start(clip: Clip) -> Step:
        tracker = Tracker(association, settings=settings, constants=folds[fold_of(clip)] if folds else None)

        def step(boxes: np.ndarray, scores: np.ndarray, time: float) -> np.ndarray:
            tracks = tracker.update(boxes, scores, time)
            return np.column_stack([tracks.boxes, tracks.ids])

        return step

    return start


def evaluate(clips: Sequence[Clip], start: Callable[[Clip], Step]) -> tuple[dict[str, Scores], Scores]:
    """Run a fresh tracker over each clip, and return TrackEval's scores by clip and combined."""
    with TemporaryDirectory() as scratch:
        files = {}
        for clip in clips:
            step, name = start(clip), clip.folder.name
            lines = [
                f"{number},{track_id:.0f},{left:.2f},{top:.2f},{right - left:.2f},{bottom - top:.2f},1\n"
                for number, frame in enumerate(clip.frames, start=1)
                for left, top, right, bottom, track_id in step(*frame).tolist()
            ]
            files[name] = Path(scratch, f"{name}.truth"), Path(scratch, f"{name}.txt")
            np.savetxt(files[name][0], clip.truth, fmt="%.9g", delimiter=",")
            files[name][1].write_text("".join(lines))
        return score(files)
