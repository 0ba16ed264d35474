"""RTSP cameras against mediamtx on loopback, and attached cameras against a stand-in."""

import itertools
import json
import shutil
import signal
import subprocess
import time
from contextlib import closing
from unittest import mock

import av
import pytest

from motserve_client import Frame, PasswordError, SourceError
from motserve_client.sources import cameras, open_source, urls
from tests.support.cameras import PASSWORD, Camera, Recording, mjpeg_camera
from tests.support.footage import FPS, blob_image, encoded, read_packets, write_video
from tests.support.programs import needs
from tests.support.servers import MOTSERVE, PATIENCE_SECONDS, free_port, wait_until


@pytest.fixture
def two_cameras(tmp_path):
    if not shutil.which("mediamtx"):
        pytest.skip("needs mediamtx on the PATH")
    pair = Camera(tmp_path), Camera(tmp_path)
    yield pair
    for camera in pair:
        camera.close()


def test_a_camera_that_stalls_or_drops_comes_back_and_the_other_goes_on(two_cameras, blob_server, tmp_path):
    flaky, steady = two_cameras
    said = tmp_path / "said"
    command = [*MOTSERVE, "track", flaky.url, steady.url, "--server", blob_server.address, "--output", "{name}.jsonl"]

    def records(camera):
        files = tmp_path.glob(f"*-{camera.url.rpartition(':')[2].replace('/', '-')}.jsonl")
        return [json.loads(line) for file in files for line in file.read_text().split("\n")[:-1]]

    def wait_for_more(camera):
        count = len(records(camera))
        wait_until(lambda: len(records(camera)) > count + 10)

    with said.open("w") as output, subprocess.Popen(command, cwd=tmp_path, stdout=output, stderr=output) as process:
        try:
            wait_for_more(flaky)
            flaky.process.send_signal(signal.SIGSTOP)
            wait_for_more(steady)
            wait_until(lambda: "reconnecting" in said.read_text())
            flaky.process.send_signal(signal.SIGCONT)
            wait_for_more(flaky)
            flaky.drop()
            wait_for_more(steady)
            flaky.start()
            wait_until(lambda: said.read_text().count("reconnecting") > 1)
            wait_for_more(flaky)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    times = [record["time"] for record in records(flaky)]
    assert times == sorted(times)
    assert len({record["epoch"] for record in records(flaky)}) == 1
    assert {track["id"] for record in records(steady) for track in record["tracks"]} == {1, 2}
    assert PASSWORD not in said.read_text() + blob_server.log + str(list(tmp_path.iterdir()))


@pytest.mark.skipif(not (shutil.which("mediamtx") and shutil.which("openssl")), reason="needs mediamtx and openssl")
def test_a_cameras_certificate_must_be_trusted_unless_its_url_says_otherwise(tmp_path, monkeypatch):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=camera -days 2"
    extras = "-addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.crt"
    subprocess.run(f"{command} {extras}".split(), cwd=tmp_path, check=True, capture_output=True)
    address = f"127.0.0.1:{free_port()}"
    url = f"rtsps://viewer:{PASSWORD}@{address}/door"
    with closing(Camera(tmp_path, rtspEncryption="optional", rtspsAddress=address)):
        assert next(iter(open_source(f"{url}#unverified"))).image.shape == (240, 320, 3)
        with mock.patch.object(cameras, "FIRST_FRAME_SECONDS", 0), pytest.raises(SourceError, match="SSL_CERT_FILE"):
            next(iter(open_source(url)))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "server.crt"))
        assert next(iter(open_source(url))).image.shape == (240, 320, 3)


def test_a_camera_that_never_answers_is_an_error_with_no_password(monkeypatch):
    monkeypatch.setattr(cameras, "FIRST_FRAME_SECONDS", 0)
    with pytest.raises(SourceError, match=r"cannot read rtsp://127\.0\.0\.1:\d+/door: Connection refused"):
        list(open_source(f"rtsp://viewer:{PASSWORD}@127.0.0.1:{free_port()}/door"))


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://admin:secret@camera/1",
        "rtsp://admin:a@secret/?#@camera/1",
        "rtsp://camera/1?user=admin&p=secret",
        "rtsp://camera/user=admin_password=secret_channel=1",
        "rtsp://camera/1?password=a@secret",
    ],
)
def test_no_spelling_of_a_password_is_printed(url):
    assert "secret" not in urls.without_secrets(url)


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("rtsp://a:p@ss word@camera:554/1", "rtsp://a:p%40ss%20word@camera:554/1"),
        ("rtsp://a:p#?/:x@camera/1?b=c", "rtsp://a:p%23%3F%2F%3Ax@camera/1?b=c"),
        ("rtsp://a:100%@[::1]/1", "rtsp://a:100%25@[::1]/1"),
        ("rtsp://a:p%40ss@camera/at@home", "rtsp://a:p%40ss@camera/at@home"),
        ("rtsp://camera/1?password=a@b", "rtsp://camera/1?password=a@b"),
    ],
)
def test_a_password_is_escaped_once(typed, sent):
    assert urls.escaped(typed) == sent


@needs("mediamtx")
def test_a_camera_that_offers_only_udp_and_has_an_odd_password_gives_frames(tmp_path):
    with closing(Camera(tmp_path, password="p#s$@w*rd!", transport="udp")) as camera:
        assert "p#s$@w*rd!" in camera.url
        assert next(iter(open_source(camera.url))).image.shape == (240, 320, 3)


def test_mjpeg_over_http_gives_frames_and_one_bad_picture_costs_only_itself(blob_server, caplog):
    files = [encoded(blob_image(0))] * 10 + [b"\xff\xd8" + bytes(100)]
    with mjpeg_camera(files) as (url, requests), blob_server.client() as client:
        results = list(itertools.islice(client.stream(live=False).track_all(open_source(url)), 15))
    assert [result.sequence for result in results if result.error] == [11]
    assert (results[-1].ids.tolist(), results[-1].frame.image.shape) == ([1, 2], (240, 320, 3))
    assert (len(requests), "reconnecting" in caplog.text) == (2, False)  # One asks how to log in.


def test_a_camera_that_keeps_its_connection_alive_but_sends_no_picture_is_opened_again(monkeypatch, caplog):
    monkeypatch.setattr(cameras, "STALL_SECONDS", 1)
    with mjpeg_camera([encoded(blob_image(0))] * 5, hangs=True) as (url, requests):
        frames = list(itertools.islice(open_source(url).undecoded(), 8))
    assert len(list(filter(None, requests))) > 1
    assert [frame.time for frame in frames if frame.time] == sorted(frame.time for frame in frames if frame.time)
    assert "reconnecting" in caplog.text


def test_a_wrong_password_is_tried_once_and_the_message_says_how_to_write_it():
    with mjpeg_camera([]) as (url, requests), pytest.raises(PasswordError, match="write % as %25") as refusal:
        list(open_source(url.replace(PASSWORD, "wrong%41secret")))
    assert (len(list(filter(None, requests))), "secret" in str(refusal.value)) == (1, False)


@needs("mediamtx")
def test_a_wrong_rtsp_password_ends_the_source_at_once(tmp_path):
    with closing(Camera(tmp_path)) as camera, mock.patch.object(av, "open", side_effect=av.open) as opened:
        with pytest.raises(PasswordError, match="refused the user or the password"):
            list(open_source(camera.url.replace(PASSWORD, "wrong")))
        assert sum("wrong" in call.args[0] for call in opened.call_args_list) == 1


@needs("mediamtx")
def test_one_undecodable_picture_is_that_frames_error(blob_server, tmp_path, caplog):
    packets = read_packets(write_video(tmp_path / "a.mp4", [blob_image(index * 9) for index in range(10)]))
    damaged = [bytes(packet) for packet in packets]
    damaged[-1] = damaged[-1][:5] + b"\x80" + b"\x01" * (len(damaged[-1]) - 6)
    recording = Recording(tmp_path / "a.mp4", damaged)
    with closing(Camera(tmp_path, recording=recording)) as camera, blob_server.client() as client:
        results = list(itertools.islice(client.stream(live=False).track_all(open_source(camera.url)), 25))
    assert [result.sequence for result in results if result.error] == [10, 20]
    assert results[-1].frame.time - results[1].frame.time == pytest.approx(23 / FPS, abs=1e-3)
    assert "reconnecting" not in caplog.text


def test_an_attached_camera_is_opened_again_when_it_fails(monkeypatch):
    device = mock.Mock()
    device.read.side_effect = itertools.cycle([(True, blob_image(0)), (False, None)])
    monkeypatch.setattr(cameras.cv2, "VideoCapture", mock.Mock(return_value=device))
    monkeypatch.setattr(cameras, "RETRY_SECONDS", 0.01)
    source = open_source("7")
    first, second = itertools.islice(source, 2)
    assert source.is_live
    assert first.time < second.time
    assert cameras.cv2.VideoCapture.call_args_list[:2] == [mock.call(7)] * 2


@pytest.mark.parametrize("camera_times", [(None, None), (5.0, 5.04)])
def test_camera_times_start_at_the_wall_clock_and_ignore_its_being_set_back(monkeypatch, camera_times):
    monkeypatch.setattr(cameras, "_attached_frames", lambda _: ((Frame, at) for at in camera_times))
    before, frames = time.time(), iter(open_source(0))
    first = next(frames)
    assert first.time == pytest.approx(before, abs=PATIENCE_SECONDS)
    with mock.patch.object(time, "time", return_value=before - 3600):
        assert first.time <= next(frames).time < first.time + PATIENCE_SECONDS
