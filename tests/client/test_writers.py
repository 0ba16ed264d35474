"""Rows, JSON Lines, drawing and the annotated video."""

import json
import subprocess
import sys

import numpy as np
import pytest

from motserve_client import ClientError, Frame, Result
from motserve_client.detection_files import read_detections
from motserve_client.drawing import colour_of, draw_tracks
from motserve_client.sources import open_source
from motserve_client.v1 import tracker_pb2 as pb
from motserve_client.writers import json_line, open_writer
from tests.support.footage import blob_image, encoded
from tests.support.servers import ROOT

BLACK = np.zeros((201, 301, 3), np.uint8)
OPENED = pb.Opened(epoch="e", model=pb.Model(class_names=['a "person"']))
TRACKS = pb.Tracks(
    ids=[7],
    boxes_pixels=[100, 50, 140.5, 150],
    scores=[0.5],
    class_ids=[0],
    predicted=[False],
    detection_indices=[3],
    visible_shares=[0.75],
    visibility=[True, False, True, True],
    ended_ids=[2],
)


def result(sequence, image=BLACK, time=None, **outcome):
    return Result(pb.Answer(sequence=sequence, **outcome or {"tracks": TRACKS}), Frame(image, time), OPENED, 0)


def written(path, *results):
    with open_writer(path) as writer:
        for one in results:
            writer.write(one)
    return path


def test_text_formats(tmp_path):
    results = result(1, time=0.5), result(2, dropped={}), result(3, error={"message": "bad\nframe"})
    assert written(tmp_path / "new" / "a.txt", *results).read_text() == "1,7,100.00,50.00,40.50,100.00,0.500,-1,-1,-1\n"
    first, second, third = map(json.loads, written(tmp_path / "a.jsonl", *results).read_text().splitlines())
    (track,) = first.pop("tracks")
    assert first == {"frame": 1, "time": 0.5, "epoch": "e", "detected": True, "ended_ids": [2]}
    assert (track["id"], track["box"], track["class_name"]) == (7, [100, 50, 140.5, 150], 'a "person"')
    assert (second["dropped"], third["error"], third["tracks"]) == (True, "bad\nframe", [])
    with pytest.raises(ClientError, match="must end in"):
        open_writer(tmp_path / "a.xlsx")


def test_csv_has_classes_as_plain_text_and_reads_back_as_detections(tmp_path):
    sly = Result(pb.Answer(sequence=3, tracks=TRACKS), Frame(BLACK), pb.Opened(model={"class_names": ["=1,é"]}), 0)
    path = written(tmp_path / "a.CSV", result(1, time=0.5), result(2, dropped={}), sly)
    assert path.read_text(encoding="utf-8").splitlines() == [
        "frame,time,id,left,top,width,height,score,class_id,class_name,predicted,missed",
        '1,0.5,7,100.0,50.0,40.5,100.0,0.5,0,"a ""person""",0,0',
        '3,,7,100.0,50.0,40.5,100.0,0.5,0,"\'=1,é",0,0',
    ]
    assert {frame: found.boxes.tolist() for frame, found in read_detections(path).items()} == {
        frame: [[100, 50, 140.5, 150]] for frame in (1, 3)
    }


def test_a_box_is_drawn_in_its_colour_with_only_the_visible_cells_tinted():
    canvas = draw_tracks(BLACK, result(1).tracks)
    assert tuple(canvas[120, 100]) == colour_of(7) != colour_of(8)
    assert [[canvas[y, x].any() for x in (110, 130)] for y in (75, 125)] == [[True, False], [True, True]]
    assert not BLACK.any()


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_the_video_keeps_the_times_through_odd_sizes_and_any_kind_of_frame(tmp_path, suffix):
    images = BLACK, encoded(BLACK), np.zeros((400, 600), np.uint8), None
    results = [result(1, image, time) for image, time in zip(images, (5, 5.1, 6, 6), strict=True)]
    frames = list(open_source(written(tmp_path / f"a{suffix}", *results)))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 1, 1], abs=0.002)
    assert {frame.image.shape for frame in frames} == {(202, 302, 3)}
    assert frames[1].image[120, 100].max() > 150


@pytest.mark.parametrize("jump", [-3600, 30 * 86_400])
def test_the_video_carries_on_when_the_machines_clock_is_set(tmp_path, jump):
    results = [result(1, time=1.8e9 + offset) for offset in (0, 0.1, jump, jump + 0.1)]
    frames = open_source(written(tmp_path / "a.mp4", *results))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 0.133, 0.233], abs=0.002)


def test_unix_times_give_a_video_that_starts_at_zero_and_rows_that_keep_them(blob_server, tmp_path):
    times = [1_800_000_000 + offset for offset in (0, 0.04, 0.5)]
    with blob_server.client() as client, open_writer(tmp_path / "a.mp4") as video:
        results = list(client.stream().track_all(Frame(blob_image(0), time) for time in times))
        for result in results:
            video.write(result)
    assert [frame.time for frame in open_source(tmp_path / "a.mp4")] == pytest.approx([0, 0.04, 0.5], abs=1e-3)
    assert [json.loads(json_line(result))["time"] for result in results] == times


def test_wide_pixels_are_rendered_in_the_shape_that_a_player_shows(tmp_path):
    wide = Result(pb.Answer(sequence=1, tracks=TRACKS), Frame(BLACK[:200, :300], pixel_aspect=2), OPENED, 0)
    (frame,) = open_source(written(tmp_path / "a.mp4", wide))
    assert frame.image.shape == (200, 600, 3)
    assert frame.image[120, 200].max() > 150


WRITE_AND_DIE = """
import os, resource, sys
import numpy as np
from tests.client.test_writers import open_writer, result
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
try:
    with open_writer(sys.argv[1]) as writer:
        for number in range(1, 151):
            writer.write(result(number, np.random.default_rng(number).integers(0, 99, (32, 32, 3), np.uint8)))
        os._exit(9)
except OSError as error:
    sys.exit(f"{error.filename}: {error.strerror}")
"""


def write_and_die(path, room):
    return subprocess.run(
        [sys.executable, "-c", WRITE_AND_DIE, path, str(room)], cwd=ROOT, capture_output=True, text=True
    )


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_what_a_killed_writer_wrote_plays(tmp_path, suffix):
    assert write_and_die(tmp_path / f"a{suffix}", 2**30).returncode == 9
    assert sum(isinstance(frame.image, np.ndarray) for frame in open_source(tmp_path / f"a{suffix}")) >= 60


@pytest.mark.parametrize("suffix", [".txt", ".mp4"])
def test_a_full_disk_is_one_error_and_leaves_whole_rows(tmp_path, suffix):
    done = write_and_die(path := tmp_path / f"a{suffix}", 3000)
    assert (done.returncode, done.stderr) == (1, f"{path}: File too large\n")
    assert suffix != ".txt" or path.read_text().endswith(",-1,-1,-1\n")


def test_a_full_disk_behind_standard_output_keeps_what_the_file_held(tmp_path):
    path = tmp_path / "log"
    path.write_text("earlier\n" * 100)
    with path.open("a") as file:
        command = [sys.executable, "-c", WRITE_AND_DIE, "-", "3000"]
        done = subprocess.run(command, cwd=ROOT, stdout=file, stderr=subprocess.PIPE, text=True)
    assert done.stderr == "standard output: File too large\n"
    lines = path.read_text().splitlines()
    assert lines[:100] == ["earlier"] * 100
    assert json.loads(lines[-1])["frame"] == len(lines) - 100
