"""The memory budget, alone and in a server."""

import asyncio
from contextlib import ExitStack

import grpc
import numpy as np
import pytest

from motserve.app import memory
from motserve.pipeline import budget
from motserve.pipeline.budget import Account, BudgetError, MemoryBudget
from motserve_client import Detections, Frame
from motserve_client.v1 import tracker_pb2 as pb
from tests.support.footage import SLOW, blob_frames, blob_image, h264_claiming, walkers
from tests.support.servers import BLOBS, ServerProcess, wait_until, wait_until_steady
from tests.support.wire import RawCall, frame_request

MEBIBYTE = 2**20


def test_a_large_frame_waits_for_room_and_neither_a_small_one_nor_a_silent_stream_is_in_the_way(monkeypatch):
    async def scenario():
        shared = MemoryBudget(8000, max_streams=10)
        holder, large, small, silent, late = (Account(shared) for _ in range(5))
        holder.frames.add(6000)
        waiting = asyncio.create_task(large.frames.take(3000))
        await asyncio.sleep(0)
        assert (shared.is_tight, shared.held) == (True, 6000)
        await small.frames.take(100)
        holder.frames.add(-2100)
        await waiting
        assert (shared.is_tight, shared.held) == (False, 7000)
        await silent.reserve("frame", 1000)
        await late.reserve("frame", 1000)  # The silent stream never sends, so its room goes back.
        assert shared.held == 8000
        for account in (holder, large, small, late):
            account.close()
        holder.frames.add(-3900)
        assert shared.held == 0

    monkeypatch.setattr(budget, "RESERVATION_SECONDS", 0.05)
    asyncio.run(scenario())


def test_the_stream_that_holds_least_goes_first():
    async def scenario():
        shared = MemoryBudget(8000, max_streams=1000)
        greedy, modest, leaving = (Account(shared) for _ in range(3))
        greedy.frames.add(6000)
        turns = [asyncio.create_task(account.frames.take(2000)) for account in (greedy, leaving, modest)]
        await asyncio.sleep(0)
        turns[1].cancel()
        greedy.frames.add(-2000)
        await turns[2]
        assert (turns[0].done(), shared.held) == (False, 6000)
        modest.close()
        await turns[0]

    asyncio.run(scenario())


def test_lasting_memory_is_refused_before_it_is_taken_and_may_always_shrink():
    shared = MemoryBudget(100 * MEBIBYTE, max_streams=10)
    first, second = Account(shared), Account(shared)
    first.claim("decoder", 70 * MEBIBYTE)
    for size, message in ((10, "is taken: try again"), (80, "needs 83,886,080 bytes, too many")):
        with pytest.raises(BudgetError, match=message):
            second.claim("session", size * MEBIBYTE)
    first.claim("decoder", MEBIBYTE)
    second.claim("session", 10 * MEBIBYTE)
    assert shared.held == 11 * MEBIBYTE


@pytest.mark.parametrize(
    ("limit", "least", "most"), [("max", 2**31, 2**31), (2**63, 2**31, 2**31), (2**36, 2**34, 2**35)]
)
def test_the_default_follows_the_containers_limit(monkeypatch, tmp_path, limit, least, most):
    (tmp_path / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr(memory, "LIMIT_FILES", [tmp_path / "absent", tmp_path / "memory.max"])
    assert least <= memory.default_budget() <= most


@pytest.fixture(scope="module")
def server():
    with ServerProcess(BLOBS, memory_budget_bytes=128 * MEBIBYTE) as server:
        yield server
        wait_until(lambda: server.metric("motserve_memory_held_bytes") == 0)
        assert "never retrieved" not in server.log


def test_lossless_streams_of_large_frames_are_held_back_and_lose_nothing(server):
    request = frame_request(Frame(blob_image(0, (1920, 1080), SLOW)))  # With no budget, 16 x 6 of them are 570 MB.
    before = server.megabytes()
    with ExitStack() as stack:
        calls = [stack.enter_context(RawCall(server.address)) for _ in range(16)]
        for call in calls:
            call.open()
        for message in [*[request] * 6, None]:
            for call in calls:
                call.send(message)
        assert all(
            [response.answer.HasField("tracks") for response in call.ending()[0]] == [True] * 6 for call in calls
        )
    assert server.megabytes("VmHWM") < before + 2 * 128


def test_a_live_stream_with_large_answers_that_stops_reading_holds_only_a_few(server):
    crowd = walkers(0, 400)
    request = frame_request(Frame(detections=Detections(crowd.boxes, crowd.scores, embeddings=np.eye(400, 2048))))
    with RawCall(server.address, options=[("grpc.http2.bdp_probe", 0)]) as deaf, server.client() as client:
        deaf.open(mode=pb.MODE_LIVE, include_embeddings=True)
        for _ in range(100):
            deaf.send(request)
        wait_until_steady(lambda: deaf.taken)
        assert server.metric("motserve_memory_held_bytes") < 96 * MEBIBYTE
        assert len(list(client.stream().track_all(blob_frames(5)))[-1].tracks) == 2


def test_a_stream_whose_decoder_does_not_fit_is_sent_away_and_the_others_go_on(server):
    frame = pb.Frame(video=pb.VideoPacket(codec=pb.VIDEO_CODEC_H264, data=h264_claiming(7200)), detections={})
    with RawCall(server.address) as call, server.client() as client:
        neighbour = client.stream()
        call.open()
        for _ in range(3):
            call.send(pb.TrackRequest(frame=frame).SerializeToString())
        _, status, message = call.ending()
        assert (status, "memory_budget_bytes" in message) == (grpc.StatusCode.RESOURCE_EXHAUSTED, True)
        assert neighbour.track(blob_image(0)).error is None
