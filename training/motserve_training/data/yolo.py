"""Reading a data set in YOLO's format: a data.yaml or a classes.txt, and a text file of boxes for each image."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml
from PIL import ExifTags, Image
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from motserve_engines.errors import first_problem, one_line
from motserve_training.data.labels import Label, Photo
from motserve_training.errors import TrainingError
from motserve_training.text_files import read_text

DESCRIPTION_FILE = "data.yaml"
NAMES_FILE = "classes.txt"  # Label Studio writes this in its place, beside the folders `images` and `labels`.
IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
SIDEWAYS_ORIENTATIONS = {5, 6, 7, 8}
# Rounding and sloppy drawing put a corner a little outside its image. Anything larger is in pixels.
LARGEST_COORDINATE = 1.5


class _Description(BaseModel):
    path: str = "."
    # CVAT names a split after its project's subset, or "default" if the task is in none.
    train: str | list[str] = Field(validation_alias=AliasChoices("train", "Train", "default"))
    kpt_shape: list[int] = []
    names: list[str] | dict[int, str]

    @property
    def numbered_names(self) -> dict[int, str]:
        return self.names if isinstance(self.names, dict) else dict(enumerate(self.names))


def find_description(path: Path) -> Path | None:
    """The YAML file or the list of names that `path` is or holds."""
    if path.suffix in (".yaml", ".yml") or path.name == NAMES_FILE:
        files = [path]
    else:
        files = [path / DESCRIPTION_FILE, *([path / NAMES_FILE] if (path / "labels").is_dir() else [])]
    return next(filter(Path.is_file, files), None)


def read_classes(file: Path) -> tuple[str, ...]:
    """The classes that have a box, in the file's order."""
    names = list(dict.fromkeys(_parse(file).numbered_names.values()))
    used = {label.class_id for photo in read_photos(file, names) for label in photo.labels}
    return tuple(names[number] for number in sorted(used))


def read_photos(file: Path, classes: Sequence[str]) -> list[Photo]:
    """Every image of the training split, with its boxes of the given classes. One with no label file is empty."""
    description = _parse(file)
    splits = [description.train] if isinstance(description.train, str) else description.train
    folders = (file.absolute().parent / description.path, file.absolute().parent)
    images = [image for split in splits for image in _list_images(_locate(split, folders, file))]
    if not images:
        raise TrainingError(f"the training split of {file} has no images")
    return [Photo(image, _read_labels(image, description, classes)) for image in images]


def _require_images(folder: Path) -> None:
    """Label Studio often leaves images out of an export, and the labels' names then show which."""
    images = {image.stem for image in _list_images(folder / "images")} if (folder / "images").is_dir() else set()
    labels = (file for file in (folder / "labels").rglob("*.txt") if not file.name.startswith("."))
    if missing := sorted({file.stem for file in labels if file.name != NAMES_FILE} - images):
        raise TrainingError(
            f"{folder / 'images'} lacks {len(missing)} of the labelled images, such as {missing[0]}:"
            ' in Label Studio export "YOLO with Images", or copy them there'
        )


def _parse(file: Path) -> _Description:
    if file.name == NAMES_FILE:
        _require_images(file.parent)
        return _Description(train="images", names=[name.strip() for name in read_text(file).rstrip().splitlines()])
    try:
        # Every value stays text, or a class named "no" would become False.
        return _Description.model_validate(yaml.load(read_text(file), yaml.BaseLoader) or {})
    except yaml.YAMLError as error:
        raise TrainingError(f"{file} is not YAML: {one_line(error)}") from error
    except ValidationError as error:
        raise TrainingError(f"{file} does not describe a YOLO data set: {first_problem(error)}") from error


def _locate(name: str, folders: Sequence[Path], named_in: Path) -> Path:
    """The longest end of the path that exists. Exports start theirs with "../", "data/" or another machine's folder."""
    parts = Path(name.replace("\\", "/")).parts or (".",)
    for start in range(len(parts)):
        for folder in folders:
            if (path := folder.joinpath(*parts[start:])).exists():
                return path
    raise TrainingError(f"{named_in} names {name!r}, which is not in {folders[-1]}")


def _list_images(split: Path) -> list[Path]:
    """A split is a folder of images, or a text file that lists them."""
    if split.is_dir():
        files = (path for path in split.rglob("*") if not path.name.startswith("."))
        return sorted(path for path in files if path.suffix.lower() in IMAGE_SUFFIXES)
    return [_locate(line.strip(), [split.parent], split) for line in read_text(split).splitlines() if line.strip()]


def _read_labels(image: Path, description: _Description, classes: Sequence[str]) -> tuple[Label, ...]:
    """They are in the `labels` folder that mirrors an `images` folder, or else beside the image."""
    before, images, after = image.as_posix().rpartition("/images/")
    places = [Path(f"{before}/labels/{after}"), image] if images else [image]
    file = next(filter(Path.is_file, (place.with_suffix(".txt") for place in places)), None)
    if file is None:
        return ()
    names, has_keypoints = description.numbered_names, bool(description.kpt_shape)
    labels, size = [], np.tile(_shown_size(image), 2)
    for number, line in enumerate(read_text(file).splitlines(), 1):
        try:
            name, box = _parse_row(line.split(), names, has_keypoints) if line.strip() else (None, np.zeros(4))
        except ValueError as error:
            raise TrainingError(f"{file}, line {number}: {error}") from error
        if name is not None and name in classes and (box[2:] > box[:2]).all():
            labels.append(Label(tuple((box * size).tolist()), classes.index(name)))
    return tuple(labels)


def _parse_row(words: list[str], names: dict[int, str], has_keypoints: bool) -> tuple[str, np.ndarray]:
    """A row is a class's number, then a centre and a size, or the corners of a polygon. Keypoints may follow a box."""
    class_number, *coordinates = map(float, words[:5] if has_keypoints else words)
    if len(coordinates) > 4 and len(coordinates) % 2 and words[-1].isdigit():
        coordinates.pop()  # The ID of a track, which CVAT adds.
    if class_number not in names:
        raise ValueError(f"the data set names no class {words[0]}")
    if len(coordinates) < 4 or len(coordinates) % 2:
        raise ValueError(f"a box has 4 values after its class and a polygon has pairs, not {len(coordinates)}")
    points = np.reshape(coordinates, (-1, 2))
    if not (np.abs(points) <= LARGEST_COORDINATE).all():
        raise ValueError("coordinates must be shares of the image's size, from 0 to 1")
    if len(points) == 2:
        points = points[0] + np.outer((-0.5, 0.5), points[1])
    return names[int(class_number)], np.concatenate([points.min(axis=0), points.max(axis=0)])


def _shown_size(image: Path) -> tuple[int, int]:
    try:
        with Image.open(image) as picture:
            sideways = picture.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS_ORIENTATIONS
            return (picture.height, picture.width) if sideways else picture.size
    except OSError as error:
        raise TrainingError(f"{image} can't be read as a picture") from error
