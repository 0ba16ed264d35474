"""Reading users' labelled folders."""

import codecs
import json

import cv2
import pytest

from motserve_training.data.folders import invent_identities, read_classes, read_photos
from motserve_training.data.labels import IGNORED
from motserve_training.errors import TrainingError
from tests.support.datasets import write_coco, write_sequence


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("images", "labels.json"),
        ("train2017", "annotations/instances_train2017.json"),
        ("train", "train/_annotations.coco.json"),
        ("data", "labels.json"),
    ],
)
def test_coco_is_found_in_the_usual_layouts(tmp_path, images, labels):
    coco = write_coco(tmp_path, images, labels)
    assert read_classes(tmp_path) == ("walker", "runner")
    photos = read_photos(tmp_path, ["runner"], tmp_path)
    x, y, width, height = next(entry["bbox"] for entry in coco["annotations"] if entry["category_id"] == 3)
    assert [len(photo.labels) for photo in photos] == [3, 3, 3, 3]
    assert photos[0].labels[0].box == (x, y, x + width, y + height)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda coco: coco["annotations"][2].pop("bbox"), r"annotations\.2\.bbox: Field required"),
        (lambda coco: coco["annotations"][0].update(image_id=999), "boxes for the image 999"),
        (lambda coco: coco["images"][1].update(file_name="gone.jpg"), r"1 of the labelled images .*gone\.jpg"),
        (lambda coco: coco["images"][0].update(file_name="gone.jpg"), r"names the image 'gone\.jpg'"),
    ],
)
def test_damaged_coco_names_the_cause(tmp_path, damage, message):
    coco = write_coco(tmp_path)
    damage(coco)
    (tmp_path / "labels.json").write_text(json.dumps(coco))
    with pytest.raises(TrainingError, match=message):
        read_photos(tmp_path, ["walker"], tmp_path)


def test_an_unknown_or_ambiguous_folder_is_refused(tmp_path):
    with pytest.raises(TrainingError, match="holds no COCO label file"):
        read_classes(tmp_path)
    write_coco(tmp_path, labels="a.json")
    write_coco(tmp_path, labels="b.json")
    with pytest.raises(TrainingError, match=r"a\.json, b\.json: give the path of one"):
        read_classes(tmp_path)
    assert read_classes(tmp_path / "a.json") == ("walker", "runner")


def test_a_sequence_reads_the_same_from_a_video_and_as_windows_saves_it(tmp_path):
    write_sequence(tmp_path / "pictures/one")
    write_sequence(tmp_path / "video", as_video=True)
    truth = tmp_path / "video/gt/gt.txt"
    truth.write_bytes(codecs.BOM_UTF8 + truth.read_bytes().replace(b"\n", b"\r\n") + b" \r\n")
    pictures, video = (read_photos(tmp_path / name, ["person"], tmp_path / "frames") for name in ("pictures", "video"))
    assert len(pictures) == 4
    for picture, frame in zip(pictures, video, strict=True):
        assert [label.box for label in picture.labels] == [label.box for label in frame.labels]
        assert cv2.absdiff(cv2.imread(str(picture.path)), cv2.imread(str(frame.path))).mean() < 5


def test_a_sequence_is_read_as_tracking_reads_it(tmp_path):
    write_sequence(tmp_path)
    (tmp_path / "img1").rename(tmp_path / "pictures")
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nimDir=pictures\n")
    (tmp_path / "gt/gt.txt").write_text("# frame id x y w h\n2 1 10 10 20 50\n")
    photos = read_photos(tmp_path, ["person"], tmp_path)
    assert [(photo.path.parent.name, len(photo.labels)) for photo in photos] == [("pictures", 0), ("pictures", 1)]


def test_motchallenge_flags_and_classes(tmp_path):
    write_sequence(tmp_path)
    walker, uncounted, reflection, car = "1,1,1", "0,1,1", "0,12,1", "0,3,1"
    rows = [f"1,{number},10,10,20,50,{kind}\n" for number, kind in enumerate((walker, uncounted, reflection, car))]
    (tmp_path / "gt/gt.txt").write_text("".join(rows))
    (photo,) = read_photos(tmp_path, ["person"], tmp_path)
    assert [label.class_id for label in photo.labels] == [0, IGNORED, IGNORED]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,1,10,top,20,50", "line 1: expected frame, id, left, top, width, height, but the top is"),
        ("1,1,10", "line 1: expected frame, id, left, top, width, height"),
        ("9,1,1,1,5,5", "labels frame 9"),
    ],
)
def test_damaged_ground_truth_names_the_cause(tmp_path, text, message):
    write_sequence(tmp_path)
    (tmp_path / "gt/gt.txt").write_text(text)
    with pytest.raises(TrainingError, match=message):
        read_photos(tmp_path, ["person"], tmp_path)


def test_identities_are_invented_only_where_there_are_none(tmp_path):
    write_coco(tmp_path / "coco")
    write_sequence(tmp_path / "mot")
    for name, classes, count in (("coco", ["walker", "runner"], 24), ("mot", ["person"], 6)):
        photos = invent_identities(read_photos(tmp_path / name, classes, tmp_path))
        assert len({label.identity for photo in photos for label in photo.labels}) == count
