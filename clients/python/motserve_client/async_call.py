"""One asyncio gRPC call of a stream."""

import asyncio
import contextlib
import time

import grpc

from motserve_client.connection import TRACK_METHOD, Connection
from motserve_client.retry import CallEndedError


async def end_task(task: asyncio.Task[None] | None) -> None:
    """Cancel the task and wait for its end, so that none is left when the loop closes. Its error is dropped."""
    if task and task is not asyncio.current_task():
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


class AsyncCall:
    """Sending never waits, and reading waits up to a deadline."""

    def __init__(self, connection: Connection, first_requests: list[bytes]) -> None:
        self._requests: asyncio.Queue[bytes] = asyncio.Queue()
        for request in first_requests:
            self.send(request)
        self._channel = connection.dial(grpc.aio)
        self._call = self._channel.stream_stream(TRACK_METHOD)(metadata=connection.metadata)
        self._writer = asyncio.create_task(self._write())

    def send(self, request: bytes) -> None:
        """Queue a request."""
        self._requests.put_nowait(request)

    async def read(self, deadline: float) -> bytes:
        """The next response, or CallEndedError."""
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                response = await self._call.read()
        except TimeoutError:
            raise CallEndedError from None
        except grpc.RpcError as error:
            raise CallEndedError.from_rpc(error) from None
        except asyncio.CancelledError:
            # gRPC raises this for a call that `close` cancelled, too, and then nobody has cancelled the task.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise CallEndedError from None
        if response is grpc.aio.EOF:
            raise CallEndedError
        return response

    async def close(self) -> None:
        """End the call and its connection."""
        self._writer.cancel()
        self._call.cancel()
        await self._channel.close()
        await end_task(self._writer)

    async def _write(self) -> None:
        with contextlib.suppress(grpc.RpcError, asyncio.InvalidStateError):  # `read` reports how the call ended.
            while True:
                await self._call.write(await self._requests.get())
