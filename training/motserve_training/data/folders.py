"""Reading a user's data folder, in whichever format it is."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from motserve_client.motchallenge import find_sequences
from motserve_training.data import coco, motchallenge, yolo
from motserve_training.data.labels import Photo
from motserve_training.errors import TrainingError

# Each identity costs a row in the classifier, at every step.
MOST_INVENTED_IDENTITIES = 20_000


def read_classes(path: Path) -> tuple[str, ...]:
    """The classes that the data labels."""
    if description := yolo.find_description(path):
        return yolo.read_classes(description)
    return ("person",) if find_sequences(path) else coco.read_classes(_label_file(path))


def has_whole_body_boxes(path: Path) -> bool:
    """MOTChallenge's boxes include what is hidden; COCO's and YOLO's don't."""
    return bool(find_sequences(path))


def read_photos(path: Path, classes: Sequence[str], scratch: Path) -> list[Photo]:
    """The data's photos. MOTChallenge's objects are of the first class."""
    if description := yolo.find_description(path):
        photos = yolo.read_photos(description, classes)
    elif sequences := find_sequences(path):
        photos = [photo for sequence in sequences for photo in motchallenge.read_photos(sequence, scratch)]
    else:
        photos = coco.read_photos(_label_file(path), classes)
    if missing := [photo.path for photo in photos if not photo.path.is_file()]:
        raise TrainingError(f"{len(missing)} of the labelled images are missing, such as {missing[0]}")
    return photos


def invent_identities(photos: Sequence[Photo]) -> list[Photo]:
    """Makes each box with no identity its own, to be recognised under other crops, lights and occluders."""
    names = (f"invented/{photos[0].path}/{number}" for number in range(MOST_INVENTED_IDENTITIES))
    return [
        Photo(photo.path, tuple(replace(label, identity=label.identity or next(names, None)) for label in photo.labels))
        for photo in photos
    ]


def _label_file(path: Path) -> Path:
    if not path.exists():
        raise TrainingError(f"{path} does not exist")
    if file := coco.find_label_file(path):
        return file
    raise TrainingError(
        f"{path} holds no COCO label file (.json), YOLO data.yaml or classes.txt, or MOTChallenge gt/gt.txt"
    )
