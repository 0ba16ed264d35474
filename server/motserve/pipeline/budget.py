"""One memory budget for all of a server's streams.

No stream ever waits for memory that only another stream's client can free. So the budget has three kinds of bytes:

- Frames, which the server frees by its own work. A frame waits for room before it is decoded.
- Messages that are being read. gRPC tells their size only afterwards, so a read sets aside a guess, for a moment.
- Lasting memory: decoders, sessions and unsent answers. It never waits, and what does not fit is refused.
"""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

# The rest is for frames, so that they can always move.
MAX_LASTING_SHARE = 0.75
# Divided among the most streams that there may be. Within its part a stream never waits behind larger ones.
GUARANTEED_SHARE = 0.125
# For each kind of message. They wait apart, so that streams that have only just opened hold up no running one.
READING_SHARE = 0.125
# Room that is set aside for a message goes back after this long, or silent streams would keep it from the others.
RESERVATION_SECONDS = 0.25
# A full budget ends a stream whose decoder takes another picture, and not one that gains a few tracks.
MIN_REFUSED_GROWTH_BYTES = 2**16

Message = Literal["open", "first frame", "frame"]
LastingPart = Literal["decoder", "session", "answers"]


class BudgetError(Exception):
    """The server has no memory for this stream. Another replica may."""

    def __init__(self, total: int, needed: int = 0) -> None:
        self.can_ever_fit = needed <= MAX_LASTING_SHARE * total
        super().__init__(
            f"the server's memory_budget_bytes of {total:,} is taken: try again, or try another replica"
            if self.can_ever_fit
            else f"the stream needs {needed:,} bytes, too many for the server's memory_budget_bytes of {total:,}"
        )


class _Turn(NamedTuple):
    hold: "Hold"
    size: int
    granted: asyncio.Future[None]


class Pool:
    """Bytes that streams wait their turn for. The stream that holds least goes first, and then the earliest."""

    def __init__(self, capacity: Callable[[], float], newest_first: bool = False) -> None:
        self._capacity, self._newest_first = capacity, newest_first
        self.held = 0
        self.line: list[_Turn] = []

    def fits(self, size: int) -> bool:
        """Something that is larger than the whole pool waits only for half of it."""
        capacity = self._capacity()
        return self.held + min(size, capacity / 2) <= capacity

    def grant_turns(self) -> None:
        while self.line:
            turn = self.line[-1] if self._newest_first else min(self.line, key=lambda turn: turn.hold.size)
            if not turn.granted.cancelled():
                if not self.fits(turn.size):
                    return
                turn.hold.size += turn.size
                self.held += turn.size
                turn.granted.set_result(None)
            self.line.remove(turn)


class Hold:
    """What one stream holds of a pool. Use it on the event loop only."""

    def __init__(self, pool: Pool, guaranteed: int = 0) -> None:
        self._pool, self._guaranteed = pool, guaranteed
        self._is_closed = False
        self.size = 0

    @property
    def is_waiting(self) -> bool:
        return any(turn.hold is self for turn in self._pool.line)

    async def take(self, size: int) -> None:
        """Wait for room for so many bytes more."""
        pool = self._pool
        if self._is_closed or self.size + size <= self._guaranteed or (not pool.line and pool.fits(size)):
            self.add(size)
            return
        pool.line.append(turn := _Turn(self, size, asyncio.get_running_loop().create_future()))
        pool.grant_turns()
        await turn.granted

    def add(self, size: int) -> None:
        """Count bytes that have been taken already, or with a negative size, let go of them."""
        if not self._is_closed:
            self.size += size
            self._pool.held += size
            self._pool.grant_turns()

    def close(self) -> None:
        """Give everything back, and leave the line."""
        self._pool.line[:] = [turn for turn in self._pool.line if turn.hold is not self]
        self.add(-self.size)
        self._is_closed = True


class MemoryBudget:
    """The pools, and the sum of what lasts."""

    def __init__(self, total: int, max_streams: int) -> None:
        self.total = total
        self.guaranteed = int(GUARANTEED_SHARE * total / max_streams)
        self.lasting = 0
        self.lasting_lock = threading.Lock()
        self.frames = Pool(self._room_for_frames)
        # Many streams may open and then stay silent. One that opens after them must not wait for each in turn.
        self.reading = {
            message: Pool(lambda: READING_SHARE * total, newest_first=message != "frame")
            for message in get_args(Message)
        }

    @property
    def held(self) -> int:
        """The bytes of every kind."""
        return self.frames.held + self._reading_bytes() + self.lasting

    @property
    def is_tight(self) -> bool:
        """Whether any frame waits for room."""
        return bool(self.frames.line)

    @property
    def is_full(self) -> bool:
        """Whether it has no room for another stream."""
        return self.lasting > MAX_LASTING_SHARE * self.total

    def _reading_bytes(self) -> int:
        return sum([pool.held for pool in self.reading.values()])

    def _room_for_frames(self) -> float:
        others = min(self.lasting + self._reading_bytes(), MAX_LASTING_SHARE * self.total)
        return (1 - GUARANTEED_SHARE) * self.total - others


class Account:
    """What one stream holds of the budget. Only `claim` may be called off the event loop."""

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget = budget
        self.frames = Hold(budget.frames, budget.guaranteed)
        self._reading = {message: Hold(pool) for message, pool in budget.reading.items()}
        self._reservation: Hold | None = None
        self._expiry: asyncio.TimerHandle | None = None
        self._lasting: dict[LastingPart, int] = defaultdict(int)
        self._is_closed = False

    @property
    def lasting_bytes(self) -> int:
        with self._budget.lasting_lock:
            return sum(self._lasting.values())

    @property
    def is_waiting(self) -> bool:
        """Whether it waits for room in any pool."""
        return any(hold.is_waiting for hold in (self.frames, *self._reading.values()))

    async def reserve(self, message: Message, size: int) -> None:
        """Wait for room to read a message of about this size."""
        if size > self._budget.guaranteed:
            self.end_reservation()
            await (hold := self._reading[message]).take(size)
            self._reservation = hold
            self._expiry = asyncio.get_running_loop().call_later(RESERVATION_SECONDS, self.end_reservation)

    def count_read(self, message: Message, size: int) -> None:
        """Count the message that has come in place of the guess, until `end_reservation`."""
        if self._expiry:
            self._expiry.cancel()
        if self._reservation or size > self._budget.guaranteed:
            hold = self._reservation = self._reservation or self._reading[message]
            hold.add(size - hold.size)

    def end_reservation(self) -> None:
        if self._expiry:
            self._expiry.cancel()
        if self._reservation:
            self._reservation.add(-self._reservation.size)
        self._reservation = self._expiry = None

    def claim(self, part: LastingPart, size: int) -> None:
        """State a part's size before it grows to that. Raises BudgetError if the growth does not fit."""
        budget = self._budget
        with budget.lasting_lock:
            growth = size - self._lasting[part]
            if growth > MIN_REFUSED_GROWTH_BYTES and budget.lasting + growth > MAX_LASTING_SHARE * budget.total:
                raise BudgetError(budget.total, size)
            self._add_lasting(part, growth)

    def add_answer(self, size: int) -> None:
        """Count an answer, or with a negative size, let go of one. Its frame had room set aside for it."""
        with self._budget.lasting_lock:
            self._add_lasting("answers", size)

    @property
    def may_keep_answers(self) -> bool:
        """Whether there is room for its answers to stay unread."""
        return not self._budget.is_full or self._lasting["answers"] <= self._budget.guaranteed

    def close(self) -> None:
        """Give everything back."""
        with self._budget.lasting_lock:
            self._budget.lasting -= sum(self._lasting.values())
            self._lasting.clear()
            self._is_closed = True
        self.end_reservation()
        for hold in (self.frames, *self._reading.values()):
            hold.close()

    def _add_lasting(self, part: LastingPart, size: int) -> None:
        if not self._is_closed:
            self._lasting[part] += size
            self._budget.lasting += size
