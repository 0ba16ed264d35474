"""One camera's thread, in the test's own process."""

import itertools
import urllib.request
from contextlib import closing, contextmanager
from unittest import mock

from motserve_client.video.pictures import Picture
from motserve_client.watcher import camera, health
from motserve_client.watcher.page import serve_page
from motserve_client.watcher.servers import Server
from motserve_client.watcher.site import Site
from motserve_client.watcher.site_file import read_site
from motserve_client.watcher.store import Store
from tests.support.cameras import PASSWORD, mjpeg_camera
from tests.support.footage import encoded
from tests.support.servers import wait_until
from tests.support.sites import camera_table, pacing, write_laps, write_site


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        return answer.read().decode()


@contextmanager
def watching(folder, server, source, opener=camera.open_camera):
    """Gives the one camera of a running site, and the page's URL."""
    path = write_site(folder, server, camera_table("hall", source))
    settings = read_site(path)
    with closing(Store(settings.state, 2**20)) as store, closing(Server(settings, None)) as link:
        site = Site(path, settings, store, camera.Playback(opener))
        with closing(site), serve_page(site, settings.page, 0) as url:
            site.start(link)
            yield site.cameras["hall"], url


def test_video_is_decoded_only_when_someone_looks(blob_server, tmp_path):
    with (
        mock.patch.object(Picture, "pixels", autospec=True, side_effect=Picture.pixels) as decode,
        watching(tmp_path, blob_server, write_laps(tmp_path / "laps.mp4", 1)) as (hall, url),
    ):
        wait_until(lambda: hall.has_ended)
        assert "middle" in get(f"{url}api/site") and "middle" in get(f"{url}metrics")
        assert (hall.tally.analytics.crossings.total(), decode.call_count) == (2, 0)
        assert '"tall"' in get(f"{url}api/picture?camera=hall")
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
        watching(tmp_path, blob_server, url) as (hall, page),
    ):
        wait_until(lambda: hall.state == "up")
        with hall.tally.lock, mock.patch.object(health, "SILENCE_SECONDS", 0.2):  # No result gets past the lock.
            wait_until(lambda: hall.check_silence() or hall.state == "down")
        wait_until(lambda: hall.state == "up")
        assert 'motserve_camera_up{camera="hall"} 1.0' in get(f"{page}metrics")
