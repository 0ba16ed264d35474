"""Videos whose key frames are far apart or never come: resumes, stalls and late joins."""

import asyncio
import itertools
import random
import time
from contextlib import closing
from dataclasses import replace

import av
import numpy as np
import pytest

from motserve_client import AsyncClient, Client, pacing
from motserve_client.sources import joining, open_source
from motserve_client.video import groups
from motserve_client.video.pictures import Video
from tests.support.cameras import DirectCamera
from tests.support.footage import FPS, QUIET_X265, blob_boxes, blob_image, patterned_frames, read_packets, write_video
from tests.support.links import Link
from tests.support.servers import PATIENCE_SECONDS

SIZE = (160, 120)
IMAGES = [frame.image for frame in patterned_frames(70)]
FAR = ("h264", {"preset": "ultrafast", "x264-params": f"keyint={40 * FPS}:scenecut=0"})


@pytest.fixture
def small_groups(monkeypatch):
    monkeypatch.setattr(groups, "MAX_GROUP_BYTES", 0)
    monkeypatch.setattr(groups, "MIN_HELD_PACKETS", 40)


@pytest.fixture(scope="module")
def far_video(tmp_path_factory):
    """The blobs sway over a grainy floor for a minute, with key frames 40 s apart."""
    grain = np.random.default_rng(0).integers(0, 60, (10, 120, 160, 1), np.uint8)
    images = [np.maximum(grain[index % 10], blob_image(index, SIZE)) for index in range(60 * FPS)]
    return write_video(tmp_path_factory.mktemp("far") / "a.ts", images, encoding=FAR)


def outcomes(results):
    return [(result.time, result.error, result.tracks) for result in results]


def watch(address, camera, is_enough, each=lambda _results: None, **options):
    results = []
    with Client(address, connect_timeout=PATIENCE_SECONDS) as client, client.stream(**options) as stream:
        for result in stream.track_all(open_source(camera.url)):
            results.append(result)
            if is_enough(results):
                return results
            each(results)
            assert result.sequence < len(camera.packets) - FPS
    raise AssertionError("the camera ended")


def fits_the_blobs(result, index):
    boxes = sorted(result.boxes.tolist(), key=lambda box: box[1])
    return len(boxes) == 2 and np.allclose(boxes, blob_boxes(index, SIZE), atol=6)


@pytest.mark.parametrize("encoding", ["h264 one key", "h264 refresh", "h265 one key", "h265 refresh"])
def test_s39_a_file_resumes_as_undisturbed_however_far_its_key_frame_is(blob_server, tmp_path, small_groups, encoding):
    source, found = open_source(write_video(tmp_path / "a.mp4", IMAGES, encoding=encoding)), []
    with blob_server.client() as client:
        expected, stream = outcomes(client.stream().track_all(source)), client.stream()
        for result in stream.track_all(source):
            found.append(result)
            if result.sequence in (26, 50, 63):
                stream._hang_up()
    assert not any(error for _, error, _ in expected)
    assert (stream.reconnections, outcomes(found)) == (3, expected)


def test_s39_a_later_program_carries_on_over_32_mib_after_the_key_frame(blob_server, tmp_path):
    """With nothing made smaller for the test."""
    grain = np.random.default_rng(0).integers(0, 120, (7, 480, 640, 1), np.uint8)
    images = [np.maximum(grain[index % 7], blob_image(index, (640, 480))) for index in range(150)]
    lossless = ("h264", {"preset": "ultrafast", "x264-params": "keyint=infinite:scenecut=0:qp=0"})
    path = write_video(tmp_path / "a.mkv", images, encoding=lossless)
    assert sum(packet.size for packet in read_packets(path)[:140]) > 32 * 2**20

    async def carry_on(checkpoint):
        async with blob_server.client(AsyncClient) as client, client.stream(checkpoint=checkpoint) as stream:
            frames = itertools.islice(open_source(path).undecoded(), 139, None)
            await stream.prime(next(frames))
            return outcomes([result async for result in stream.track_all(frames)])

    with blob_server.client() as client, client.stream() as stream:
        results = [(result, stream.checkpoint) for result in stream.track_all(open_source(path))]
    assert all(result.frame.picture.start.is_cut and not result.error for result, _ in results[140:])
    assert asyncio.run(carry_on(results[139][1])) == outcomes(result for result, _ in results[140:])


@pytest.mark.parametrize("encoding", ["h264 one key", "h265 one key", "h265 refresh"])
def test_a_cameras_pictures_stay_exact_while_only_its_latest_packets_are_held(tmp_path, small_groups, encoding):
    path = write_video(tmp_path / "a.ts", IMAGES * 2, encoding=encoding)
    with av.open(str(path)) as file:
        video, expected = Video(file.streams.video[0].codec_context.name), list(file.decode(video=0))
    for index, picture in enumerate(video.pictures(read_packets(path))):
        assert picture.group.last_index - picture.group.held_from < 40
        if index in (55, 56, 130):
            assert np.array_equal(picture.decoded().to_ndarray(), expected[index].to_ndarray())
    assert index == len(expected) - 1


def test_a_camera_resumes_after_its_key_frame_was_let_go_of(blob_server, far_video, monkeypatch):
    monkeypatch.setattr(groups, "MAX_GROUP_BYTES", 0)
    monkeypatch.setattr(groups, "MIN_HELD_PACKETS", 3 * FPS)

    def cut_once(results):
        if len(results) == 3 * FPS + 5:
            link.cut(0)

    with DirectCamera(far_video) as camera, closing(Link(blob_server.settings["port"])) as link:
        results = watch(link.address, camera, lambda results: len(results) > 4 * FPS, cut_once, live=False)
    assert not any(result.error for result in results)
    assert fits_the_blobs(results[-1], results[-1].sequence - 1)
    assert results[-1].ids.tolist() == [1, 2]


def test_s38_a_short_stall_costs_seconds_though_key_frames_are_40_s_apart(blob_server, far_video):
    def stall_once(results):
        if len(results) == 10:
            link.stall(2)

    def has_caught_up(results):
        return results[-1].sequence > 3 * FPS and results[-1].age_seconds < 1 and not results[-1].dropped

    with DirectCamera(far_video) as camera, closing(Link(blob_server.settings["port"])) as link:
        results = watch(link.address, camera, has_caught_up, stall_once)
    assert max(result.age_seconds for result in results) > 1.5
    assert results[-1].sequence < 20 * FPS
    assert not any(result.error for result in results)
    assert fits_the_blobs(results[-1], results[-1].sequence - 1)


def test_a_link_too_thin_for_the_video_gives_fresh_results_long_before_the_key_frame(
    blob_server, far_video, monkeypatch
):
    monkeypatch.setattr(pacing, "MAX_LATE_PACKET_SECONDS", 1.5)
    with (
        DirectCamera(far_video) as camera,
        closing(Link(blob_server.settings["port"], far_video.stat().st_size / 60 / 4)) as link,
    ):
        results = watch(link.address, camera, lambda results: results[-1].sequence > 6 * FPS)
    assert sum(result.skipped for result in results) > FPS
    assert max(np.diff([result.time for result in results])) < 5
    assert max(result.age_seconds for result in results) < 8  # Unbounded, the last would be 15 s old.
    assert not any(result.error for result in results)


@pytest.mark.parametrize("describes", [True, False], ids=["sets in the SDP", "none in the SDP"])
@pytest.mark.parametrize("encoding", ["h265 refresh", "h264 refresh", "h265 open", "h264 b-frames"])
def test_s40_a_camera_that_is_joined_midway_gives_its_frames(blob_server, tmp_path, monkeypatch, encoding, describes):
    monkeypatch.setattr(joining, "KEY_FRAME_SECONDS", 0.6)
    monkeypatch.setattr("motserve_client.sources.cameras.PROBE_SECONDS", 0.1)  # It ends before the key frame.
    path = write_video(tmp_path / "a.ts", [blob_image(0, SIZE)] * 8 * FPS, encoding=encoding)
    with DirectCamera(path, start=2, describes=describes) as camera:
        results = watch(blob_server.address, camera, lambda r: len(r) > 15 and fits_the_blobs(r[-1], 0), live=False)
    assert not any(result.error for result in results)
    assert np.diff([result.time for result in results[1:]]).min() > 0
    assert results[-1].frame.image.shape == (120, 160, 3)


def test_a_late_join_gives_frames_without_waiting_for_a_far_key_frame_and_says_so(far_video, monkeypatch, caplog):
    monkeypatch.setattr(joining, "KEY_FRAME_SECONDS", 0.5)
    with DirectCamera(far_video, start=FPS) as camera:
        started, frame = time.monotonic(), next(open_source(camera.url).undecoded())
        assert (frame.image.shape, time.monotonic() - started < 20) == ((120, 160, 3), True)
    assert "its picture is incomplete" in caplog.text


@pytest.mark.parametrize("forwards", [True, False])
def test_s40_a_file_with_no_key_frame_is_tracked(blob_server, tmp_path, caplog, forwards):
    whole = write_video(tmp_path / "a.hevc", [blob_image(0, SIZE)] * 80, encoding="h265 refresh")
    (tmp_path / "b.hevc").write_bytes(b"".join(map(bytes, read_packets(whole)[12:])))
    with blob_server.client(forward_video=forwards) as client:
        results = list(client.stream().track_all(open_source(tmp_path / "b.hevc")))
    assert (len(results), any(result.error for result in results)) == (68, False)
    assert fits_the_blobs(results[-1], 0)
    assert "has no key frame" in caplog.text


@pytest.mark.parametrize(
    ("encoding", "clock"),
    [
        ("h264", lambda sent, stamp: stamp + 3600 * (sent > 0.5)),
        ("h264", lambda sent, stamp: stamp - 600 * (sent > 0.5)),
        ("h264 b-frames", lambda sent, stamp: stamp - 600 * (sent > 1.5)),
        ("h265 open", lambda sent, stamp: stamp - 0.3 * (sent > 1.5)),
        ("h264", lambda _sent, stamp: stamp / 8),
    ],
    ids=["an hour ahead", "10 minutes back", "back among B-frames", "a stumble among B-frames", "slow"],
)
def test_s34_results_are_at_the_present_time_whatever_the_rtp_clock_does(blob_server, tmp_path, encoding, clock):
    path, lags = write_video(tmp_path / "a.ts", [blob_image(0, SIZE)] * 8 * FPS, encoding=encoding), []

    def note_lag(results):
        lags.append(time.time() - results[-1].age_seconds - results[-1].time)

    with DirectCamera(path, clock=clock) as camera:
        results = watch(blob_server.address, camera, lambda results: len(results) > 3 * FPS, note_lag, live=False)
    assert np.abs(lags).max() < 2
    assert np.diff([result.time for result in results]).min() > 0
    assert results[-1].ids.tolist() == [1, 2]
    assert sum(bool(result.error) for result in results) <= 4


@pytest.mark.parametrize("seed", range(8))
def test_any_resumes_and_omissions_give_the_tracks_of_pixels(blob_server, tmp_path, small_groups, seed):
    chance = random.Random(seed)
    codec, parameters = chance.choice([("h264", "open-gop=1"), ("h264", "open-gop=0"), ("hevc", QUIET_X265)])
    parameters += f":scenecut=0:keyint={chance.choice([30, 45, 90])}:bframes={chance.choice([0, 3])}"
    encoding = codec, {"preset": "superfast", "x264-params" if codec == "h264" else "x265-params": parameters}
    whole = open_source(write_video(tmp_path / chance.choice(["a.mp4", "a.ts"]), IMAGES * 2, encoding=encoding))
    omitted = range(start := chance.randrange(100), start + chance.randrange(60))
    source = replace(whole, read=lambda stop: (f for index, f in enumerate(whole.read(stop)) if index not in omitted))
    found = []
    with blob_server.client() as client, blob_server.client(forward_video=False) as decoding:
        stream = client.stream()
        for result in stream.track_all(source):
            found.append(result)
            if chance.random() < 0.04:
                stream._hang_up()
        assert outcomes(found) == outcomes(decoding.stream().track_all(source))
    assert not any(result.error for result in found)
