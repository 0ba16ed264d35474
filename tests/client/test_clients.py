"""Both clients against a real server."""

import asyncio
import itertools
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

from motserve_client import AsyncClient, Client, ClientError, Detections, Frame, RefusedError
from motserve_client.frames import to_request
from tests.support.footage import SLOW, blob_frames, blob_image, walker_frames
from tests.support.servers import PATIENCE_SECONDS, ServerProcess, wait_until


def test_the_four_ways_to_track_agree(blob_server):
    frames = list(blob_frames(12))

    async def arriving():
        for frame in frames:
            yield frame

    async def with_asyncio():
        async with blob_server.client(AsyncClient) as client, client.stream("one by one") as stream:
            return [
                [(await stream.track(frame.image, frame.time)).tracks for frame in frames],
                [result.tracks async for result in client.stream().track_all(frames)],
                [result.tracks async for result in client.stream().track_all(arriving())],
            ]

    with blob_server.client() as client, client.stream("lobby") as stream:
        expected = [stream.track(frame).tracks for frame in frames]
        pipelined = [result.tracks for result in client.stream().track_all(frames)]
    assert {track.class_name for track in expected[-1]} == {"tall", "wide"}
    assert [pipelined, *asyncio.run(with_asyncio())] == [expected] * 4


def test_the_asyncio_client_rides_out_a_kill_and_a_drain():
    async def track(server, stops):
        async with server.client(AsyncClient) as client, client.stream() as stream:
            tracks = []
            async for result in stream.track_all(walker_frames(80)):
                tracks.append(result.tracks)
                if how := stops.get(result.sequence):
                    await asyncio.to_thread(server.stop, how)
                    server.start(wait=False)
            return tracks, stream.reconnections

    with ServerProcess() as server:
        expected, _ = asyncio.run(track(server, {}))
        assert asyncio.run(track(server, {10: signal.SIGKILL, 40: signal.SIGTERM})) == (expected, 2)


def test_a_cancelled_await_loses_no_frame_and_a_refusal_is_raised(blob_server):
    async def scenario():
        async with blob_server.client(AsyncClient) as client, client.stream() as stream:
            waiting = asyncio.create_task(stream.track(blob_image(0, corner=SLOW)))
            while not stream._unanswered and not waiting.done():
                await asyncio.sleep(0)
            waiting.cancel()
            await asyncio.wait([waiting])
            result = await stream.track(blob_image(1))
            with pytest.raises(RefusedError, match="no class 'cat'"):
                await client.stream(classes=["cat"]).track(blob_image(0))
            return result

    result = asyncio.run(scenario())
    assert (result.sequence, result.ids.tolist()) == (2, [1, 2])


def test_the_client_reads_only_a_window_ahead_and_goes_on_after_a_break(blob_server):
    taken = []

    def endless():
        for index in itertools.count():
            taken.append(index)
            yield blob_image(index)

    with blob_server.client() as client, client.stream(window=3) as stream:
        results = stream.track_all(endless())
        next(results)
        wait_until(lambda: len(taken) >= 5)  # One answered, three unanswered and one in hand.
        results.close()
        assert len(taken) == 5
        assert stream.track(blob_image(5)).ids.tolist() == [1, 2]


def test_an_answer_does_not_wait_for_the_next_frame_and_the_sources_error_comes_last(blob_server):
    answered = threading.Event()

    def camera():
        yield blob_image(0)
        assert answered.wait(PATIENCE_SECONDS)
        yield blob_image(1)
        raise KeyError("unplugged")

    with blob_server.client() as client:
        results = client.stream().track_all(camera())
        assert next(results).sequence == 1
        answered.set()
        assert next(results).sequence == 2
        with pytest.raises(KeyError, match="unplugged"):
            next(results)


def test_the_asyncio_client_lets_a_source_reuse_its_array_and_raises_its_error_last(blob_server):
    frames, found = list(blob_frames(12)), []

    def camera():
        shared = np.empty_like(frames[0].image)
        for frame in frames:
            shared[:] = frame.image
            yield Frame(shared, frame.time)
        raise KeyError("unplugged")

    async def track():
        async with blob_server.client(AsyncClient) as client:
            async for result in client.stream().track_all(camera()):
                found.append(result.tracks)

    with pytest.raises(KeyError, match="unplugged"):
        asyncio.run(track())
    with blob_server.client() as client:
        assert found == [result.tracks for result in client.stream().track_all(frames)]


def test_mistakes_are_named_and_leave_the_stream_usable(blob_server):
    with blob_server.client() as client:
        stream = client.stream()
        with pytest.raises(ValueError, match="uint8 array"):
            stream.track(np.zeros((4, 4, 3)))
        with pytest.raises(TypeError, match="not str"):
            stream.track("frame.jpg")
        with pytest.raises(ValueError, match="Nx4"):
            stream.track(detections=Detections(np.ones((2, 6)), [1, 1]))
        with pytest.raises(TypeError, match="unknown stream option 'mode'"):
            client.stream(mode="live")
        assert stream.track(blob_image(0)).sequence == 1
    with pytest.raises(ClientError, match="closed"):
        stream.track(blob_image(0))
    with pytest.raises(ClientError, match="HOST:PORT"):
        Client("http://localhost:50051")


@pytest.mark.parametrize(("size", "sent"), [((3840, 2160), (960, 540)), ((1024, 576), (512, 288)), ((800, 600),) * 2])
def test_an_array_is_halved_while_it_covers_the_models_input(size, sent):
    message = to_request(Frame(blob_image(0, size)), (512, 288), None).frame
    assert (message.raw_image.size.width_pixels, message.raw_image.size.height_pixels) == sent
    assert (message.source_size.width_pixels, message.source_size.height_pixels) == size


def test_the_client_imports_no_other_package_of_ours():
    code = "import sys, motserve_client.writers; print({n.split('.')[0] for n in sys.modules if 'motserve' in n})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'motserve_client'}\n"


@pytest.mark.parametrize("ending", ["closed", "broken off", "begun again"])
def test_s63_an_asyncio_stream_leaves_no_task_behind(blob_server, ending):
    async def one_frame_and_then_silence():
        yield next(walker_frames(1))
        await asyncio.get_running_loop().create_future()

    async def track():
        async with blob_server.client(AsyncClient) as client:
            stream = client.stream()
            results = stream.track_all(one_frame_and_then_silence())
            await anext(results)
            if ending == "broken off":
                await results.aclose()
            elif ending == "begun again":
                assert [result.sequence async for result in stream.track_all(walker_frames(2))] == [2, 3]
        return asyncio.all_tasks() - {asyncio.current_task()}

    assert not {task.get_coro().__qualname__ for task in asyncio.run(track())} & {
        "AsyncStream._feed",
        "AsyncCall._write",
    }
