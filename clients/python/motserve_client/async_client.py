"""The asyncio client."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Self, Unpack

import numpy as np

from motserve_client.async_call import AsyncCall
from motserve_client.connection import Connection
from motserve_client.frames import PAUSE, Detections, Frame, Image
from motserve_client.options import StreamOptions
from motserve_client.pacing import NUDGE_SECONDS, Pending
from motserve_client.results import Result
from motserve_client.retry import CallEndedError, RetryPolicy
from motserve_client.session import Session, as_frame, undecoded


class AsyncStream(Session):
    """One camera's frames. Open it with `async with`, and use it from one task at a time."""

    def __init__(self, connection: Connection, name: str, options: StreamOptions) -> None:
        super().__init__(connection, name, options)
        self._call: AsyncCall | None = None
        self._sent: asyncio.Queue[Pending | None] = asyncio.Queue()

    async def track(
        self, frame: Frame | Image | None = None, time: float | None = None, detections: Detections | None = None
    ) -> Result:
        """Send one frame and wait for its answer."""
        await self._ensure_opened()
        return self._finish(await self._result_of(await self._send(as_frame(frame, time, detections))))

    async def track_all(self, frames: Iterable[Frame | Image] | AsyncIterable[Frame | Image]) -> AsyncIterator[Result]:
        """As `Stream.track_all`. Another task reads and sends the frames that follow."""
        await self._ensure_opened()
        sent = self._sent = asyncio.Queue()
        answered, skipped = asyncio.Event(), None
        arriving = frames if isinstance(frames, AsyncIterable) else _read_in_thread(undecoded(frames))
        feeder = asyncio.create_task(self._feed(arriving, sent, answered))
        try:
            while (pending := await sent.get()) is not None:
                result = await self._result_of(pending)
                answered.set()
                if not (skipped := result if self._is_skipped(result) else None):
                    given_at = time.monotonic()
                    yield self._finish(result)
                    self._pacer.note_caller(time.monotonic() - given_at)
            if skipped:
                yield self._finish(skipped)
            self._check_open()
            await feeder  # Raises what the frames' iterator raised.
        finally:
            feeder.cancel()

    async def close(self) -> None:
        """End the stream. Frames that are still unanswered are forgotten."""
        self._closed = True
        self._connection.open_streams.discard(self)
        self._sent.put_nowait(None)
        await self._hang_up()

    async def __aenter__(self) -> Self:
        await self._ensure_opened()
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()

    async def _ensure_opened(self) -> None:
        if not self.epoch:
            await self._next_event(self._retry_policy())

    async def _feed(
        self, frames: AsyncIterable[Frame | Image], sent: asyncio.Queue[Pending | None], answered: asyncio.Event
    ) -> None:
        try:
            async for item in frames:
                frame = as_frame(item)
                while not (frame is PAUSE or self._has_room(frame)):
                    answered.clear()
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(NUDGE_SECONDS):
                            await answered.wait()
                if frame is PAUSE or self._passes_over(frame):
                    self._write(self._pause())
                else:
                    sent.put_nowait(await self._send(frame, self._can_forward(frame)))
        finally:
            if sent is self._sent:  # Or a later `track_all` has taken over.
                self._write(self._pause())
            sent.put_nowait(None)

    async def _send(self, frame: Frame, is_forwarded: bool = False) -> Pending:
        is_heavy = not is_forwarded and (frame.picture or isinstance(frame.image, np.ndarray))
        pending = await asyncio.to_thread(self._encode, frame) if is_heavy else self._encode(frame, is_forwarded)
        self._write(self._enqueue(pending))
        return pending

    def _write(self, requests: list[bytes]) -> None:
        if self._call:
            for request in requests:
                self._call.send(request)

    async def _result_of(self, pending: Pending) -> Result:
        # Earlier answers come first if the caller was cancelled, or left `track_all` midway.
        retry = self._retry_policy()
        while (result := await self._next_event(retry)) is None or result.sequence != pending.sequence:
            retry.end_outage()
        return result

    async def _next_event(self, retry: RetryPolicy) -> Result | None:
        while True:
            call = self._call = self._call or AsyncCall(self._connection, self._first_requests())
            try:
                return self._receive(await call.read(retry.deadline))
            except BaseException as error:
                await self._hang_up()  # Also on cancellation, which ends the gRPC call.
                if not isinstance(error, CallEndedError):
                    raise
                self._check_open()
                await asyncio.sleep(retry.pause_after(error))

    async def _hang_up(self) -> None:
        call, self._call = self._call, None
        if call:
            await call.close()


async def _read_in_thread(frames: Iterable[Frame | Image]) -> AsyncIterator[Frame | Image]:
    """A plain iterable may block on a file or a camera, which the event loop must not."""
    iterator, loop = iter(frames), asyncio.get_running_loop()
    reader = ThreadPoolExecutor(1, "motserve-feeder")  # In a shared pool, a few silent cameras would stop the others.
    try:
        while found := await loop.run_in_executor(reader, list, itertools.islice(iterator, 1)):
            yield found[0]
    finally:
        reader.shutdown(wait=False)


class AsyncClient(Connection):
    """Opens streams on a server, and closes those that are left when it is closed."""

    def stream(self, name: str = "", **options: Unpack[StreamOptions]) -> AsyncStream:
        """A stream for one camera."""
        stream = AsyncStream(self, name, options)
        self.open_streams.add(stream)
        return stream

    async def close(self) -> None:
        """Close every stream."""
        for stream in list(self.open_streams):
            await stream.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()
