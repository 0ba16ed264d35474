"""The automatic detection rate, through a server whose detector finds bright boxes exactly."""

import asyncio

import numpy as np
import pytest

from motserve.plan.planner import IDLE_SECONDS
from motserve.plan.rate import LONGEST_SECONDS
from motserve_client import AsyncClient, ClientError, Frame
from motserve_client.sources import open_source
from motserve_client.v1 import tracker_pb2 as pb
from motserve_kernels.boxes import iou_matrix
from tests.support.footage import (
    FPS,
    blob_boxes,
    blob_frames,
    encoded,
    patterned_frames,
    patterned_image,
    walkers,
    write_video,
)
from tests.support.servers import BLOBS, ServerProcess
from tests.support.wire import RawCall, frame_request


@pytest.fixture
def client(blob_server):
    with blob_server.client() as client:
        yield client


def play(client, scene, fps=FPS, **options):
    """Track a list of each frame's boxes."""
    frames = (Frame(patterned_image(boxes), index / fps) for index, boxes in enumerate(scene))
    return list(client.stream(**options).track_all(frames))


def walker(left, top=60):
    return [left, top, left + 30, top + 80]


def detected_share(results):
    return np.mean([result.detected for result in results])


def outcome(results):
    return [(result.detected, result.tracks) for result in results]


def test_few_frames_are_detected_and_every_one_has_its_boxes(blob_server, client):
    before = blob_server.metric("motserve_undetected_frames_total")
    results = list(client.stream().track_all(patterned_frames(100)))
    assert 1 / (LONGEST_SECONDS * FPS + 1) < detected_share(results) < 0.3
    assert blob_server.metric("motserve_undetected_frames_total") - before == sum(not one.detected for one in results)
    for index, result in enumerate(results[3:], start=3):
        assert result.ids.tolist() == [1, 2]
        assert iou_matrix(result.boxes.astype(float), blob_boxes(index / 2)).diagonal().min() > 0.8
        assert [(track.predicted, track.missed) for track in result.tracks] == [(not result.detected, False)] * 2


def test_fast_or_erratic_motion_is_detected_more_often(client):
    steps = np.arange(50)
    paths = 20 + steps, 20 + 5 * steps, 100 + 4 * np.sin(steps / 1.5)
    slow, fast, erratic = (play(client, [[walker(left)] for left in path]) for path in paths)
    assert min(detected_share(fast), detected_share(erratic)) > 1.5 * detected_share(slow)
    assert {track.id for result in slow + fast + erratic for track in result.tracks} == {1}


def test_objects_that_keep_changing_shape_are_detected_on_nearly_every_frame(client):
    def dancer(place, step):
        middle = 55 + 100 * place + 6 * np.sin(step / 9 + place)
        reach, height = 25 + 12 * np.sin(step / 4 + place), 90 + 25 * np.sin(step / 6 + 2 * place)
        return [middle - reach, 190 - height, middle + reach, 190]

    results = play(client, [[dancer(place, step) for place in range(3)] for step in range(300)])
    assert detected_share(results[-50:]) > 0.8
    assert {track.id for result in results for track in result.tracks} == {1, 2, 3}


def test_an_empty_scene_is_seldom_detected_and_a_newcomer_is_reported_promptly(client):
    results = play(client, [[]] * 60 + [[walker(20 + step)] for step in range(10)])
    assert sum(result.detected for result in results[:60]) == 1 + 60 // (IDLE_SECONDS * FPS)
    assert [len(result.tracks) for result in results[63:]] == [1] * 7


def test_every_frame_is_detected_if_slow_or_without_pattern_or_so_asked(client):
    scene = [[walker(20 + step)] for step in range(20)]
    assert detected_share(play(client, scene, fps=10)) == 1
    assert detected_share(play(client, scene, detect_every=1)) == 1
    assert detected_share(play(client, scene, paper=True)) == 1
    assert detected_share(list(client.stream().track_all(blob_frames(20)))[3:]) == 1


def test_a_clients_own_detections_are_always_used(client):
    frames = [frame.changed(detections=walkers(index, 3)) for index, frame in enumerate(patterned_frames(12))]
    results = list(client.stream().track_all(frames))
    assert [[track.detection_index for track in result.tracks] for result in results[1:]] == [[0, 1, 2]] * 11


@pytest.mark.parametrize("options", [{}, {"fixed_camera": True}, {"detect_every": 4}])
def test_tracks_are_the_same_pipelined_one_at_a_time_and_resumed_at_every_frame(client, options):
    frames = list(patterned_frames(30))
    expected = outcome(client.stream(**options).track_all(frames))
    stream, resumed = client.stream(**options), []
    assert outcome(map(client.stream(**options).track, frames)) == expected
    for frame in frames:
        resumed.append(stream.track(frame))
        stream._hang_up()
    assert outcome(resumed) == expected


def test_a_primed_stream_carries_on_exactly_from_a_stored_checkpoint(blob_server, client, tmp_path):
    images = [frame.image for frame in patterned_frames(30)]
    video = open_source(write_video(tmp_path / "a.mp4", images, encoding="h264 open"))

    async def carry_on(checkpoint, frames):
        async with blob_server.client(AsyncClient) as client, client.stream(checkpoint=checkpoint) as stream:
            await stream.prime(frames[0])
            return [result async for result in stream.track_all(frames[1:])]

    for frames in (list(video.undecoded()), list(patterned_frames(30))):
        expected, first = outcome(client.stream().track_all(frames)), client.stream()
        list(first.track_all(frames[:14]))
        primed, unprimed = (client.stream(checkpoint=first.checkpoint) for _ in range(2))
        primed.prime(frames[13])
        assert outcome(primed.track_all(frames[14:])) == expected[14:] != outcome(unprimed.track_all(frames[14:]))
        assert outcome(asyncio.run(carry_on(first.checkpoint, frames[13:]))) == expected[14:]
        with pytest.raises(ClientError, match="only before its first frame"):
            primed.prime(frames[0])


def test_an_overloaded_live_stream_is_detected_less_often_and_drops_nothing():
    """Fewer frames than the pipeline holds wait behind a detection that takes as long as the test says."""
    frames = [Frame(encoded(frame.image, ".png"), frame.time) for frame in blob_frames(14)]
    with ServerProcess(BLOBS, blob_seconds=0.3) as server, RawCall(server.address) as call:
        call.open(mode=pb.MODE_LIVE)
        for frame in frames[:-1]:
            call.send(frame_request(frame))
        answers = [call.read().answer for _ in frames[:-1]]
        assert all(answer.HasField("tracks") for answer in answers)
        postponed = sum(answer.tracks.detection_postponed for answer in answers)
        assert 0 < postponed == server.metric("motserve_postponed_frames_total")
        assert not call.ask(frame_request(frames[-1].changed(time=1.5))).tracks.between_detections
