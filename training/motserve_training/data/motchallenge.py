"""Reading MOTChallenge sequences as photos of people."""

import hashlib
import shutil
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from motserve_training.data.labels import IGNORED, Label, Photo
from motserve_training.errors import TrainingError

GROUND_TRUTH = "gt/gt.txt"
PEDESTRIAN, UNCLASSIFIED = 1, -1
# A person on a vehicle, a static person, a distractor, a reflection and a crowd: neither wanted nor wrong.
PERSON_LIKE = (2, 7, 8, 12, 13)
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png")


def find_sequences(path: Path) -> list[Path]:
    """The sequence that `path` is, or those that it or its `train` folder holds."""
    for prefix in ("", "*/", "train/*/"):
        if found := sorted(path.glob(prefix + GROUND_TRUTH)):
            return [file.parent.parent for file in found]
    return []


def read_photos(sequence: Path, scratch: Path) -> list[Photo]:
    """Every frame up to the last labelled one. A sequence stored as a video is unpacked under `scratch`."""
    labels = _read_labels(sequence / GROUND_TRUTH)
    folder = sequence / "img1" if (sequence / "img1").is_dir() else _unpacked(sequence / "video.mp4", scratch)
    frames = {
        int(path.stem): path
        for path in folder.iterdir()
        if path.stem.isdecimal() and path.suffix.lower() in PICTURE_SUFFIXES
    }
    if missing := labels.keys() - frames.keys():
        raise TrainingError(f"{sequence / GROUND_TRUTH} labels frame {min(missing)}, which the sequence doesn't have")
    last = max(labels, default=0)
    return [Photo(path, tuple(labels.get(number, ()))) for number, path in sorted(frames.items()) if number <= last]


def _read_labels(file: Path) -> dict[int, list[Label]]:
    try:
        rows = np.loadtxt(filter(str.strip, file.read_text("utf-8-sig").splitlines()), delimiter=",", ndmin=2)
    except ValueError as error:
        raise TrainingError(f"{file} is not comma-separated MOTChallenge rows: {error}") from error
    if rows.shape[1] < 6 or not np.isfinite(rows).all():
        raise TrainingError(f"{file} must have six finite numbers a row: frame, id, left, top, width, height")
    labels = defaultdict(list)
    for frame, identity, x, y, width, height, *rest in rows.tolist():
        # Nine columns end in a flag, a class and the visibility. MOT15's ten end in a flag and a world position.
        counted, kind, visibility = rest if len(rest) == 3 else (rest[0] if rest else 1, PEDESTRIAN, 1.0)
        if kind in (PEDESTRIAN, UNCLASSIFIED, *PERSON_LIKE) and width > 0 and height > 0:
            class_id = 0 if counted and kind not in PERSON_LIKE else IGNORED
            box = (x, y, x + width, y + height)
            labels[int(frame)].append(Label(box, class_id, f"{file}/{identity}", 1.0 if visibility < 0 else visibility))
    return dict(labels)


def _unpacked(video: Path, scratch: Path) -> Path:
    """The video's frames as files, since training reads them in any order."""
    folder = scratch / hashlib.sha256(bytes(video.resolve())).hexdigest()[:16]
    if folder.is_dir():
        return folder
    if not video.is_file():
        raise TrainingError(f"{video.parent} has neither img1/ nor video.mp4")
    partial = folder.with_suffix(".part")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    capture, number = cv2.VideoCapture(str(video)), 0
    while (frame := capture.read()[1]) is not None:
        number += 1
        cv2.imwrite(str(partial / f"{number:06}.jpg"), frame)
    if not number:
        raise TrainingError(f"{video} can't be read as a video")
    return partial.rename(folder)
