"""One blocking gRPC call of a stream."""

import threading
import time
from queue import SimpleQueue

import grpc

from motserve_client.connection import TRACK_METHOD, Connection
from motserve_client.retry import CallEndedError

WATCH_SECONDS = 0.5  # How late a deadline may be noticed. Shorter wakes a thread for each stream more often.


class BlockingCall:
    """Sending never blocks, and reading blocks up to a deadline."""

    def __init__(self, connection: Connection, first_requests: list[bytes]) -> None:
        self._requests: SimpleQueue[bytes | None] = SimpleQueue()
        for request in first_requests:
            self.send(request)
        self._channel = connection.dial()
        track = self._channel.stream_stream(TRACK_METHOD)
        self._responses = track(iter(self._requests.get, None), metadata=connection.metadata)
        self._deadline = float("inf")
        self._closed = threading.Event()
        # gRPC's read has no timeout. A watcher gives it one, without the extra thread hop of a reader.
        threading.Thread(target=self._watch, name="motserve-deadline", daemon=True).start()

    def send(self, request: bytes) -> None:
        """Queue a request."""
        self._requests.put(request)

    def read(self, deadline: float) -> bytes:
        """The next response, or CallEndedError."""
        self._deadline = deadline
        try:
            return next(self._responses)
        except StopIteration:
            raise CallEndedError from None
        except grpc.RpcError as error:
            raise CallEndedError.from_rpc(error) from None
        finally:
            self._deadline = float("inf")

    def close(self) -> None:
        """End the call and its connection."""
        self._closed.set()
        self._responses.cancel()
        self._requests.put(None)
        self._channel.close()

    def _watch(self) -> None:
        while not self._closed.wait(WATCH_SECONDS):
            if time.monotonic() > self._deadline:
                self._responses.cancel()
