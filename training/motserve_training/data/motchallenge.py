"""Reading MOTChallenge sequences as photos of people."""

import hashlib
import shutil
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from motserve_client import SourceError
from motserve_client.motchallenge import BOX_COLUMNS, TRUTH, SequenceInfo, read_rows
from motserve_client.sources.images import list_images
from motserve_client.sources.videos import open_video
from motserve_training.data.labels import IGNORED, Label, Photo
from motserve_training.errors import TrainingError

PEDESTRIAN, UNCLASSIFIED = 1, -1
# A person on a vehicle, a static person, a distractor, a reflection and a crowd: neither wanted nor wrong.
PERSON_LIKE = (2, 7, 8, 12, 13)


def read_photos(sequence: Path, scratch: Path) -> list[Photo]:
    """Every frame up to the last labelled one. A sequence stored as a video is unpacked under `scratch`."""
    try:
        labels, info = _read_labels(sequence / TRUTH), SequenceInfo(sequence)
        paths = list_images(info.images if info.images.is_dir() else _unpacked(info, scratch))
    except SourceError as error:
        raise TrainingError(str(error)) from None
    frames = {int(path.stem): path for path in paths if path.stem.isdecimal()}
    if missing := labels.keys() - frames.keys():
        raise TrainingError(f"{sequence / TRUTH} labels frame {min(missing)}, which the sequence doesn't have")
    last = max(labels, default=0)
    return [Photo(path, tuple(labels.get(number, ()))) for number, path in sorted(frames.items()) if number <= last]


def _read_labels(file: Path) -> dict[int, list[Label]]:
    labels = defaultdict(list)
    for _, (frame, identity, x, y, width, height, *rest) in read_rows(file, BOX_COLUMNS):
        # Nine columns end in a flag, a class and the visibility. MOT15's ten end in a flag and a world position.
        counted, kind, visibility = rest if len(rest) == 3 else (rest[0] if rest else 1, PEDESTRIAN, 1.0)
        if kind in (PEDESTRIAN, UNCLASSIFIED, *PERSON_LIKE) and width > 0 and height > 0:
            class_id = 0 if counted and kind not in PERSON_LIKE else IGNORED
            box = (x, y, x + width, y + height)
            labels[int(frame)].append(Label(box, class_id, f"{file}/{identity}", 1.0 if visibility < 0 else visibility))
    return dict(labels)


def _unpacked(info: SequenceInfo, scratch: Path) -> Path:
    """The video's frames as files, since training reads them in any order."""
    folder = scratch / hashlib.sha256(bytes(info.video.resolve())).hexdigest()[:16]
    if folder.is_dir():
        return folder
    if not info.video.is_file():
        raise TrainingError(f"{info.path.parent} has neither {info.images.name}/ nor {info.video.name}")
    partial = folder.with_suffix(".part")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    for number, frame in enumerate(open_video(info.video), start=1):
        if isinstance(frame.image, np.ndarray):
            cv2.imwrite(str(partial / f"{number:06}.jpg"), frame.image)
    return partial.rename(folder)
