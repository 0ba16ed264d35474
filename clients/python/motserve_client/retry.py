"""When to try again, and when to give up."""

import logging
import random
import time

import grpc

from motserve_client.errors import RefusedError, UnreachableError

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

    @classmethod
    def from_rpc(cls, error: grpc.RpcError) -> "CallEndedError":
        """The same fault as a gRPC error."""
        return cls(error.details() or error.code().name, error.code())


class Patience:
    """The wait for one answer, through any number of calls."""

    def __init__(self, address: str, seconds: float, may_retry: bool) -> None:
        self._address = address
        self._seconds = seconds
        self._may_retry = may_retry
        self._pause = 0.0
        self._cause = "it sent nothing"
        self.deadline = time.monotonic() + seconds

    def pause_after(self, ending: CallEndedError) -> float:
        """How long to wait before the next call. Raises if there should be none."""
        if ending.status in FINAL_STATUSES:
            raise RefusedError(f"{self._address} refused the stream: {ending}") from None
        remaining = self.deadline - time.monotonic()
        if remaining > 0:  # Past the deadline the call was cut by us, which says nothing about the server.
            self._cause = str(ending)
        if not self._may_retry:
            raise UnreachableError(f"lost {self._address}, and the stream is not resumable: {self._cause}") from None
        if remaining <= self._pause:
            raise UnreachableError(f"no answer from {self._address} in {self._seconds:g} s: {self._cause}") from None
        log.info("calling %s again: %s", self._address, ending)
        # The jitter keeps the cameras of a failed replica from all coming back at the same instant.
        pause = self._pause * random.uniform(0.5, 1)
        self._pause = min(max(2 * self._pause, FIRST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS)
        return pause
