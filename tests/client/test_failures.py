"""Wrong addresses, slow and lost servers, and streams that cannot resume."""

import asyncio
import signal
import time
from unittest import mock

import pytest

from motserve_client import AsyncClient, Client, ClientError, UnreachableError
from motserve_client.call import BlockingCall
from tests.support.footage import SLOW, blob_image, walkers
from tests.support.servers import PATIENCE_SECONDS, ServerProcess


@pytest.mark.parametrize("address", ["localhost", "localhost:", "127.0.0.1", "[::1]", "::1"])
def test_a_missing_port_is_named(address):
    with pytest.raises(ClientError, match="has no port"):
        Client(address, token="x")


def test_grpcs_own_targets_and_a_tls_host_need_no_port():
    for address in ("unix:tracker.sock", "unix:///run/tracker.sock", "dns:///localhost", "[::1]:50051"):
        assert Client(address).address == address
    assert Client("localhost", token="x", tls=True).metadata


def test_a_short_reconnect_timeout_limits_only_an_outage():
    with ServerProcess() as server, server.client(reconnect_timeout=0) as client:
        stream = client.stream()
        assert not stream.track(detections=walkers(0)).error
        stream._call._responses.cancel()  # The server is still there, as after an idle timeout.
        assert stream.track(detections=walkers(1)).ids.size
        assert stream.reconnections == 1

        server.process.send_signal(signal.SIGSTOP)
        client.answer_timeout = 0.3
        with pytest.raises(UnreachableError, match=r"in 0\.3 s: it sent nothing"):
            stream.track(detections=walkers(2))

        server.stop()
        client.answer_timeout = PATIENCE_SECONDS
        for client.reconnect_timeout in (0, 0.2):
            started = time.monotonic()
            with pytest.raises(UnreachableError, match=f"in {client.reconnect_timeout} s"):
                stream.track(detections=walkers(3))
            assert time.monotonic() - started < PATIENCE_SECONDS / 2


def test_a_stream_that_cannot_resume_stays_lost_after_ctrl_c(blob_server):
    with blob_server.client() as client, client.stream(resumable=False) as stream:
        with mock.patch.object(BlockingCall, "read", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
            stream.track(blob_image(0))
        for _ in range(2):
            with pytest.raises(UnreachableError, match="not resumable"):
                stream.track(blob_image(1))


def test_a_stream_that_cannot_resume_stays_lost_after_a_cancelled_await(blob_server):
    async def scenario():
        async with blob_server.client(AsyncClient) as client, client.stream(resumable=False) as stream:
            waiting = asyncio.create_task(stream.track(blob_image(0, corner=SLOW)))
            while not stream._unanswered and not waiting.done():
                await asyncio.sleep(0)
            waiting.cancel()
            await asyncio.wait([waiting])
            await stream.track(blob_image(1))

    with pytest.raises(UnreachableError, match="not resumable"):
        asyncio.run(scenario())
