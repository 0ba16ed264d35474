"""Server processes that tests share. A test that stops a server, or sets it up its own way, starts its own."""

import pytest


def _shared_server(model):
    from tests.support.servers import ServerProcess

    with ServerProcess(model) as server:
        yield server
        assert server.process.poll() is None, server.log


@pytest.fixture(scope="session")
def blob_server():
    """A server whose detector finds white rectangles exactly."""
    yield from _shared_server("blobs")


@pytest.fixture(scope="session")
def psmot_server():
    """A server with the shipped psmot-fast."""
    yield from _shared_server("psmot-fast")
