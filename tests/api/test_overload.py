"""Greedy, stalled, silent and surplus streams.

A frame with a SLOW corner takes a known time, so these count frames and never measure seconds.
"""

import signal
import threading
import time
from contextlib import ExitStack

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks.overload import churn
from motserve.api.backlog import LIVE_DEPTH, LOSSLESS_DEPTH
from motserve_client import Frame, UnreachableError
from motserve_client.v1 import tracker_pb2 as pb
from tests.support.footage import SLOW, SLOW_SECONDS, blob_frames, blob_image, encoded, walkers
from tests.support.servers import BLOBS, PATIENCE_SECONDS, ServerProcess, wait_until, wait_until_steady
from tests.support.wire import RawCall, frame_request

SLOW_FRAME = frame_request(Frame(blob_image(0, corner=SLOW)))


def tracked(server):
    return server.metric("motserve_frames_total", outcome="tracked")


def test_a_silent_stream_and_a_truncated_jpeg_touch_no_one_else(blob_server):
    jpeg = encoded(blob_image(0))
    with blob_server.client() as client:
        alone = [result.tracks for result in client.stream().track_all(blob_frames(10))]
        silent, broken, third = client.stream(), client.stream(), client.stream()
        silent.track(jpeg)
        beside, errors = [], []
        for index, frame in enumerate(blob_frames(10)):
            errors.append(broken.track(jpeg[: len(jpeg) // 2] if index == 4 else jpeg).error)
            beside.append(third.track(frame).tracks)
    assert beside == alone
    assert [index for index, error in enumerate(errors) if error] == [4]


def test_a_greedy_stream_does_not_hold_up_a_polite_one(blob_server):
    with RawCall(blob_server.address) as greedy, blob_server.client() as client:
        polite, before = client.stream(), tracked(blob_server)
        greedy.open()
        for _ in range(2000):  # A hundred seconds' work.
            greedy.send(SLOW_FRAME)
        greedy.read()
        assert [polite.track(frame).error for frame in blob_frames(5)] == [None] * 5
        assert tracked(blob_server) - before < 1000


def test_a_live_stream_past_capacity_drops_reports_and_stays_fresh(blob_server):
    def camera():
        for frame in blob_frames(150, corner=SLOW):
            time.sleep(SLOW_SECONDS / 10)
            yield frame

    before = blob_server.metric("motserve_frames_total", outcome="dropped")
    with blob_server.client() as client:
        results = list(client.stream(live=True).track_all(camera()))
    dropped = sum(result.dropped for result in results)
    assert [result.sequence for result in results] == list(range(1, 151))
    assert 0 < dropped == blob_server.metric("motserve_frames_total", outcome="dropped") - before
    assert sorted(results[-1].ids) == [1, 2]


def test_a_burst_on_a_live_stream_leaves_no_backlog(blob_server):
    small = frame_request(Frame(encoded(blob_image(0, corner=SLOW), ".png")))
    with RawCall(blob_server.address) as call:
        call.open(mode=pb.MODE_LIVE, detection_interval_frames=1)
        for request in [*[small] * 60, None]:
            call.send(request)
        outcomes = [response.answer.WhichOneof("outcome") for response in call.ending()[0]]
    assert (len(outcomes), outcomes[-1]) == (60, "tracks")
    assert LIVE_DEPTH[0] <= outcomes.count("tracks") < 30


def test_a_lossless_stream_past_capacity_drops_nothing(blob_server):
    with blob_server.client() as client:
        results = list(client.stream(window=100).track_all(blob_frames(3 * LOSSLESS_DEPTH, corner=SLOW)))
    assert all(len(result.tracks) == 2 for result in results[1:])


@pytest.mark.parametrize("mode", [pb.MODE_LOSSLESS, pb.MODE_LIVE])
def test_a_client_that_never_reads_is_pushed_back_and_holds_no_detector_buffer(blob_server, mode):
    request = frame_request(Frame(blob_image(0), detections=walkers(0, 200)))
    small_window = [("grpc.http2.bdp_probe", 0)]
    with RawCall(blob_server.address, options=small_window) as deaf, blob_server.client() as client:
        deaf.open(mode=mode)
        before = blob_server.megabytes()
        for _ in range(2500):  # Over a gigabyte.
            deaf.send(request)
            deaf.send(SLOW_FRAME)
        wait_until_steady(lambda: deaf.taken)
        assert deaf.taken < 2500
        assert blob_server.megabytes() < before + 60
        assert len(list(client.stream().track_all(blob_frames(20)))[-1].tracks) == 2


def test_cancelled_streams_free_their_slots_and_leave_nothing_behind():
    with ServerProcess(BLOBS, max_streams=2) as server, server.client() as client:
        churn(server, 100)
        megabytes, series = server.megabytes(), len(server.samples())
        churn(server, 400)
        assert server.megabytes() < megabytes * 1.05
        assert len(server.samples()) == series
        streams = [client.stream(), client.stream()]
        assert [len(list(stream.track_all(blob_frames(10)))[-1].tracks) for stream in streams] == [2, 2]
        with pytest.raises(UnreachableError, match="max_streams of 2"):
            server.client(connect_timeout=3).stream()
        refused = server.metric("motserve_stream_ends_total", reason="full")

        def make_room():
            wait_until(lambda: server.metric("motserve_stream_ends_total", reason="full") > refused)
            streams[0].close()

        threading.Thread(target=make_room).start()
        assert client.stream("tries again").track(blob_image(0)).error is None
        assert '"level": "error"' not in server.log


def test_probes_answer_while_every_slot_is_busy_with_4k_frames():
    request = frame_request(Frame(blob_image(0, (3840, 2160), SLOW)))
    with ServerProcess(BLOBS, max_streams=3) as server, ExitStack() as stack:
        for _ in range(3):
            call = stack.enter_context(RawCall(server.address))
            call.open()
            for _ in range(1000):
                call.send(request)
        wait_until(lambda: tracked(server))
        health = health_pb2_grpc.HealthStub(stack.enter_context(grpc.insecure_channel(server.address)))
        for _ in range(3):
            reply = health.Check(health_pb2.HealthCheckRequest(), timeout=PATIENCE_SECONDS)
            assert (reply.status, server.http("/readyz")[0]) == (reply.SERVING, 200)
        assert tracked(server) < 500  # They did not wait for the backlog.


def test_an_idle_stream_that_pings_stays_open_until_the_idle_limit():
    pings = [("grpc.keepalive_time_ms", 1100), ("grpc.http2.max_pings_without_data", 0)]
    with ServerProcess(max_idle_seconds=5) as server, RawCall(server.address, options=pings) as call:
        with server.client() as client, RawCall(server.address) as mute:
            stream = client.stream()
            before = [stream.track(detections=walkers(index)) for index in range(3)][-1]
            call.open()
            _, status, message = call.ending()
            assert status == mute.ending()[1] == grpc.StatusCode.DEADLINE_EXCEEDED
            assert "max_idle_seconds of 5" in message
            wait_until(lambda: server.metric("motserve_streams") == 0)
            assert stream.track(detections=walkers(3)).ids.tolist() == before.ids.tolist()
        assert server.stop(signal.SIGINT) == 0


def test_an_overloaded_replica_asks_a_stream_to_move_but_keeps_the_last():
    with ServerProcess(BLOBS, shed_queue_seconds=SLOW_SECONDS / 10) as server, ExitStack() as stack:
        calls = [stack.enter_context(RawCall(server.address)) for _ in range(2)]
        for call in calls:
            call.open()
            for _ in range(5000):
                call.send(SLOW_FRAME)
        moved = wait_until(lambda: [call for call in calls if call.read().move.reason == pb.MOVE_REASON_OVERLOADED])
        (staying,) = set(calls) - set(moved)
        assert all(staying.read().HasField("answer") for _ in range(100))
