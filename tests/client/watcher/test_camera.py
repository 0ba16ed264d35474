"""One camera's thread, in the test's own process."""

import itertools
import time
from contextlib import contextmanager
from unittest import mock

import pytest

from motserve_client.video.pictures import Picture
from motserve_client.watcher.cameras import camera, health
from tests.support import sites
from tests.support.cameras import PASSWORD, DirectCamera, mjpeg_camera
from tests.support.footage import encoded, write_video
from tests.support.servers import wait_until
from tests.support.sites import camera_table, pacing, write_laps, write_site


@contextmanager
def watching(folder, server, source, opener=camera.open_camera):
    """Gives the one camera of a running site, and a way to get a page."""
    with sites.watching(write_site(folder, server, camera_table("hall", source)), opener) as (site, get):
        yield site.cameras["hall"], get


def test_video_is_decoded_only_when_someone_looks(blob_server, tmp_path):
    with (
        mock.patch.object(Picture, "pixels", autospec=True, side_effect=Picture.pixels) as decode,
        watching(tmp_path, blob_server, write_laps(tmp_path / "laps.mp4", 1)) as (hall, get),
    ):
        wait_until(lambda: hall.has_ended)
        assert "middle" in get("api/site") and "middle" in get("metrics")
        assert (hall.tally.analytics.crossings.total(), decode.call_count) == (2, 0)
        assert '"tall"' in get("api/picture?camera=hall")
        assert decode.call_count == 1


def test_a_refused_password_is_tried_again_but_only_after_a_long_pause(blob_server, tmp_path, monkeypatch):
    pauses = []
    monkeypatch.setattr(camera.Backoff, "pause", lambda backoff: pauses.append(backoff._seconds))
    with mjpeg_camera([encoded(pacing(0))]) as (url, _requests):
        sources = itertools.chain([url.replace(PASSWORD, "wrong")], itertools.repeat(url))

        def opener(_settings):
            return camera.open_source(next(sources))

        with watching(tmp_path, blob_server, url, opener) as (hall, _page):
            wait_until(lambda: hall.state == "up")
            assert max(pauses) >= 600


def test_a_camera_that_falls_silent_is_down_until_it_is_back(blob_server, tmp_path):
    with (
        mjpeg_camera([encoded(pacing(0))]) as (url, _requests),
        watching(tmp_path, blob_server, url) as (hall, get),
    ):
        wait_until(lambda: hall.state == "up")
        with hall.tally.lock, mock.patch.object(health, "SILENCE_SECONDS", 0.2):  # No result gets past the lock.
            wait_until(lambda: hall.check_silence() or hall.state == "down")
        wait_until(lambda: hall.state == "up")
        assert 'motserve_camera_up{camera="hall"} 1.0' in get("metrics")


@pytest.mark.parametrize("step", [3600, -600])
def test_s34_events_are_at_the_present_time_after_the_cameras_clock_steps(blob_server, tmp_path, step):
    video = write_video(tmp_path / "laps.ts", [pacing(index) for index in range(10 * sites.LAP_FRAMES)])
    started = time.time()
    with (
        DirectCamera(video, clock=lambda sent, stamp: 1000 + stamp + step * (sent > 1)) as door,
        watching(tmp_path, blob_server, door.url),
    ):
        wait_until(lambda: len(sites.read_events(tmp_path / "events.jsonl")) > 5)
    events = sites.read_events(tmp_path / "events.jsonl")
    assert all(started - 2 < event["time"] < time.time() + 2 for event in events)
    assert all(event.get("dwell_seconds", 0) < time.time() - started for event in events)
