"""The blocking client."""

import threading
import time
from collections.abc import Iterable, Iterator
from queue import SimpleQueue
from typing import Self, Unpack

from motserve_client.base_stream import BaseStream
from motserve_client.call import BlockingCall
from motserve_client.connection import Connection
from motserve_client.errors import RefusedError
from motserve_client.frames import Detections, Frame, Image
from motserve_client.options import StreamOptions
from motserve_client.pacing import NUDGE_SECONDS, Pending
from motserve_client.results import Result
from motserve_client.retry import RetryPolicy
from motserve_client.stream_state import as_frame, undecoded

FEEDER_EXIT_SECONDS = 1.0


class Stream(BaseStream[BlockingCall]):
    """One camera's frames. Use it from one thread at a time; `close` may come from any."""

    def __init__(self, connection: Connection, name: str, options: StreamOptions) -> None:
        super().__init__(connection, name, options, BlockingCall)
        self._sent: SimpleQueue[Pending | BaseException | None] = SimpleQueue()
        connection.open_streams.add(self)  # So that closing the client ends the wait below.
        try:
            self._next_event(self._retry_policy())
        except BaseException:
            self.close()
            raise

    def track(
        self, frame: Frame | Image | None = None, time: float | None = None, detections: Detections | None = None
    ) -> Result:
        """Send one frame and wait for its answer."""
        pending = self._encode(as_frame(frame, time, detections))
        self._send(pending)
        return self._finish(self._result_of(pending))

    def track_all(self, frames: Iterable[Frame | Image]) -> Iterator[Result]:
        """One result for each frame, in order, while another thread reads and sends the frames that follow.

        A camera's frames that have grown too old get no result, and the next result counts them in `skipped`.
        """
        sent = self._sent = SimpleQueue()
        answered, stopped, self._withheld = threading.Event(), threading.Event(), None
        arguments = frames, sent, answered, stopped
        feeder = threading.Thread(target=self._feed, args=arguments, name="motserve-feeder", daemon=True)
        feeder.start()
        try:
            while isinstance(item := sent.get(), Pending):
                result = self._result_of(item)
                if not answered.is_set():
                    answered.set()
                yield from self._give(result)
            yield from self._give_last()
            if item:
                raise item
            self._check_open()
        finally:
            stopped.set()
            answered.set()
            feeder.join(FEEDER_EXIT_SECONDS)

    def prime(self, frame: Frame | Image) -> None:
        """On a stream opened with a checkpoint, show the server the last frame that was tracked before it.

        The next frame's motion is measured from this one, so the tracks go on exactly as if there had been no break.
        """
        self._set_previous(as_frame(frame))
        self._hang_up()
        try:
            self._next_event(self._retry_policy())
        except RefusedError:
            self._previous = None
            raise

    def close(self) -> None:
        """End the stream. Frames that are still unanswered are forgotten."""
        self._mark_closed()
        self._hang_up()
        self._sent.put(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _feed(
        self,
        frames: Iterable[Frame | Image],
        sent: SimpleQueue[Pending | BaseException | None],
        answered: threading.Event,
        stopped: threading.Event,
    ) -> None:
        ending = None
        try:
            for frame in map(as_frame, undecoded(frames)):
                while not (stopped.is_set() or self._has_room(frame)):
                    answered.wait(NUDGE_SECONDS)
                    answered.clear()
                if stopped.is_set():
                    return
                if self._passes_over(frame):
                    self._send(None)
                else:
                    self._send(pending := self._encode(frame, self._can_forward(frame)))
                    sent.put(pending)
        except BaseException as error:
            ending = error
        if not stopped.is_set():
            self._send(None)
        sent.put(ending)

    def _result_of(self, pending: Pending) -> Result:
        # Earlier answers come first if the caller left `track_all` midway.
        retry = self._retry_policy()
        while (result := self._next_event(retry)) is None or result.sequence != pending.sequence:
            retry.end_outage()
        return result

    def _next_event(self, retry: RetryPolicy) -> Result | None:
        while True:
            if not self._call:
                with self._lock:
                    self._decode_for_next_call(retry)
            call = self._ensure_call()
            try:
                return self._receive(call.read(retry.deadline))
            except BaseException as error:
                self._hang_up()  # Also after Ctrl-C, which leaves a read half done.
                time.sleep(self._pause_after(error, retry))

    def _hang_up(self) -> None:
        if call := self._take_call():
            call.close()


class Client(Connection):
    """Opens streams on a server, and closes those that are left when it is closed."""

    def stream(self, name: str = "", **options: Unpack[StreamOptions]) -> Stream:
        """Open a stream for one camera."""
        return Stream(self, name, options)

    def close(self) -> None:
        """Close every stream."""
        for stream in list(self.open_streams):
            stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
