"""Reading a data set in COCO's format."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, FiniteFloat, ValidationError

from motserve_engines.errors import first_problem
from motserve_training.data.labels import IGNORED, Label, Photo
from motserve_training.errors import TrainingError
from motserve_training.text_files import read_text

# Where COCO itself and the labelling tools put the labels, most specific first.
LABEL_FILES = ("labels.json", "annotations/instances_train*.json", "annotations/*.json", "*.json", "train/*.json")


class _Image(BaseModel):
    id: int | str
    file_name: str


class _Category(BaseModel):
    id: int | str
    name: str


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool = False
    identity: int | str | None = None
    visibility: FiniteFloat = 1.0


class _Labels(BaseModel):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def find_label_file(path: Path) -> Path | None:
    """The label file that `path` is or holds."""
    if path.is_file():
        return path
    for pattern in LABEL_FILES:
        found = sorted(path.glob(pattern))
        if len(found) > 1:
            raise TrainingError(f"{path} holds {', '.join(file.name for file in found)}: give the path of one of them")
        if found:
            return found[0]
    return None


def read_classes(file: Path) -> tuple[str, ...]:
    """The categories that have a box, in the file's order."""
    coco = _parse(file)
    used = {entry.category_id for entry in coco.annotations}
    return tuple(dict.fromkeys(category.name for category in coco.categories if category.id in used))


def read_photos(file: Path, classes: Sequence[str]) -> list[Photo]:
    """Every image, with its boxes of the given classes. A crowd's box is a region to ignore."""
    coco = _parse(file)
    class_ids = {category.id: classes.index(category.name) for category in coco.categories if category.name in classes}
    labels = defaultdict(list)
    for entry in coco.annotations:
        x, y, width, height = entry.bbox
        if entry.category_id in class_ids and width > 0 and height > 0:
            class_id = IGNORED if entry.iscrowd else class_ids[entry.category_id]
            identity = None if entry.identity is None else f"{file}/{entry.identity}"
            labels[entry.image_id].append(Label((x, y, x + width, y + height), class_id, identity, entry.visibility))
    if unknown := labels.keys() - {image.id for image in coco.images}:
        raise TrainingError(f"{file} has boxes for the image {unknown.pop()!r}, which its images don't list")
    names = [image.file_name.replace("\\", "/") for image in coco.images]
    folder = _image_folder(file, names[0]) if names else file.parent
    return [Photo(folder / name, tuple(labels[image.id])) for name, image in zip(names, coco.images, strict=True)]


def _parse(file: Path) -> _Labels:
    try:
        return _Labels.model_validate_json(read_text(file))
    except ValidationError as error:
        raise TrainingError(f"{file} is not a COCO label file: {first_problem(error)}") from error


def _image_folder(file: Path, first_name: str) -> Path:
    split = file.stem.rpartition("_")[2]  # instances_train2017.json labels the folder train2017.
    root = file.parent.parent if file.parent.name == "annotations" else file.parent
    for folder in (root / "images", root / split, root / "images" / split, root / "data", root):
        if (folder / first_name).is_file():
            return folder
    raise TrainingError(f"{file} names the image {first_name!r}, which is in neither {root} nor {root / 'images'}")
