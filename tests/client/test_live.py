"""A real RTSP camera behind a thin link, a slow caller and an outage."""

import time
from contextlib import closing

import numpy as np
import pytest

from motserve_client import Client, Frame, pacing
from motserve_client.sources import open_source
from tests.support.cameras import Camera, Recording
from tests.support.footage import FPS, blob_image, encoded, write_video
from tests.support.links import Link
from tests.support.programs import needs
from tests.support.servers import PATIENCE_SECONDS

pytestmark = needs("mediamtx")
NOISE = np.random.default_rng(0).integers(0, 60, (10, 120, 160, 1), np.uint8)
SWAY_FRAMES = 188


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """The blobs sway once to and fro, far enough for a gap of seconds to lose them."""
    images = [np.maximum(NOISE[index % 10], blob_image(index, (160, 120))) for index in range(SWAY_FRAMES)]
    return write_video(tmp_path_factory.mktemp("live") / "a.mp4", images, encoding="h264 b-frames")


@pytest.fixture(scope="module")
def camera(video):
    with closing(Camera(video.parent, recording=Recording(video))) as camera:
        yield camera


def watch(address, camera, is_enough, each=lambda _results: None):
    """The README's loop, which is not told that its source is live."""
    results = []
    with Client(address, connect_timeout=PATIENCE_SECONDS) as client, client.stream() as stream:
        for result in stream.track_all(open_source(camera.url)):
            results.append(result)
            if is_enough(results):
                break
            each(results)
            assert result.sequence < FPS * PATIENCE_SECONDS
    assert sum(1 + result.skipped for result in results) == results[-1].sequence
    assert not any(result.error for result in results)
    return results


def after(seconds):
    return lambda results: results[-1].sequence > seconds * FPS


def test_results_stay_fresh_on_a_link_that_carries_a_third_of_the_frames(blob_server, camera, video):
    before = blob_server.metric("motserve_frames_total", outcome="skipped")
    with closing(Link(blob_server.settings["port"], video.stat().st_size / SWAY_FRAMES * FPS / 3)) as link:
        results = watch(link.address, camera, after(5))
    reported = blob_server.metric("motserve_frames_total", outcome="skipped") - before
    assert max(result.age_seconds for result in results) < 6  # Unbounded, the last would be 10 s old.
    assert 0 < sum(result.skipped for result in results) <= reported


def test_results_stay_fresh_for_a_slow_caller(blob_server, camera):
    before = blob_server.metric("motserve_result_age_seconds_count")
    results = watch(blob_server.address, camera, after(4), lambda _: time.sleep(0.1))
    assert np.median([result.age_seconds for result in results[-10:]]) < 3  # Unbounded, 6 s.
    assert sum(result.skipped for result in results) > 20
    assert results[-1].frame.image.shape == (120, 160, 3)
    assert blob_server.metric("motserve_result_age_seconds_count") > before


def test_a_slow_loop_over_a_camera_gets_fresh_frames_and_counts_the_rest(camera):
    missed = 0
    for _, frame in zip(range(5), open_source(camera.url), strict=False):
        missed += frame.missed
        assert time.monotonic() - frame.captured_at < 1.5
        time.sleep(0.5)
    assert missed > 20


def test_an_outage_is_caught_up_and_the_ids_are_kept(blob_server, camera, monkeypatch):
    monkeypatch.setattr(pacing, "CATCH_UP_RATE", 0.05)  # A loaded machine gains slowly.

    def cut_once(results):
        if len(results) == FPS:
            link.cut(5)

    with closing(Link(blob_server.settings["port"])) as link:
        results = watch(link.address, camera, lambda r: after(7)(r) and r[-1].age_seconds < 2, cut_once)
    tracked = [result for result in results if not result.dropped]
    assert max(result.age_seconds for result in results) > 4
    assert np.diff([result.frame.time for result in tracked if result.age_seconds > 2]).max() < 1
    assert {track.id for result in tracked for track in result.tracks} == {1, 2}


def test_large_frames_do_not_pile_up_on_a_thin_link(blob_server, monkeypatch):
    """A ping would wait behind them, and gRPC would cut the call."""
    monkeypatch.setattr(pacing, "QUEUED_SECONDS", 0.1)
    frame = Frame(encoded(blob_image(0)) + bytes(50_000))
    with closing(Link(blob_server.settings["port"], 250_000)) as link, Client(link.address) as client:
        stream = client.stream()
        assert max(len(stream._unanswered) for _ in stream.track_all([frame] * 6)) <= 1
