"""Reading a call's messages, each within the memory budget."""

import grpc

from motserve.pipeline.budget import Account, Message

# What `open` and the first frame are expected to take, as a share of the most that a frame may.
GUESSED_SHARE = 0.5


class Intake:
    """Expects each frame to be as large as the one before. The caller ends the account's reservation for a message."""

    def __init__(self, context: grpc.aio.ServicerContext, account: Account, max_frame_bytes: int) -> None:
        self._context = context
        self._account = account
        self._next: Message = "open"
        self._expected_bytes = int(GUESSED_SHARE * max_frame_bytes)

    async def read(self) -> bytes | None:
        """The next message, or None if the client has finished."""
        await self._account.reserve(self._next, self._expected_bytes)
        data = await self._context.read()
        size = 0 if data is grpc.aio.EOF else len(data)
        self._account.count_read(self._next, size)
        if self._next == "open":
            self._next = "first frame"
        else:
            self._next, self._expected_bytes = "frame", size
        return None if data is grpc.aio.EOF else data
