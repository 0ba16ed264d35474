"""`motserve track`, `demo` and `serve` as a user runs them."""

import csv
import json
import os
import signal
import subprocess
import sys
from unittest import mock

import pytest

from motserve_client.sources import open_source
from tests.support.commands import motserve
from tests.support.footage import SLOW, blob_image, encoded, write_video
from tests.support.servers import MOTSERVE, ServerProcess, free_port, run_motserve, wait_until


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "clip.mp4", [blob_image(index) for index in range(20)])


def assert_one_line(finished, cause):
    assert finished.returncode == 1
    assert finished.stderr.startswith("error: ")
    assert finished.stderr.count("\n") == 1, finished.stderr
    assert cause in finished.stderr


def test_many_sources_get_a_file_each_and_a_bad_image_stops_nothing(blob_server, video, tmp_path):
    folder = tmp_path / "clip"
    folder.mkdir()
    for index in range(5):
        (folder / f"{index}.jpg").write_bytes(encoded(blob_image(index))[: 900 if index == 2 else None])
    outputs = "--output", tmp_path / "out" / "rows.txt", "--render", tmp_path / "{name}.mkv"
    finished = run_motserve("track", video, folder, "--server", blob_server.address, *outputs)
    assert finished.returncode == 0, finished.stderr
    assert finished.stderr == "warning: frame 3 of 'clip' was refused: the JPEG image is damaged or cut off\n"
    for name, last, rendered in (("1-clip", 20, 20), ("2-clip", 5, 4)):
        rows = (tmp_path / "out" / f"rows-{name}.txt").read_text().splitlines()
        assert [row.split(",")[:2] for row in rows[-2:]] == [[str(last), "1"], [str(last), "2"]]
        assert len(list(open_source(tmp_path / f"{name}.mkv"))) == rendered


def test_track_rides_out_a_kill_and_writes_what_the_embedded_server_gives(tmp_path):
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=25\nseqLength=3000\n")
    (tmp_path / "det.txt").write_text("".join(f"{n},-1,{n / 7:.1f},5,40,90,0.9\n" for n in range(1, 3001)))
    arguments = ["track", ".", "--detections", "det.txt", "--output"]
    assert run_motserve(*arguments, "calm.txt", cwd=tmp_path).returncode == 0
    rows = tmp_path / "killed.txt"
    with ServerProcess() as server:
        process = subprocess.Popen([*MOTSERVE, *arguments, rows, "--server", server.address], cwd=tmp_path)
        wait_until(lambda: rows.exists() and rows.stat().st_size)
        server.stop()
        server.start()
        assert process.wait() == 0
        assert server.metric("motserve_resumes_total") == 1
    assert rows.read_bytes() == (tmp_path / "calm.txt").read_bytes()


def test_ctrl_c_leaves_whole_rows_and_a_playable_video(blob_server, tmp_path):
    slow = write_video(tmp_path / "slow.mkv", [blob_image(0)] * 6, [0, 40, 80, 120, 160, 3_600_000])
    rows, rendered = tmp_path / "rows.jsonl", tmp_path / "seen.mp4"
    arguments = [slow, "--realtime", "--visibility", "--server", blob_server.address]
    with subprocess.Popen([*MOTSERVE, "track", *arguments, "--output", rows, "--render", rendered]) as process:
        wait_until(lambda: rows.exists() and rows.read_text().count("\n") == 5)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert json.loads(rows.read_text().splitlines()[-1])["tracks"][0]["visibility"] == [[1, 0], [1, 1]]
    assert len(list(open_source(rendered))) == 5


def test_standard_output_holds_only_the_tracks(blob_server, video, tmp_path):
    arguments = "track", video, "--server", blob_server.address, "--output", "-"
    finished = run_motserve(*arguments, cwd=tmp_path)
    assert [json.loads(line)["frame"] for line in finished.stdout.splitlines()] == list(range(1, 21))
    assert (finished.returncode, finished.stderr.count("\n")) == (0, 1)
    assert "20 frames" in finished.stderr
    rows = list(csv.DictReader(run_motserve(*arguments, "--format", "csv", cwd=tmp_path).stdout.splitlines()))
    last = json.loads(finished.stdout.splitlines()[-1])["tracks"]
    assert [(int(row["id"]), row["class_name"]) for row in rows[-2:]] == [(t["id"], t["class_name"]) for t in last]
    assert list(tmp_path.iterdir()) == [video]
    assert_one_line(run_motserve(*arguments, video), "--output - takes one source")


def test_a_closed_pipe_ends_the_command_quietly(blob_server, tmp_path):
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=25\nseqLength=20000\n")  # More than a pipe holds.
    (tmp_path / "det.txt").write_text("1,-1,1,5,40,90,0.9\n")
    command = [*MOTSERVE, "track", ".", "--detections", "det.txt", "--server", blob_server.address, "--output", "-"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["frame"] == 1
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_reconnect_timeout_of_zero_leaves_a_healthy_run_alone(blob_server, tmp_path):
    for index in range(3):
        (tmp_path / f"{index}.png").write_bytes(encoded(blob_image(index, corner=SLOW), ".png"))
    for seconds in (0, 0.001):
        with mock.patch("motserve_client.call.WATCH_SECONDS", 0.001):
            result = motserve("track", tmp_path, "--server", blob_server.address, "--reconnect-timeout", seconds)
        assert result.exit_code == 0, result.stderr
        assert "reconnections" not in result.stdout


def test_images_for_a_server_with_no_model_get_one_line(video):
    with ServerProcess() as server:
        assert_one_line(run_motserve("track", video, "--server", server.address), "the server has no model")


def test_names_in_any_script_are_kept_and_a_full_disk_harms_only_its_own_source(blob_server, video, tmp_path):
    names = [os.fsdecode("caméra".encode("latin-1")), "दरवाज़ा", "full"]
    for name in names:
        (tmp_path / f"{name}.mp4").write_bytes(video.read_bytes())
    (tmp_path / "full.mkv").symlink_to("/dev/full")
    arguments = [*(f"{name}.mp4" for name in names), "--output", "{name}.txt", "--render", "{name}.mkv"]
    finished = run_motserve("track", *arguments, "--server", blob_server.address, cwd=tmp_path)
    assert_one_line(finished, "full.mkv: No space left on device")
    for name in names[:2]:
        assert (tmp_path / f"{name}.txt").read_text().splitlines()[-1].startswith("20,2,")
        assert len(list(open_source(tmp_path / f"{name}.mkv"))) == 20


def test_an_output_never_overwrites_an_input(video, tmp_path):
    original, detections = video.read_bytes(), tmp_path / "det.txt"
    detections.write_text("1,-1,1,2,3,4,0.5\n")
    (tmp_path / "link.mp4").symlink_to(video)
    assert_one_line(run_motserve("track", video, "--render", tmp_path / "link.mp4"), "is an input")
    assert_one_line(run_motserve("track", video, "--detections", detections, "--output", detections), "is an input")
    assert (video.read_bytes(), detections.read_text()) == (original, "1,-1,1,2,3,4,0.5\n")


def test_a_missing_file_a_missing_model_and_an_unreachable_server_get_one_line(video, tmp_path):
    assert_one_line(run_motserve("track", tmp_path / "gone.mp4"), "gone.mp4: no such file")
    assert_one_line(run_motserve("track", video, "--model", "psmot-slow"), "psmot-slow")
    earlier = tmp_path / "earlier.txt"
    earlier.write_text("kept")
    address = f"127.0.0.1:{free_port()}"
    assert_one_line(run_motserve("track", video, "--server", address, "--output", earlier), f"no answer from {address}")
    assert earlier.read_text() == "kept"


@pytest.mark.parametrize(("busy", "free"), [("port", "metrics-port"), ("metrics-port", "port")])
def test_a_busy_port_gets_one_line(blob_server, busy, free):
    port = blob_server.settings[busy.replace("-", "_")]
    assert_one_line(run_motserve("serve", f"--{busy}", port, f"--{free}", 0), f":{port}: Address already in use")


def test_the_demo_writes_an_annotated_video_with_the_real_network(tmp_path):
    finished = run_motserve("demo", "--model", "psmot-fast", "--output", "demo.jsonl", cwd=tmp_path)
    assert finished.returncode == 0, finished.stderr
    assert "synthetic scene: 200 frames" in finished.stdout
    assert "ms p99" in finished.stdout
    assert open_source(tmp_path / "demo.mp4").frame_count == 200
    assert len(json.loads((tmp_path / "demo.jsonl").read_text().splitlines()[100])["tracks"]) >= 3


def test_help_imports_nothing_heavy():
    finished = subprocess.run(
        [sys.executable, "-X", "importtime", *MOTSERVE[1:], "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "grpc", "cv2", "numba", "torch"}
