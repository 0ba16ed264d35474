"""Reading folders in YOLO's format, as labelling tools export them."""

from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from motserve_training.data.folders import read_classes, read_photos
from motserve_training.errors import TrainingError

NAMES = "names: [unused, cat, dog]\n"
ROWS = "2 0.5 0.25 0.2 0.1\n1 0.1 0.2 0.3 0.2 0.2 0.6\n"
BOXES = [(80, 20, 120, 30), (20, 20, 60, 60)]


def write(folder, description="train: images\n" + NAMES, images="images", rows=ROWS, **options):
    labels = images.replace("images", "labels")
    for name in (images, labels):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name in ("a.b.jpg", "empty.PNG"):
        Image.new("RGB", (200, 100)).save(folder / images / name)
    (folder / labels / "a.b.txt").write_text(rows, **options)
    (folder / "data.yaml").write_text(description, **options)


def boxes(folder):
    labelled, empty = read_photos(folder, ["dog", "cat"], folder)
    assert ([label.class_id for label in labelled.labels], empty.labels) == ([0, 1], ())
    return np.array([label.box for label in labelled.labels])


@pytest.mark.parametrize(
    ("description", "images"),
    [
        ("train: ../train/images\nval: ../valid/images\nnc: 3\n" + NAMES, "train/images"),
        ("train: /content/sets/pets/train/images\n" + NAMES, "train/images"),
        ("train: C:\\sets\\pets\\train\\images\n" + NAMES, "train/images"),
        ("path: pets\ntrain: [images/train]\nnames: {0: unused, 1: cat, 2: dog}\n", "pets/images/train"),
        ("path: .\ntrain: train.txt\n" + NAMES, "images/train"),
        ("Train: train.txt\nValidation: Validation.txt\npath:\n" + NAMES, "images/train"),
        ("default: train.txt\n" + NAMES, "images/train"),
    ],
    ids=["Roboflow", "moved from Colab", "moved from Windows", "Ultralytics", "CVAT", "CVAT project", "CVAT no subset"],
)
def test_the_usual_exports_give_the_same_boxes(tmp_path, description, images):
    write(tmp_path, description, images)
    (tmp_path / "train.txt").write_text("data/images/train/a.b.jpg\n./images/train/empty.PNG\n\n")
    assert read_classes(tmp_path) == ("cat", "dog")
    np.testing.assert_allclose(boxes(tmp_path), BOXES)


@pytest.mark.parametrize(
    ("more", "rows"),
    [
        ("", ROWS.replace("\n", " 17\n")),
        ("kpt_shape: [2, 2]\n", "2 0.5 0.25 0.2 0.1 0.5 0.25 0 0\n1 0.2 0.4 0.2 0.4 0.2 0.3 0.2 0.5\n"),
        ("kpt_shape: [1, 3]\n", "2 0.5 0.25 0.2 0.1 0.5 0.25 2\n1 0.2 0.4 0.2 0.4 0 0 0\n"),
    ],
    ids=["track IDs", "keypoints", "keypoints with visibility"],
)
def test_what_follows_a_box_is_passed_over(tmp_path, more, rows):
    write(tmp_path, "train: images\n" + NAMES + more, rows=rows)
    np.testing.assert_allclose(boxes(tmp_path), BOXES)


def test_labels_are_found_from_inside_the_folder_and_beside_their_images(tmp_path, monkeypatch):
    write(tmp_path)
    monkeypatch.chdir(tmp_path)
    np.testing.assert_allclose(boxes(Path()), BOXES)
    Path("labels/a.b.txt").rename("images/a.b.txt")
    np.testing.assert_allclose(boxes(tmp_path), BOXES)


def test_label_studios_folder_is_read_and_says_which_images_it_lacks(tmp_path):
    write(tmp_path)
    (tmp_path / "data.yaml").unlink()
    (tmp_path / "classes.txt").write_text("not used\ncat\ndog\n")
    (tmp_path / "notes.json").write_text('{"categories": [{"id": 0, "name": "not used"}], "info": {}}')
    assert read_classes(tmp_path) == ("cat", "dog")
    np.testing.assert_allclose(boxes(tmp_path), BOXES)
    (tmp_path / "images/a.b.jpg").unlink()
    with pytest.raises(TrainingError, match=r'lacks 1 of the labelled images, such as a\.b: .* "YOLO with Images"'):
        read_classes(tmp_path)


def test_a_name_that_yaml_could_take_for_a_value_stays_as_written(tmp_path):
    write(tmp_path, "train: images\nnames: [null, no, 010]\n")
    assert read_classes(tmp_path) == ("no", "010")


def test_files_saved_on_windows_read_the_same(tmp_path):
    write(tmp_path, rows=ROWS.replace(" ", "\t") + "\n", encoding="utf-8-sig", newline="\r\n")
    np.testing.assert_allclose(boxes(tmp_path), BOXES)


def test_boxes_fit_a_photo_as_a_viewer_turns_it(tmp_path):
    write(tmp_path)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (100, 200)).save(tmp_path / "images/a.b.jpg", exif=exif)
    np.testing.assert_allclose(boxes(tmp_path), BOXES)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"rows": ROWS + "7 0.5 0.5 0.1 0.1"}, r"a\.b\.txt, line 3: the data set names no class 7"),
        ({"rows": "1 0.5 0.5 0.1"}, "line 1: a box has 4 values"),
        ({"rows": "1 100 50 20 20"}, "shares of the image's size"),
        ({"rows": "1 nan 0.5 0.1 0.1"}, "shares of the image's size"),
        ({"rows": "cat 0.5 0.5 0.1 0.1"}, "line 1: could not convert"),
        ({"rows": "1 0.5 0.5 0.1 0.1 0.93"}, "line 1: a box has 4 values"),
        ({"description": "train: labels\n" + NAMES}, "has no images"),
        ({"description": "names: [café]", "encoding": "latin-1"}, "is not UTF-8"),
        ({"description": ""}, "train: Field required"),
        ({"description": "train: images\n"}, "names: Field required"),
        ({"description": "train: [images\n"}, "is not YAML"),
        ({"description": "train: elsewhere\n" + NAMES}, "names 'elsewhere', which is not in"),
        ({"description": "train: ../other/train/images\n" + NAMES, "images": "valid/images"}, "which is not in"),
    ],
)
def test_damage_names_the_cause(tmp_path, damage, message):
    write(tmp_path, **damage)
    with pytest.raises(TrainingError, match=message):
        read_photos(tmp_path, ["dog"], tmp_path)
