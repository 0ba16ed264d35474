"""When to try again, and when to give up."""

import logging
import random
import time

import grpc

from motserve_client.connection import DEFAULT_TIMEOUT_SECONDS, Connection
from motserve_client.errors import RefusedError, UnreachableError
from motserve_client.v1.contract import STARTING

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 1.0
# Every other status may come from one replica, a proxy or the network, and the next call may fare better.
FINAL_STATUSES = {
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.UNAUTHENTICATED,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.UNIMPLEMENTED,
}


class CallEndedError(Exception):
    """A call ended while an answer was awaited."""

    def __init__(self, cause: str = "the server ended the call", status: grpc.StatusCode | None = None) -> None:
        super().__init__(cause)
        self.status = status
        self.is_starting = status == grpc.StatusCode.UNAVAILABLE and cause.startswith(STARTING)

    @classmethod
    def from_rpc(cls, error: grpc.RpcError) -> "CallEndedError":
        """The same fault as a gRPC error."""
        return cls(error.details() or error.code().name, error.code())


def not_resumable(address: str, cause: str) -> UnreachableError:
    """The error of a stream that has lost its call, and has no checkpoint to carry on from."""
    return UnreachableError(f"lost {address}, and the stream is not resumable: {cause}")


class RetryPolicy:
    """The wait for one answer, through any number of calls."""

    def __init__(self, connection: Connection, is_open: bool, is_resumable: bool) -> None:
        self._connection = connection
        self._may_retry = is_resumable or not is_open
        self._answer_seconds = self._outage_seconds = connection.connect_timeout
        if is_open:
            self._outage_seconds = connection.reconnect_timeout
            self._answer_seconds = connection.answer_timeout or self._outage_seconds or DEFAULT_TIMEOUT_SECONDS
        # A caller who asked for one call, or for an answer in so many seconds, is held to that.
        self._waits_for_start = not is_open or (connection.reconnect_timeout > 0 and connection.answer_timeout is None)
        self._starting_since: float | None = None
        self._pause = 0.0
        self._cause = "it sent nothing"
        self._lost_at: float | None = None
        self.deadline = self._answer_by = time.monotonic() + self._answer_seconds

    def end_outage(self) -> None:
        """The server was heard from, so only the limit on the answer holds."""
        self._lost_at, self.deadline = None, self._answer_by

    def postpone(self, seconds: float) -> None:
        """The client itself was busy for so long, which is not the server's delay."""
        self.deadline += seconds
        self._answer_by += seconds
        if self._lost_at is not None:
            self._lost_at += seconds

    def pause_after(self, ending: CallEndedError) -> float:
        """How long to wait before the next call. Raises if there should be none."""
        address, now = self._connection.address, time.monotonic()
        said_before = self._connection.starting_reason
        self._connection.starting_reason = str(ending) if ending.is_starting else None
        if ending.status in FINAL_STATUSES:
            raise RefusedError(f"{address} refused the stream: {ending}") from None
        if now < self.deadline:  # Past the deadline the call was cut by us, which says nothing about the server.
            self._cause = str(ending)
        if not self._may_retry:
            raise not_resumable(address, self._cause) from None
        if ending.is_starting and self._waits_for_start:
            self._wait_for_start(now)
            if self._cause != said_before:
                log.warning("waiting for %s: %s", address, ending)
        elif now + self._pause >= self._answer_by:
            raise self._no_answer(self._answer_seconds) from None
        elif self._lost_at is None:
            # One call is always made, with time to connect: a server that asks a stream to move is not lost.
            self._lost_at = now
            self.deadline = min(self._answer_by, now + max(self._outage_seconds, self._connection.connect_timeout))
        elif now + self._pause >= self._lost_at + self._outage_seconds:
            raise self._no_answer(self._outage_seconds) from None
        log.info("calling %s again: %s", address, ending)
        # The jitter keeps the cameras of a failed replica from all coming back at the same instant.
        pause = self._pause * random.uniform(0.5, 1)
        self._pause = min(max(2 * self._pause, FIRST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS)
        return pause

    def _wait_for_start(self, now: float) -> None:
        """The other limits begin again. A server that is compiling may be slow to answer the next call."""
        if self._starting_since is None:
            self._starting_since = now
        if now - self._starting_since >= self._connection.start_timeout:
            raise self._no_answer(self._connection.start_timeout) from None
        self._answer_seconds = max(self._answer_seconds, DEFAULT_TIMEOUT_SECONDS)
        self._answer_by = now + self._answer_seconds
        self.end_outage()

    def _no_answer(self, seconds: float) -> UnreachableError:
        return UnreachableError(f"no answer from {self._connection.address} in {seconds:g} s: {self._cause}")
