"""The asyncio client."""

import asyncio
import itertools
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from typing import Self, Unpack

import numpy as np

from motserve_client.async_call import AsyncCall
from motserve_client.connection import Connection
from motserve_client.frames import Detections, Frame, Image
from motserve_client.options import StreamOptions
from motserve_client.results import Result
from motserve_client.retry import CallEndedError, RetryPolicy
from motserve_client.session import Pending, Session, as_frame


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
        return await self._result_of(await self._send(as_frame(frame, time, detections)))

    async def track_all(self, frames: Iterable[Frame | Image] | AsyncIterable[Frame | Image]) -> AsyncIterator[Result]:
        """One result for each frame, in order, while another task reads and sends the frames that follow."""
        await self._ensure_opened()
        sent = self._sent = asyncio.Queue()
        room = asyncio.Semaphore(self._window)

        async def feed() -> None:
            try:
                async for frame in frames if isinstance(frames, AsyncIterable) else _read_in_thread(frames):
                    await room.acquire()
                    sent.put_nowait(await self._send(as_frame(frame)))
            finally:
                sent.put_nowait(None)

        feeder = asyncio.create_task(feed())
        try:
            while (pending := await sent.get()) is not None:
                result = await self._result_of(pending)
                room.release()
                yield result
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

    async def _send(self, frame: Frame) -> Pending:
        is_heavy = isinstance(frame.image, np.ndarray)
        pending = await asyncio.to_thread(self._encode, frame) if is_heavy else self._encode(frame)
        self._check_open()
        self._unanswered.append(pending)
        if self._call:
            self._call.send(pending.request)
        return pending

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
    iterator = iter(frames)
    while found := await asyncio.to_thread(list, itertools.islice(iterator, 1)):
        yield found[0]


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
