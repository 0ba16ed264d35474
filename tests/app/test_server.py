"""The server as a whole: the real model, health, reflection, metrics, and the long scenarios at a small size."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from benchmarks import malformed, soak
from motserve_client import Frame
from motserve_client.connection import SERVICE
from motserve_client.v1 import tracker_pb2 as pb
from motserve_client.v1.tracker_pb2_grpc import TrackerServiceStub
from tests.support.footage import blob_frames, blob_image, panning_demo
from tests.support.servers import BLOBS, PATIENCE_SECONDS, ServerProcess, free_port, wait_until
from tests.support.wire import RawCall

CLASSES = ["person", "bicycle", "motorcycle", "car", "bus", "truck"]


def alone_and_together(server, clips):
    def track(number):
        stream = client.stream(association=("adaptive", "motdt")[number % 2])
        return [result.tracks for result in stream.track_all(clips[number])]

    with server.client() as client, ThreadPoolExecutor(len(clips)) as pool:
        return [track(number) for number in range(len(clips))], list(pool.map(track, range(len(clips))))


def test_four_streams_at_once_give_the_tracks_of_each_alone(psmot_server):
    frames = list(panning_demo(40))
    alone, together = alone_and_together(psmot_server, [frames[start : start + 10] for start in range(0, 40, 10)])
    assert all(any(tracks) for tracks in alone)
    assert together == alone


def test_no_frame_waits_for_the_compiler(monkeypatch, capfd):
    monkeypatch.setenv("NUMBA_DEBUG_CACHE", "1")  # It prints a line for each function that it loads or compiles.
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    with ServerProcess(BLOBS, matcher="fine-match", runtime="cpu") as server, server.client() as client:
        assert "[cache]" in capfd.readouterr().out
        for association in ("adaptive", "motdt"):
            # Long enough for Fine-Match to take a second view of each track.
            frames = [Frame(blob_image(index), index / 10) for index in range(60)]
            assert len(list(client.stream(association=association).track_all(frames))[-1].tracks) == 2
        assert capfd.readouterr().out == ""


def test_frames_are_batched_across_streams_and_answered_as_if_alone(blob_server):
    def counts():
        return [blob_server.metric(f"motserve_batch_size_{name}") for name in ("sum", "count")]

    frames_before, batches_before = counts()
    frames = list(blob_frames(120))
    alone, together = alone_and_together(blob_server, [frames[start : start + 15] for start in range(0, 120, 15)])
    assert together == alone
    assert counts()[1] - batches_before < counts()[0] - frames_before


def test_metrics_count_every_frame_and_stage(blob_server):
    wait_until(lambda: blob_server.metric("motserve_streams") == blob_server.metric("motserve_queue_depth") == 0)
    names = [f"motserve_{stage}_seconds_count" for stage in ("frame", "queue", "decode", "detect", "associate")]
    names += ["motserve_frames_total", "motserve_detections_total"]
    before = [blob_server.metric(name) for name in names]
    with blob_server.client() as client:
        stream = client.stream()
        times = [stream.track(frame) for frame in (b"junk", *blob_frames(5))][-1].times
        assert blob_server.metric("motserve_streams") == 1
    assert [blob_server.metric(name) - count for name, count in zip(names, before, strict=True)] == [5] * 5 + [6, 10]
    stages = times.queue_seconds + times.decode_seconds + times.detect_seconds + times.associate_seconds
    assert stages == pytest.approx(times.total_seconds, rel=1e-4)
    assert blob_server.metric("motserve_info", model="blobs", runtime="test") == 1


def test_reflection_and_the_generated_stub_describe_the_server(psmot_server):
    with grpc.insecure_channel(psmot_server.address) as channel:
        service = DescriptorPool(ProtoReflectionDescriptorDatabase(channel)).FindServiceByName(SERVICE)
        info = TrackerServiceStub(channel).GetServerInfo(pb.GetServerInfoRequest(), PATIENCE_SECONDS)
    assert [method.name for method in service.methods] == ["Track", "GetServerInfo"]
    assert (info.model.name, info.model.class_names, info.limits.max_streams) == ("psmot-fast", CLASSES, 256)
    assert info.runtime_reason


def test_it_is_live_but_not_ready_until_the_model_is_loaded(tmp_path):
    settings = {"port": free_port(), "metrics_port": free_port(), "blob_gate": tmp_path / "gate"}
    with ServerProcess(BLOBS, wait=False, **settings) as server, grpc.insecure_channel(server.address) as channel:

        def is_serving():
            check = health_pb2_grpc.HealthStub(channel).Check
            reply = check(health_pb2.HealthCheckRequest(service=SERVICE), PATIENCE_SECONDS, wait_for_ready=True)
            return reply.status == reply.SERVING

        wait_until(lambda: server.http("/livez")[0] == 200)
        assert (is_serving(), server.http("/readyz")[0]) == (False, 503)
        with RawCall(server.address) as call:
            assert call.ending()[1] == grpc.StatusCode.UNAVAILABLE
        assert server.stop(signal.SIGTERM) == 0
        settings["blob_gate"].touch()
        server.start()
        assert server.http("/readyz")[0] == 200
        assert wait_until(is_serving)


def test_with_no_model_an_image_alone_is_refused_and_the_default_is_adaptive():
    with ServerProcess() as server, server.client() as client, RawCall(server.address) as call:
        assert call.open().association == pb.ASSOCIATION_ADAPTIVE
        assert "has no model" in client.stream().track(blob_image(0)).error


def test_malformed_messages_harm_nothing():
    with ServerProcess(BLOBS) as server:
        server.cap_memory(malformed.SPARE_MEGABYTES)
        outcomes, neighbour_is_untouched = malformed.send_malformed(server, 600)
    assert outcomes.keys() == malformed.GOOD_OUTCOMES
    assert neighbour_is_untouched


def test_memory_stays_flat_under_churn():
    with ServerProcess() as server:
        run = soak.Soak(server, 5000, image_streams=0, longest_stream=60)
        asyncio.run(run.run(stream_count=10))
        assert run.growth < soak.MAX_GROWTH
        assert wait_until(lambda: server.metric("motserve_streams") == 0)
