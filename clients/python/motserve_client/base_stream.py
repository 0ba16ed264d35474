"""What the blocking and the asyncio stream do alike: everything with a call that does not wait for it."""

import threading
import time
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from motserve_client.async_call import AsyncCall
from motserve_client.call import BlockingCall
from motserve_client.connection import Connection
from motserve_client.options import StreamOptions
from motserve_client.pacing import Pending
from motserve_client.results import Result
from motserve_client.retry import CallEndedError, RetryPolicy
from motserve_client.stream_state import StreamState

AnyCall = TypeVar("AnyCall", BlockingCall, AsyncCall)


class BaseStream(StreamState, Generic[AnyCall]):
    """A stream's state and its current call. `Stream` and `AsyncStream` add the waiting."""

    def __init__(self, connection: Connection, name: str, options: StreamOptions, dial: Callable[..., AnyCall]) -> None:
        super().__init__(connection, name, options)
        self._dial: Callable[[Connection, list[bytes]], AnyCall] = dial
        self._call: AnyCall | None = None
        # Keeps a frame from being both among a new call's first requests and sent to it again.
        self._lock = threading.RLock()
        self._withheld: Result | None = None

    def _send(self, pending: Pending | None) -> None:
        """None says that no frame follows for now."""
        with self._lock:
            for request in self._enqueue(pending) if pending else self._pause():
                if self._call:
                    self._call.send(request)

    def _ensure_call(self) -> AnyCall:
        with self._lock:
            self._call = self._call or self._dial(self._connection, self._first_requests())
            return self._call

    def _decode_for_next_call(self, retry: RetryPolicy) -> None:
        """Decoding from a far key frame takes a while, which is not held against the server."""
        started = time.monotonic()
        for pending in self._out_of_reach():
            self._encoder.decode(pending)
        retry.postpone(time.monotonic() - started)

    def _take_call(self) -> AnyCall | None:
        """The call, for the caller to close. The next read makes another."""
        with self._lock:
            call, self._call = self._call, None
        return call

    def _pause_after(self, error: BaseException, retry: RetryPolicy) -> float:
        """How long to wait before calling again after a read has failed. Raises if there should be no other call."""
        if not isinstance(error, CallEndedError):
            raise error
        self._check_open()
        return retry.pause_after(error)

    def _give(self, result: Result) -> Iterator[Result]:
        """The result, unless the caller is too far behind. The caller's time on it is noted."""
        self._withheld = result if self._is_skipped(result) else None
        if not self._withheld:
            given_at = time.monotonic()
            yield self._finish(result)
            self._pacer.note_caller(time.monotonic() - given_at)

    def _give_last(self) -> Iterator[Result]:
        """The last result of `track_all` is never skipped."""
        result, self._withheld = self._withheld, None
        if result:
            yield self._finish(result)

    def _mark_closed(self) -> None:
        self._closed = True
        self._connection.open_streams.discard(self)
