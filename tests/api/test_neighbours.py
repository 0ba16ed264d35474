"""One client can't stop another: not by leaving its answers unread, by falling silent, or by opening many streams."""

import sys
import time
from contextlib import ExitStack, closing

import cv2
import grpc
import numpy as np
import pytest

from motserve_client import Detections, Frame, UnreachableError
from motserve_client.v1 import tracker_pb2 as pb
from tests.support.footage import blob_image, walkers
from tests.support.links import Link
from tests.support.servers import BLOBS, ServerProcess, wait_until, wait_until_steady
from tests.support.wire import RawCall, frame_request

MEBIBYTE = 2**20
SMALL_WINDOW = [("grpc.http2.bdp_probe", 0)]


@pytest.fixture(scope="module")
def server():
    with ServerProcess(BLOBS, memory_budget_bytes=64 * MEBIBYTE) as server:
        yield server
        wait_until(lambda: server.metric("motserve_memory_held_bytes") == 0)
        assert not [line for line in server.log.splitlines() if '"level": "error"' in line]


def assert_served(stream):
    """Frames too large for a stream's guaranteed part, so that they need room that others might hold."""
    results = list(stream.track_all(blob_image(index, (1280, 720)) for index in range(5)))
    assert [result.error for result in results] == [None] * 5


@pytest.mark.parametrize("mode", [pb.MODE_LOSSLESS, pb.MODE_LIVE])
def test_s50_raw_clients_that_stop_reading_hold_no_frames_and_lose_no_answers(server, mode):
    request = frame_request(Frame(blob_image(0, (1920, 1080)), detections=walkers(0, 200)))
    with ExitStack() as stack, server.client(shrink=False) as client:
        running = client.stream()
        assert_served(running)
        deaf = [stack.enter_context(RawCall(server.address, options=SMALL_WINDOW)) for _ in range(2)]
        for call in deaf:
            call.open(mode=mode)
            for message in [*[request] * 30, None]:
                call.send(message)
        wait_until_steady(lambda: [call.taken for call in deaf])
        assert all(call.taken < 30 for call in deaf)
        wait_until(lambda: server.metric("motserve_memory_held_bytes") < len(request))
        assert_served(running)
        assert_served(client.stream())
        for call in deaf:
            responses, status, _ = call.ending()
            assert (len(responses), status) == (30, grpc.StatusCode.OK)


def test_unread_answers_that_do_not_fit_end_only_their_own_stream(server):
    crowd = walkers(0, 500)
    large = frame_request(Frame(detections=Detections(crowd.boxes, crowd.scores, embeddings=np.eye(500, 2048))))
    refused = server.metric("motserve_stream_ends_total", reason="full")
    with ExitStack() as stack, server.client(shrink=False) as client:
        running = client.stream()
        assert_served(running)
        for _ in range(3):
            deaf = stack.enter_context(RawCall(server.address, options=SMALL_WINDOW))
            deaf.open(include_embeddings=True)
            for _ in range(20):
                deaf.send(large)
        wait_until(lambda: server.metric("motserve_stream_ends_total", reason="full") > refused)
        assert_served(running)
        assert running.reconnections == 0


def test_many_silent_streams_delay_neither_a_running_one_nor_a_new_one(server):
    with ExitStack() as stack, server.client(shrink=False) as client:
        running, channel = client.stream(), stack.enter_context(grpc.insecure_channel(server.address))
        assert_served(running)
        for _ in range(120):  # Room for a first frame is set aside for each in turn, which takes 30 s in all.
            stack.enter_context(RawCall(server.address, channel)).open()
        for _ in range(120):  # The same for the `open` that these never send.
            stack.enter_context(RawCall(server.address, channel))
        wait_until(lambda: server.metric("motserve_streams") == 241)
        assert_served(running)
        assert_served(client.stream())
        assert server.metric("motserve_memory_held_bytes") >= 32 * MEBIBYTE  # Some of them still wait their turn.


def test_clients_that_stall_midway_through_a_frame_hold_up_no_one(server):
    request = frame_request(Frame(blob_image(0, (1920, 1080))))
    with ExitStack() as stack, server.client(shrink=False) as client:
        running, link = client.stream(), stack.enter_context(closing(Link(server.settings["port"], 20_000)))
        for _ in range(8):  # At that rate each frame takes five minutes.
            call = stack.enter_context(RawCall(link.address))
            call.open()
            call.send(request)
        wait_until(lambda: link.uploaded > 8 * 20_000)
        assert_served(running)
        assert_served(client.stream())
        assert link.uploaded < 8 * len(request)


def test_small_files_of_huge_pictures_are_decoded_one_at_a_time(server):
    request = frame_request(Frame(cv2.imencode(".png", np.zeros((5000, 5000), np.uint8))[1].tobytes()))
    picture_bytes, held = 3 * 5000**2, []
    with ExitStack() as stack:
        calls = [stack.enter_context(RawCall(server.address)) for _ in range(4)]
        for call in calls:
            call.open()
            call.ask(frame_request(Frame(blob_image(0, (64, 64)))))
        before = server.metric("motserve_frames_total", outcome="tracked")
        for call in calls:
            call.send(request)
        while server.metric("motserve_frames_total", outcome="tracked") < before + 4:
            held.append(server.metric("motserve_memory_held_bytes"))
            time.sleep(0.02)
    assert picture_bytes < max(held) < 2 * picture_bytes


def test_a_session_that_would_outgrow_the_budget_is_refused_before_it_grows(server):
    crowd = walkers(0, 3500)
    request = frame_request(Frame(detections=Detections(crowd.boxes, crowd.scores, embeddings=np.eye(3500, 2048))))
    with RawCall(server.address) as call:
        call.open(omit_checkpoints=True)
        call.send(request)
        responses, status, message = call.ending()
    assert (responses, status) == ([], grpc.StatusCode.RESOURCE_EXHAUSTED)
    assert "too many for the server's memory_budget_bytes" in message


def test_on_a_full_server_a_long_idle_stream_gives_way_unless_it_could_not_resume():
    program = "import motserve.api.service as s, motserve.cli as c; s.DISPLACEABLE_SECONDS = 0.3; c.main()"
    with ServerProcess(command=[sys.executable, "-c", program], max_streams=2) as server, server.client() as client:
        fragile, idle = client.stream(resumable=False), client.stream()
        for index in range(3):
            fragile.track(detections=walkers(index))
            ids = idle.track(detections=walkers(index)).ids.tolist()
        with client.stream(resumable=False) as newcomer:
            newcomer.track(detections=walkers(0))
            with pytest.raises(UnreachableError, match="max_streams of 2"):
                server.client(connect_timeout=2).stream()
        assert idle.track(detections=walkers(3)).ids.tolist() == ids
        assert (idle.reconnections, fragile.track(detections=walkers(3)).error) == (1, None)
