"""Videos, image folders and sequences as people really have them."""

import time

import cv2
import numpy as np
import pytest

from motserve_client import SourceError
from motserve_client.sources import open_source
from tests.support.footage import blob_image, encoded, write_video

IMAGES = [blob_image(index * 3) for index in range(40)]
SEQUENCE_INFO = "[Sequence]\nname=x\nframeRate=10\nseqLength=3\nimWidth=320\nimHeight=240\n"


def test_a_variable_frame_rate_gives_each_frame_its_own_time(tmp_path):
    source = open_source(write_video(tmp_path / "12:30.mkv", IMAGES[:5], [1000, 1040, 1080, 1580, 1600]))
    assert [frame.time for frame in source] == pytest.approx([0, 0.04, 0.08, 0.58, 0.6])


@pytest.mark.parametrize(("degrees", "turn"), [(90, cv2.ROTATE_90_COUNTERCLOCKWISE), (-90, cv2.ROTATE_90_CLOCKWISE)])
def test_a_rotation_tag_is_applied(tmp_path, degrees, turn):
    frame = next(iter(open_source(write_video(tmp_path / "phone.mp4", IMAGES[:2], rotation=degrees))))
    assert cv2.absdiff(frame.image, cv2.rotate(IMAGES[0], turn)).mean() < 3


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.ts", {})])
def test_a_video_that_is_cut_off_is_read_up_to_the_cut(tmp_path, name, options):
    path = write_video(tmp_path / name, IMAGES, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    times = [frame.time for frame in open_source(path)]
    assert 10 < len(times) < len(IMAGES)
    assert times == pytest.approx(np.arange(len(times)) / 25)


def test_metadata_that_is_not_utf8_is_passed_over(tmp_path):
    path = write_video(tmp_path / "a.mp4", IMAGES[:3])
    assert b"VideoHandler" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", "Caméra arrêt".encode("latin-1")))
    assert len(list(open_source(path))) == 3


def test_what_cannot_be_read_is_named(tmp_path):
    video = write_video(tmp_path / "cut.mp4", IMAGES)
    video.write_bytes(video.read_bytes()[:2000])
    (tmp_path / "det.txt").write_text("1,-1,10,10,20,20,0.9\n" * 200)
    (tmp_path / "empty").mkdir()
    causes = {"cut.mp4": "cut off before its index", "det.txt": "video", "empty": "no images", "gone": "no such file"}
    for name, cause in causes.items():
        with pytest.raises(SourceError, match=f"{name}.*{cause}"):
            open_source(tmp_path / name)


@pytest.mark.parametrize("names", [["f1.JPG", "F2.png", "f10.jpeg"], ["9.9.png", "10.25.png", "10.5.png"]])
def test_images_come_in_natural_order_and_strays_are_passed_over(tmp_path, names):
    files = [encoded(image, ".png") for image in IMAGES[:3]]
    for name, data in zip(names, files, strict=True):
        (tmp_path / name).write_bytes(data)
    for stray in ("Thumbs.db", ".DS_Store", f"._{names[0]}", "notes.txt"):
        (tmp_path / stray).write_text("stray")
    (tmp_path / "folder.jpg").mkdir()
    assert [(frame.image, frame.time) for frame in open_source(tmp_path, fps=2)] == list(
        zip(files, [0, 0.5, 1], strict=True)
    )


def test_other_formats_are_decoded_and_a_damaged_image_keeps_its_place(tmp_path):
    (tmp_path / "1.bmp").write_bytes(encoded(IMAGES[0], ".bmp"))
    (tmp_path / "2.bmp").write_bytes(b"")
    first, second = open_source(tmp_path)
    assert np.array_equal(first.image, IMAGES[0])
    assert second.image == b""


def test_a_sequence_gives_its_detections_with_or_without_images(tmp_path):
    (tmp_path / "seqinfo.ini").write_text(SEQUENCE_INFO, encoding="utf-8-sig", newline="\r\n")
    detections = tmp_path / "det.txt"
    detections.write_text("3,-1,1,2,3,4,0.5\n1,-1,1,2,3,4,0.5\n3,-1,5,6,7,8,0.5\n")
    with pytest.raises(SourceError, match="needs a detection file"):
        open_source(tmp_path)
    frames = [(f.image, f.time, len(f.detections.scores), f.source_size) for f in open_source(tmp_path, detections)]
    assert frames == [(None, 0, 1, (320, 240)), (None, 0.1, 0, (320, 240)), (None, 0.2, 2, (320, 240))]
    write_video(tmp_path / "video.mp4", IMAGES[:3])
    last = list(open_source(tmp_path, detections))[-1]
    assert (last.image.shape, last.time, len(last.detections.scores)) == ((240, 320, 3), 0.2, 2)
    (tmp_path / "seqinfo.ini").write_text(SEQUENCE_INFO.replace("=10", "=fast"))
    with pytest.raises(SourceError, match="frameRate is 'fast'"):
        open_source(tmp_path)


def test_real_time_holds_frames_back_until_the_source_is_stopped(tmp_path):
    source = open_source(write_video(tmp_path / "a.mkv", IMAGES[:3], [0, 200, 3_600_000])).in_real_time()
    started, frames = time.monotonic(), iter(source)
    next(frames), next(frames)
    assert time.monotonic() - started > 0.19
    source.stop()
    assert list(frames) == []


@pytest.mark.parametrize(
    ("numbers", "length", "frames"),
    [
        ([1, 2, 4, 5], 5, [1, 2, None, 4, 5]),
        ([1, 2, 4, 5], None, [1, 2, None, 4, 5]),
        ([2, 3], 4, [None, 2, 3]),
        ([0, 1, 3], 4, [0, 1, None, 3]),
        ([0, 1, 2], 3, [0, 1, 2]),
        ([1, 2, 3], "unknown", [1, 2, 3]),
        ([1, 6, 11], 3, [1, 6, 11]),
        ([1, 3, 5], None, [1, 3, 5]),
        ([1700000000, 1700000040], 5, [1700000000, 1700000040]),
    ],
)
def test_a_missing_image_keeps_its_place_where_the_names_tell_the_frames(tmp_path, numbers, length, frames):
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=10\n" + (f"seqLength={length}" if length else ""))
    (tmp_path / "img1").mkdir()
    files = {number: b"\xff\xd8%d" % number for number in numbers}
    for number, data in files.items():
        (tmp_path / f"img1/{number:06}.jpg").write_bytes(data)
    expected = [(files.get(number, b""), index / 10) for index, number in enumerate(frames)]
    assert [(frame.image, frame.time) for frame in open_source(tmp_path)] == expected


def test_only_a_plain_small_number_is_a_camera(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [open_source(index).name for index in ("0", "12", 3)] == ["camera-0", "camera-12", "camera-3"]
    for name in ("0001", "20260101120000", "100"):
        with pytest.raises(SourceError, match=f"{name}: no such file"):
            open_source(name)
    with pytest.raises(SourceError, match="from 0 to 99"):
        open_source(10**12)
