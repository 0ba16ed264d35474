"""The asyncio client."""

import asyncio
import contextlib
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from typing import Self, Unpack

import numpy as np

from motserve_client.async_call import AsyncCall, end_task
from motserve_client.async_frames import arriving
from motserve_client.base_stream import BaseStream
from motserve_client.connection import Connection
from motserve_client.errors import RefusedError
from motserve_client.frames import Detections, Frame, Image
from motserve_client.options import StreamOptions
from motserve_client.pacing import NUDGE_SECONDS, Pending
from motserve_client.results import Result
from motserve_client.retry import RetryPolicy
from motserve_client.stream_state import as_frame, undecoded


class AsyncStream(BaseStream[AsyncCall]):
    """One camera's frames. Open it with `async with`, and use it from one task at a time."""

    def __init__(self, connection: Connection, name: str, options: StreamOptions) -> None:
        super().__init__(connection, name, options, AsyncCall)
        self._sent: asyncio.Queue[Pending | None] = asyncio.Queue()
        # Held here, since a caller may drop `track_all` midway, and the loop holds its tasks only weakly.
        self._feeder: asyncio.Task[None] | None = None

    async def track(
        self, frame: Frame | Image | None = None, time: float | None = None, detections: Detections | None = None
    ) -> Result:
        """Send one frame and wait for its answer."""
        await self._ensure_opened()
        return self._finish(await self._result_of(await self._submit(as_frame(frame, time, detections))))

    async def track_all(self, frames: Iterable[Frame | Image] | AsyncIterable[Frame | Image]) -> AsyncIterator[Result]:
        """As `Stream.track_all`. Another task reads and sends the frames that follow."""
        await self._ensure_opened()
        await end_task(self._feeder)
        sent = self._sent = asyncio.Queue()
        answered, self._withheld = asyncio.Event(), None
        feeder = self._feeder = asyncio.create_task(self._feed(arriving(undecoded(frames)), sent, answered))
        try:
            while (pending := await sent.get()) is not None:
                result = await self._result_of(pending)
                answered.set()
                for given in self._give(result):
                    yield given
            for given in self._give_last():
                yield given
            self._check_open()
            if feeder is self._feeder:  # Or a later `track_all` has ended it.
                await feeder  # Raises what the frames' iterator raised.
        finally:
            await end_task(feeder)

    async def prime(self, frame: Frame | Image) -> None:
        """As `Stream.prime`."""
        await self._ensure_opened()
        await asyncio.to_thread(self._set_previous, as_frame(frame))
        await self._hang_up()
        try:
            await self._next_event(self._retry_policy())
        except RefusedError:
            self._previous = None
            raise

    async def close(self) -> None:
        """End the stream. Frames that are still unanswered are forgotten."""
        self._mark_closed()
        self._sent.put_nowait(None)
        await self._hang_up()
        await end_task(self._feeder)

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
                while not self._has_room(frame):
                    answered.clear()
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(NUDGE_SECONDS):
                            await answered.wait()
                if self._passes_over(frame):
                    self._send(None)
                else:
                    sent.put_nowait(await self._submit(frame, self._can_forward(frame)))
        finally:
            self._send(None)
            sent.put_nowait(None)

    async def _submit(self, frame: Frame, is_forwarded: bool = False) -> Pending:
        is_heavy = not is_forwarded and (frame.picture or isinstance(frame.image, np.ndarray))
        pending = await asyncio.to_thread(self._encode, frame) if is_heavy else self._encode(frame, is_forwarded)
        self._send(pending)
        return pending

    async def _result_of(self, pending: Pending) -> Result:
        # Earlier answers come first if the caller was cancelled, or left `track_all` midway.
        retry = self._retry_policy()
        while (result := await self._next_event(retry)) is None or result.sequence != pending.sequence:
            retry.end_outage()
        return result

    async def _next_event(self, retry: RetryPolicy) -> Result | None:
        while True:
            if not self._call and self._out_of_reach():
                await asyncio.to_thread(self._decode_for_next_call, retry)
            call = self._ensure_call()
            try:
                return self._receive(await call.read(retry.deadline))
            except BaseException as error:
                await self._hang_up()  # Also on cancellation, which ends the gRPC call.
                await asyncio.sleep(self._pause_after(error, retry))

    async def _hang_up(self) -> None:
        if call := self._take_call():
            await call.close()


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
