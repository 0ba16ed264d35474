"""Sources as people mistype them."""

import random
import traceback

import pytest

from motserve_client import SourceError
from motserve_client.sources import check_source, open_source
from motserve_client.sources.urls import origin, without_secrets

STARTS = [
    "rtsp:/",
    "rtsp//",
    "rtsp:",
    "rtsp;//",
    "rtps://",
    "rtsp:\\\\",
    " rtsp://",
    "RTSP://",
    "://",
    "//",
    "",
    "http:/",
]
RESTS = [
    "admin:hunter2@camera/1",
    "admin:a@b/hunter2?#@10.0.0.9:554/1",
    "a:hunter2@camera",
    "camera.example.org/live/hunter2Qz81Lk0p",
    "camera/1?user=admin&p=hunter2",
    "camera/user=admin_password=a/hunter2",
    "10.0.0.9:7441/Xhunter2Qz81Lk0p",
    "camera.local:554/token/hunter2",
]


@pytest.mark.parametrize("start", STARTS)
def test_s57_a_mistyped_url_is_an_error_with_no_secret(start):
    for rest in RESTS:
        with pytest.raises(SourceError, match="starts with rtsp://") as refusal:
            open_source(start + rest)
        assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize(
    "url", ["rtsp://admin:hunter2/1", "rtsp://admin:hunter2@", "rtsp://camera@admin:hunter2", "rtsp://"]
)
def test_a_url_with_no_host_is_refused_before_it_is_opened(url):
    with pytest.raises(SourceError, match="names no host") as refusal:
        check_source(url)
    assert "hunter2" not in str(refusal.value)


def test_no_slip_of_one_key_shows_the_password():
    chance, url = random.Random(0), "rtsp://admin:Qx7hunter2Z@10.0.0.9:554/door"
    for place in [*range(url.index("Qx7")), *range(url.index("@"), len(url))]:
        for slip in ("", url[place] * 2, *chance.sample(":/@;. ?#\\a2", 6)):
            typed = url[:place] + slip + url[place + 1 :]
            assert "hunter2" not in without_secrets(typed), typed


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("rtsp://a:b@[::1]:554/Streaming/Channels/101?x=1", "rtsp://[::1]:554/Streaming/Channels/101"),
        ("rtsp://door/h264Preview_01_main", "rtsp://door/h264Preview_01_main"),
        ("rtsps://door:7441/aB3dE5fG7hJ9kL1m/live#unverified", "rtsps://door:7441/***/live"),
        ("rtsp:/a:b@door/1", "rtsp:/door/1"),
        *((path, path) for path in ("clips/12:30.mp4", "icon@2x.png", "C:\\me@home\\a.mp4", "http-test.mp4", "--fps")),
    ],
)
def test_what_is_no_secret_is_still_shown(text, shown):
    assert without_secrets(text) == shown


def test_an_origin_has_no_path():
    assert origin("https://a:b@example.org:8443/hooks/word?c=d") == "https://example.org:8443"


def test_a_file_may_be_named_like_a_url(tmp_path):
    (path := tmp_path / "12:30@door.mp4").touch()
    assert not check_source(str(path))


@pytest.mark.parametrize("camera", ["rtsp://a:hunter2@127.0.0.1:1/door", 98])
def test_a_camera_refuses_a_frame_rate(camera):
    with pytest.raises(SourceError, match="leave out fps") as refusal:
        open_source(camera, fps=5)
    assert "hunter2" not in str(refusal.value)
