"""Reading frames for an event loop, which must not wait on a file or a camera."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from queue import SimpleQueue

from motserve_client.frames import Frame, Image

# Packets are read ahead, which spares a wake for each. Any other frame is not, since its source may reuse the array.
PACKETS_AHEAD = 4

Item = Frame | Image


def arriving(frames: Iterable[Item] | AsyncIterable[Item]) -> AsyncIterable[Item]:
    """The same frames as an asynchronous iterable."""
    if isinstance(frames, AsyncIterable):
        return frames
    return _at_hand(frames) if isinstance(frames, list | tuple) else _from_thread(frames)


async def _at_hand(frames: Iterable[Item]) -> AsyncIterator[Item]:
    for frame in frames:
        yield frame


async def _from_thread(frames: Iterable[Item]) -> AsyncIterator[Item]:
    loop = asyncio.get_running_loop()
    arrived: asyncio.Queue[list[Item] | BaseException] = asyncio.Queue()
    wanted: SimpleQueue[bool] = SimpleQueue()

    def give(found: list[Item] | BaseException) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(arrived.put_nowait, found)

    # In a shared pool, a few silent cameras would stop the others.
    threading.Thread(target=_read, args=(frames, give, wanted), name="motserve-feeder", daemon=True).start()
    try:
        while found := await arrived.get():
            if isinstance(found, BaseException):
                raise found
            yield found[0]
            wanted.put(True)
    finally:
        wanted.put(False)


def _read(
    frames: Iterable[Item], give: Callable[[list[Item] | BaseException], None], wanted: SimpleQueue[bool]
) -> None:
    """Give each frame as a list of one, and then an empty list or the error. `wanted` gets a word for each frame."""
    ahead = 0
    try:
        for frame in frames:
            give([frame])
            ahead += 1
            limit = PACKETS_AHEAD if isinstance(frame, Frame) and frame.picture else 0
            while ahead > limit or not wanted.empty():
                if not wanted.get():
                    return
                ahead -= 1
        give([])
    except BaseException as error:
        give(error)
