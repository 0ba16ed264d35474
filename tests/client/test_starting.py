"""S52: a client waits for a server that says it is starting, and says why."""

import asyncio
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from motserve_client import AsyncClient, Client, ClientError, UnreachableError
from tests.support.footage import blob_image, walkers, write_video
from tests.support.servers import BLOBS, MOTSERVE, PATIENCE_SECONDS, ServerProcess, free_port, wait_until

BRIEF_SECONDS = 2


@pytest.fixture
def server(tmp_path):
    """It is starting until its gate exists."""
    settings = {"port": free_port(), "metrics_port": free_port(), "blob_gate": tmp_path / "gate"}
    with ServerProcess(BLOBS, wait=False, **settings) as server:
        wait_until(lambda: server.http("/livez")[0] == 200)
        yield server


def test_every_client_waits_past_its_other_limits_and_says_why(server, tmp_path, caplog):
    async def track_async():
        async with AsyncClient(server.address, connect_timeout=BRIEF_SECONDS) as client, client.stream() as stream:
            return await stream.track(detections=walkers(0))

    video = write_video(tmp_path / "clip.mp4", [blob_image(0)] * 3)
    command = [*MOTSERVE, "track", video, "--server", server.address]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process,
        ThreadPoolExecutor() as pool,
        Client(server.address, connect_timeout=BRIEF_SECONDS) as client,
    ):
        try:
            waits = [pool.submit(lambda: client.stream().track(detections=walkers(0)))]
            waits.append(pool.submit(asyncio.run, track_async()))
            assert "the server is starting: it is loading its networks" in process.stderr.readline()
            time.sleep(Client.connect_timeout + 1)
            assert "it is loading its networks" in client.starting_reason
            assert len(caplog.messages) <= 4  # A line for each client and reason, and not one for each try.
            assert caplog.messages[0].startswith(f"waiting for {server.address}: the server is starting")
        finally:
            server.settings["blob_gate"].touch()
        assert [wait.result().error for wait in waits] == [None, None]
        assert (process.wait(), client.starting_reason) == (0, None)


def test_the_wait_ends_at_its_own_limit_when_the_client_closes_and_when_the_server_dies(server):
    with pytest.raises(UnreachableError, match=r"in 0\.2 s: the server is starting"):
        server.client(start_timeout=0.2).stream()
    closing, orphan = server.client(), server.client(connect_timeout=BRIEF_SECONDS)
    with ThreadPoolExecutor() as pool:
        waits = [pool.submit(client.stream) for client in (closing, orphan)]
        wait_until(lambda: closing.starting_reason and orphan.starting_reason)
        closing.close()
        with pytest.raises(ClientError, match="closed"):
            waits[0].result(PATIENCE_SECONDS)
        server.stop()
        with pytest.raises(UnreachableError, match=f"in {BRIEF_SECONDS} s"):
            waits[1].result(PATIENCE_SECONDS)


def test_an_open_stream_waits_for_a_server_that_starts_again(server):
    gate = server.settings["blob_gate"]
    gate.touch()
    with server.client() as client, ThreadPoolExecutor() as pool:
        stream = client.stream()
        ids = [stream.track(detections=walkers(index)) for index in range(3)][-1].ids.tolist()
        gate.unlink()
        server.stop()
        server.start(wait=False)
        wait_until(lambda: server.http("/livez")[0] == 200)
        client.reconnect_timeout = BRIEF_SECONDS
        waiting = pool.submit(stream.track, detections=walkers(3))
        time.sleep(BRIEF_SECONDS + 1)
        gate.touch()
        assert waiting.result().ids.tolist() == ids
