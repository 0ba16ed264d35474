"""Video that travels as it is, against the same video sent as pixels."""

import asyncio
import itertools
import pickle
import random
from dataclasses import replace
from fractions import Fraction
from unittest import mock

import cv2
import numpy as np
import pytest

from motserve_client import AsyncClient
from motserve_client.call import BlockingCall
from motserve_client.sources import open_source
from motserve_client.video.pictures import Video
from tests.support.footage import blob_boxes, blob_image, panning_demo, write_video

IMAGES = [blob_image(index * 2) for index in range(30)]
FILES = {"a.mp4": "h264", "b.mkv": "h264 b-frames", "c.ts": "h264 open", "d.mp4": "h265 open", "e.h264": "h264"}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    return {name: write_video(folder / name, IMAGES, encoding=encoding) for name, encoding in FILES.items()}


def outcomes(results):
    return [(result.sequence, result.frame.time, result.error, result.tracks) for result in results]


def as_pixels(server, source, **options):
    with server.client(forward_video=False) as client:
        return outcomes(client.stream(**options).track_all(source))


@pytest.mark.parametrize("name", FILES)
def test_packets_give_the_tracks_of_pixels_and_nothing_is_decoded_here(blob_server, videos, name):
    source = open_source(videos[name])
    with (
        blob_server.client() as client,
        mock.patch.object(Video, "decode", side_effect=AssertionError),
        mock.patch.object(BlockingCall, "send", autospec=True, side_effect=BlockingCall.send) as send,
    ):
        results = list(client.stream(window=1).track_all(source))
    assert outcomes(results) == as_pixels(blob_server, source)
    assert [result.frame.time for result in results] == pytest.approx(np.arange(30) / 25)
    assert (results[-1].ids.tolist(), results[-1].frame.source_size) == ([1, 2], (320, 240))
    assert sum(len(call.args[1]) for call in send.call_args_list) < videos[name].stat().st_size + 30 * 60
    random.Random(0).shuffle(results)
    for result in results:
        assert np.abs(result.frame.image - IMAGES[result.sequence - 1].astype(int)).mean() < 0.5
    assert np.array_equal(pickle.loads(pickle.dumps(results[0].frame)).image, results[0].frame.image)


@pytest.mark.parametrize(
    ("size", "options", "detect_every"),
    [
        ((1284, 724), {"encoding": "h264 b-frames", "traits": {"colorspace": 1}}, None),
        ((724, 1284), {"rotation": 90, "traits": {"color_range": 2}}, None),
        ((768, 576), {"traits": {"color_range": 2, "colorspace": 9, "color_trc": 16, "color_primaries": 9}}, 1),
        ((320, 240), {"traits": {"colorspace": 10}}, 3),
    ],
    ids=["BT.709", "turned", "HDR", "a matrix that FFmpeg lacks"],
)
def test_the_real_detector_gives_the_same_tracks_whichever_side_decodes(
    psmot_server, tmp_path, size, options, detect_every
):
    images = [np.rot90(frame.image, -options.get("rotation", 0) // 90) for frame in panning_demo(6)]
    source = open_source(write_video(tmp_path / "a.mp4", [cv2.resize(image, size) for image in images], **options))
    with psmot_server.client() as client:
        results = list(client.stream(detect_every=detect_every).track_all(source))
    assert results[-1].tracks
    assert outcomes(results) == as_pixels(psmot_server, source, detect_every=detect_every)


def test_a_picture_that_was_decoded_to_be_sent_is_not_decoded_again_to_be_seen(blob_server, videos):
    with (
        blob_server.client(forward_video=False) as client,
        mock.patch.object(Video, "decode", autospec=True, side_effect=Video.decode) as decode,
    ):
        shapes = {result.frame.image.shape for result in client.stream().track_all(open_source(videos["b.mkv"]))}
    assert (shapes, decode.call_count) == ({(240, 320, 3)}, len(IMAGES))


def test_the_asyncio_client_forwards_too_and_a_stream_goes_on_after_a_break(blob_server, videos):
    async def track():
        async with blob_server.client(AsyncClient) as client:
            return outcomes([result async for result in client.stream().track_all(source)])

    source = open_source(videos["d.mp4"])
    assert asyncio.run(track()) == as_pixels(blob_server, source)
    with blob_server.client() as client, client.stream() as stream:
        for name in ("d.mp4", "b.mkv"):
            results = stream.track_all(open_source(videos[name]))
            assert not any(result.error for result in itertools.islice(results, 3))
            results.close()
        assert stream.track(IMAGES[0]).error is None


@pytest.mark.parametrize("kept", [slice(17, None), slice(None, None, 5), slice(10, 14)])
@pytest.mark.parametrize("name", ["c.ts", "d.mp4"])
def test_a_source_may_start_anywhere_and_leave_frames_out(blob_server, videos, name, kept):
    whole = open_source(videos[name])
    source = replace(whole, read=lambda stopped: iter(list(whole.read(stopped))[kept]))
    with blob_server.client() as client:
        assert outcomes(client.stream().track_all(source)) == as_pixels(blob_server, source)


@pytest.mark.parametrize("encoding", ["h264", "h264 open", "h265 open"])
def test_resuming_in_the_middle_of_a_group_with_a_moving_camera_changes_nothing(blob_server, tmp_path, encoding):
    frames = list(panning_demo(27, with_detections=True))
    whole = open_source(
        write_video(tmp_path / "a.mp4", [f.image[::2, :400:2].copy() for f in frames], encoding=encoding)
    )
    given = [{"detections": frame.detections, "source_size": frame.source_size} for frame in frames]
    source = replace(
        whole, read=lambda stop: (f.changed(**more) for f, more in zip(whole.read(stop), given, strict=True))
    )
    with blob_server.client() as client:
        expected, found = outcomes(client.stream().track_all(source)), []
        stream = client.stream()
        for result in stream.track_all(source):
            found.append(result)
            stream._hang_up()
        assert outcomes(client.stream(fixed_camera=True).track_all(source)) != expected
    assert stream.reconnections == len(frames) - 1
    assert outcomes(found) == expected


@pytest.mark.parametrize(
    ("stored", "shown", "options"),
    [
        (np.rot90(IMAGES[0]), IMAGES[0], {"rotation": -90}),
        (IMAGES[0][:, ::2], IMAGES[0][:, ::2], {"traits": {"sample_aspect_ratio": Fraction(2)}}),
        # Taken for the limited range, this grey would be bright enough to be found.
        (
            np.maximum(IMAGES[0], 156),
            np.maximum(IMAGES[0], 156),
            {"traits": {"color_range": 2, "qmax": 2}},
        ),
        (IMAGES[0], IMAGES[0], {"traits": {"pix_fmt": "yuv420p10le"}}),
    ],
    ids=["rotation", "pixel shape", "colour range", "10 bits"],
)
def test_boxes_fit_the_image_however_the_video_stores_it(blob_server, tmp_path, stored, shown, options):
    path = write_video(tmp_path / "a.mp4", [np.ascontiguousarray(stored)] * 4, **options)
    with blob_server.client() as client:
        result = list(client.stream().track_all(open_source(path)))[-1]
    assert result.frame.picture
    assert np.abs(result.frame.image - shown.astype(int)).mean() < 1.5
    np.testing.assert_allclose(
        sorted(result.boxes.tolist(), key=lambda box: box[1]), blob_boxes(0, shown.shape[1::-1]), atol=2
    )


def test_ids_carry_across_a_change_of_size_within_a_video(blob_server, tmp_path):
    parts = [
        write_video(tmp_path / "part.h264", [blob_image(0, size)] * 5).read_bytes() for size in ((320, 240), (640, 480))
    ]
    (tmp_path / "a.h264").write_bytes(b"".join(parts))
    with blob_server.client() as client:
        results = list(client.stream().track_all(open_source(tmp_path / "a.h264")))
    assert [result.frame.source_size for result in results] == [(320, 240)] * 5 + [(640, 480)] * 5
    assert results[4].ids.tolist() == results[-1].ids.tolist() == [1, 2]


def test_joined_recordings_of_which_only_the_second_has_b_frames_are_tracked_in_order(blob_server, tmp_path):
    images = [blob_image(index) for index in range(100)]
    parts = {"h264": images[:80], "h264 b-frames": images[80:]}
    joined = b"".join(write_video(tmp_path / "a.ts", part, encoding=name).read_bytes() for name, part in parts.items())
    (tmp_path / "a.ts").write_bytes(joined)
    with blob_server.client() as client:
        results = list(client.stream().track_all(open_source(tmp_path / "a.ts")))
    assert not any(result.error for result in results)
    for result, image in zip(results, images, strict=True):
        assert np.abs(result.frame.image - image.astype(int)).mean() < 0.3


def test_another_codec_is_decoded_here(blob_server, tmp_path):
    with blob_server.client() as client:
        results = list(
            client.stream().track_all(open_source(write_video(tmp_path / "a.avi", IMAGES, encoding="mpeg4")))
        )
    assert (len(results), results[-1].ids.tolist(), results[-1].frame.picture) == (30, [1, 2], None)
