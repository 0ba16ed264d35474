"""The command line ignores no flag, shows no secret, and calls nothing done that was not tracked."""

import pytest

from tests.support.commands import motserve
from tests.support.footage import BUG, blob_image, encoded, write_video
from tests.support.servers import ServerProcess
from tests.support.yolo_files import write_spotter


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "clip.mp4", [blob_image(index) for index in range(5)])
    (tmp_path / "det.txt").write_text("1,-1,1,2,30,40,0.9\n")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        *((f"track clip.mp4 {flag}", "that --server names") for flag in ("--tls", "--insecure", "--token=x")),
        ("demo --ca-certificate det.txt", "that --server names"),
        ("track clip.mp4 --detections det.txt --model psmot-fast", "none runs on a file of detections"),
        ("track clip.mp4 --detections det.txt --visibility --output a.jsonl", "does not go with --detections"),
        ("track clip.mp4 --visibility --output a.csv", "--visibility needs --render"),
        ("serve --model none --max-batch 4", "need a model"),
        ("serve --model none --matcher none --runtime tensorrt", "need a model or a matcher"),
        ("bench --streams 2 --max-streams 1", "--max-streams"),
    ],
)
def test_a_flag_that_would_be_ignored_is_refused(command, message):
    result = motserve(*command.split())
    assert (result.exit_code > 0, message in result.stderr) == (True, True)


def test_flags_that_the_server_cannot_honour_are_refused(blob_server, tmp_path):
    result = motserve("track", "clip.mp4", "--server", blob_server.address, "--classes", "")
    assert (result.exit_code, "there is no class ''" in result.stderr) == (1, True)
    video = write_video(tmp_path / "white.mkv", [0 * blob_image(0, (64, 64)) + 255] * 5)
    with ServerProcess(write_spotter(tmp_path / "a.onnx"), matcher="none", runtime="cpu", cache_dir=tmp_path) as server:
        result = motserve("track", video, "--server", server.address, "--visibility", "--output", "a.jsonl")
    assert (result.exit_code, "--visibility needs a PSMOT model" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    "url", ["rtsp://me:hunter2@127.0.0.1", "rtsp:/me:hunter2@127.0.0.1/1", "me:a  hunter2\\@127.0.0.1:1"]
)
@pytest.mark.parametrize(
    "command",
    [
        "track clip.mp4 --server URL",
        "track clip.mp4 --output URL",
        "track clip.mp4 --detections=URL",
        "track clip.mp4 --fps URL",
        "track clip.mp4 --model URL",
        "track clip.mp4 --server 127.0.0.1:1 --ca-certificate URL",
        "bench URL",
        "export URL --output made",
        "URL",
    ],
)
def test_s57_no_error_shows_the_password_of_a_url_in_the_wrong_place(command, url):
    result = motserve(*(word.replace("URL", url) for word in command.split()))
    assert result.exit_code > 0
    assert "hunter2" not in result.output


def track_images(server, folder, images):
    (folder / "images").mkdir()
    for index, image in enumerate(images):
        (folder / "images" / f"{index}.png").write_bytes(b"junk" if image is None else encoded(image, ".png"))
    flags = "--fps", 2, "--detect-every", 1, "--output", "a.txt"
    return motserve("track", "images", "--server", server.address, *flags)


@pytest.mark.parametrize(
    ("pattern", "error"),
    [
        ("..x..x..", ""),
        ("...xxxx...", "4 of the 10 frames of images were not tracked"),
        ("x.x.x", "3 of the 5 frames of images were not tracked"),
        ("...!...", "of the 7 frames of images were not tracked: the server failed on this frame"),
        ("xx", "every frame of images was refused"),
    ],
)
def test_only_a_few_damaged_pictures_may_go_untracked_in_a_run_that_succeeds(blob_server, tmp_path, pattern, error):
    images = {".": blob_image(0), "x": None, "!": blob_image(0, corner=BUG)}
    result = track_images(blob_server, tmp_path, map(images.get, pattern))
    assert (result.exit_code, error in result.stderr) == (bool(error), True)
    assert ("wrote a.txt" in result.stdout) == (not error)
    assert error or f"images: {pattern.count('.')} frames" in result.stdout
