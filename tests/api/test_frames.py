"""What a frame may carry, and what comes back."""

import io
import struct

import cv2
import grpc
import numpy as np
import pytest
from PIL import Image

from motserve import Tracker, TrackerSettings
from motserve_client import Detections, Frame, RefusedError
from motserve_client.v1 import tracker_pb2 as pb
from tests.support.footage import (
    BUG,
    blob_boxes,
    blob_frames,
    blob_image,
    encoded,
    jpeg_claiming,
    walker_frames,
    walkers,
)
from tests.support.servers import BLOBS, ServerProcess
from tests.support.wire import RawCall, frame_request

SIZE = (1280, 720)
EXIF_ORIENTATION = 0x0112


def boxes_of(server, image, **client_options):
    with server.client(**client_options) as client:
        results = list(client.stream().track_all([image] * 3))
    assert results[-1].error is None
    return results[-1].boxes[np.argsort(results[-1].boxes[:, 1])]


def assert_on_the_blobs(boxes, size):
    np.testing.assert_allclose(boxes, blob_boxes(0, size), atol=1.5 * max(size) / 320)


def saved(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def turned(picture, kind, orientation, transposition):
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = orientation
    return saved(picture.transpose(transposition), kind, exif=exif)


@pytest.mark.parametrize("size", [(1920, 1080), (3840, 2160), (1001, 703)])
@pytest.mark.parametrize("options", [{"shrink": False}, {}, {"jpeg_quality": 90}])
def test_large_arrays_are_served_with_boxes_in_their_own_pixels(blob_server, size, options):
    assert_on_the_blobs(boxes_of(blob_server, blob_image(0, size), **options), size)


def test_frames_past_a_limit_are_refused_by_name_under_a_memory_cap():
    limits = {"max_frame_bytes": 300_000, "max_checkpoint_bytes": 100_000, "max_detections": 50}
    with (
        ServerProcess(BLOBS, **limits) as server,
        server.client(shrink=False) as client,
        RawCall(server.address) as raw,
    ):
        stream = client.stream()
        raw.open()
        assert all(result.error is None for result in stream.track_all(blob_frames(20)))
        peak = server.megabytes("VmHWM")
        server.cap_memory(spare_megabytes=300)
        png = encoded(blob_image(0), ".png")
        for bomb in (jpeg_claiming(30_000), png[:16] + struct.pack(">II", 30_000, 30_000) + png[24:]):
            assert "30000x30000 pixels, over the server's max_frame_pixels" in stream.track(bomb).error
        assert "max_detections of 50" in stream.track(detections=walkers(0, 51)).error
        assert "max_frame_bytes of 300,000" in stream.track(blob_image(0, (3840, 2160))).error
        assert raw.ask(frame_request(Frame(blob_image(0, (640, 480))))).error.code == pb.FRAME_ERROR_CODE_TOO_LARGE
        raw.send(frame_request(Frame(blob_image(0, (1920, 1080)))))
        _, status, message = raw.ending()
        assert status == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert "larger than max" in message
        assert stream.track(blob_image(20), 20 / 25).ids.tolist() == [1, 2]
        assert stream.reconnections == 0
        assert server.megabytes("VmHWM") < peak + 50


S6_FILES = {
    "exif 6": lambda picture: turned(picture, "JPEG", 6, Image.Transpose.ROTATE_90),
    "exif 3": lambda picture: turned(picture, "JPEG", 3, Image.Transpose.ROTATE_180),
    "png exif 8": lambda picture: turned(picture, "PNG", 8, Image.Transpose.ROTATE_270),
    "grey": lambda picture: saved(picture.convert("L"), "JPEG"),
    "cmyk": lambda picture: saved(picture.convert("CMYK"), "JPEG"),
    "progressive": lambda picture: saved(picture, "JPEG", progressive=True),
    "long header": lambda picture: saved(picture, "JPEG", icc_profile=b"\xff\xc0\xff\xda\x00" * 100_000),
    "motion photo": lambda picture: saved(picture, "JPEG") + b"\xff\xda\x00\x0c" * 1000,
    "alpha": lambda picture: saved(picture.convert("RGBA"), "PNG"),
    "palette": lambda picture: saved(picture.convert("P"), "PNG"),
    "16 bits": lambda picture: encoded(np.array(picture, np.uint16) * 257, ".png"),
    "grey array": lambda picture: np.array(picture.convert("L")),
    "alpha array": lambda picture: np.array(picture.convert("RGBA")),
    "strided array": lambda picture: np.array(picture)[..., ::-1],
}


@pytest.mark.parametrize("kind", S6_FILES)
def test_boxes_fit_the_picture_as_a_viewer_shows_it(blob_server, kind):
    assert_on_the_blobs(boxes_of(blob_server, S6_FILES[kind](Image.fromarray(blob_image(0, SIZE)))), SIZE)


def test_ids_carry_across_a_change_of_size_and_a_black_frame(blob_server):
    images = [blob_image(index, (1920, 1080) if index < 5 else SIZE) for index in range(10)]
    with blob_server.client() as client:
        results = list(client.stream().track_all([*images, np.zeros_like(images[-1]), blob_image(11, SIZE)]))
    assert [result.error for result in results] == [None] * 12
    for result in (results[4], results[5], results[-1]):
        assert [(track.id, track.predicted) for track in result.tracks] == [(1, False), (2, False)]


def raw_image(width, height, pixels, pixel_format=pb.PIXEL_FORMAT_BGR):
    return pb.RawImage(size=pb.Size(width_pixels=width, height_pixels=height), format=pixel_format, pixels=pixels)


ONE_BOX = {"boxes_pixels": [0, 0, 9, 9], "scores": [1]}
PROGRESSIVE = encoded(blob_image(0), ".jpg", cv2.IMWRITE_JPEG_PROGRESSIVE, 1)
BAD_FRAMES = {
    "neither an image nor detections": {},
    "not a JPEG or PNG": {"encoded_image": b"GIF89a"},
    "JPEG image is damaged or cut off": {"encoded_image": encoded(blob_image(0))[:-200]},
    "header gives no size": {"encoded_image": b"\xff\xd8" + b"\xff" * 100_000},
    "scans": {"encoded_image": PROGRESSIVE[:-2] + PROGRESSIVE[PROGRESSIVE.rindex(b"\xff\xda") : -2] * 500},
    "needs 12 bytes, not 3": {"raw_image": raw_image(2, 2, b"abc")},
    "is empty": {"raw_image": raw_image(0, 2, b"")},
    "needs 17 bytes, not 3": {"raw_image": raw_image(3, 3, b"abc", pb.PIXEL_FORMAT_I420)},
    "at most 16,888": {"raw_image": raw_image(20_000, 2, bytes(60_000), pb.PIXEL_FORMAT_I420)},
    "format 9": {"raw_image": raw_image(1, 1, b"abc", 9)},
    "4 box values": {"detections": {"boxes_pixels": [1, 2], "scores": [1]}},
    "class IDs": {"detections": ONE_BOX | {"class_ids": [1, 2]}},
    "do not divide": {"detections": {"embeddings": [1]}},
    "embeddings have 2 values": {"detections": ONE_BOX | {"embeddings": [1, 2, 3]}},
    "time is nan": {"detections": ONE_BOX, "capture_time_seconds": float("nan")},
    "each side must be": {"detections": ONE_BOX, "source_size": {"width_pixels": 5}},
    "see its log": {"raw_image": raw_image(320, 240, blob_image(0, corner=BUG).tobytes())},
}


def test_a_bad_frame_gets_its_own_error_and_changes_nothing(blob_server):
    good = [frame_request(frame) for frame in blob_frames(len(BAD_FRAMES) + 1)]
    with RawCall(blob_server.address) as clean, RawCall(blob_server.address) as call:
        clean.open(), call.open()
        assert call.ask(good[0]).tracks == clean.ask(good[0]).tracks
        for number, (cause, fields) in enumerate(BAD_FRAMES.items(), start=1):
            answer = call.ask(pb.TrackRequest(frame=pb.Frame(sequence=number, **fields)).SerializeToString())
            assert cause in answer.error.message
            assert (answer.sequence, answer.checkpoint) == (number, b"")
            assert call.ask(good[number]).tracks == clean.ask(good[number]).tracks
        assert "not a TrackRequest" in call.ask(b"\xff\xff").error.message
    assert "an internal detail" in blob_server.events("frame failed")[-1]["exception"]


def test_a_clients_detections_come_back_by_row_with_its_classes_and_embeddings(blob_server):
    boxes = [[300, 10, 340, 110], [5, 5, 5, 50], [10, 10, 50, 110]]
    detections = Detections(boxes, [0.8, 0.9, 0.9], class_ids=[7, 0, 1], embeddings=np.eye(3))
    with blob_server.client() as client:
        stream = client.stream(include_embeddings=True)
        results = [stream.track(image, detections=detections) for image in (None, blob_image(0), None)]
        nothing_seen = stream.track(blob_image(0), detections=Detections([], []))
    by_row = {track.detection_index: track for track in results[-1].tracks}
    assert {row: (track.class_id, track.class_name) for row, track in by_row.items()} == {0: (7, None), 2: (1, None)}
    np.testing.assert_allclose(by_row[2].embedding, [0, 0, 1], atol=1e-6)
    assert results[-1].rejected_detections == [1]
    assert results[1].times.detect_seconds == nothing_seen.times.detect_seconds == 0


def test_classes_are_chosen_by_name_and_grids_sent_on_request(blob_server):
    with blob_server.client() as client:
        (wide,) = list(client.stream(classes=["wide"], include_visibility=True).track_all(blob_frames(3)))[-1].tracks
        plain = list(client.stream().track_all(blob_frames(3)))[-1].tracks
        with pytest.raises(RefusedError, match=r"no class 'cat'; the model has: tall, wide\. .* --classes cat`"):
            client.stream(classes=["cat"])
    assert (wide.class_name, wide.visible_share, wide.visibility.tolist()) == ("wide", 0.75, [[1, 0], [1, 1]])
    assert [(track.visibility, track.embedding) for track in plain] == [(None, None)] * 2


def test_a_stream_overrides_the_thresholds(blob_server):
    with blob_server.client() as client:
        assert not any(result.tracks for result in client.stream(low_score=0.95).track_all(walker_frames(5)))
        with pytest.raises(RefusedError, match="birth_score must be between 0 and 1"):
            client.stream(birth_score=2)


@pytest.mark.parametrize("settings", [{}, {"max_lost_seconds": 0.2}, {"paper": True}])
def test_a_streams_tracker_settings_give_the_tracks_of_a_tracker_with_them(blob_server, settings):
    frames = [Frame(None, index / 25, walkers(index, 0 if 20 <= index < 45 else 2)) for index in range(55)]
    tracker = Tracker(settings=TrackerSettings(**settings))
    expected = [tracker.update(one.detections.boxes, one.detections.scores, one.time).ids.tolist() for one in frames]
    with blob_server.client() as client:
        assert [result.ids.tolist() for result in client.stream(**settings).track_all(frames)] == expected
    assert (expected[-1] == [3, 4]) == ("max_lost_seconds" in settings) or "paper" in settings


def test_detecting_every_third_frame_predicts_the_rest(blob_server):
    with blob_server.client() as client:
        results = list(client.stream(detect_every=3).track_all(blob_frames(18)))
    assert [result.times.detect_seconds > 0 for result in results] == [True, False, False] * 6
    assert [[track.predicted for track in result.tracks] for result in results[15:]] == [[0, 0], [1, 1], [1, 1]]
    np.testing.assert_allclose(sorted(results[-1].boxes.tolist(), key=lambda box: box[1]), blob_boxes(17), atol=3)
