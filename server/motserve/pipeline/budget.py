"""One memory budget for all of a server's streams.

It counts two things. Frames and unsent answers pass through: a stream waits for room before it reads another frame.
Decoders and sessions stay: they may fill only a share of the budget, so that frames can always move.
"""

import asyncio

MAX_LASTING_SHARE = 0.75
# Divided among the most streams that there may be. Within its part a stream never waits behind larger ones.
GUARANTEED_SHARE = 0.125
# Room that is set aside for a frame goes back after this long, or silent streams would keep it from the others.
RESERVATION_SECONDS = 1.0


class BudgetError(Exception):
    """The server has no memory for this stream. Another replica may."""

    def __init__(self, total: int) -> None:
        super().__init__(f"the server's memory_budget_bytes of {total:,} is taken: try again, or try another replica")


class MemoryBudget:
    """Use it on the event loop only."""

    def __init__(self, total: int, max_streams: int) -> None:
        self.total = total
        self.guaranteed = int(GUARANTEED_SHARE * total / max_streams)
        self.passing = self.lasting = 0
        self.is_tight = False
        """Whether any stream waits for room."""
        self._turn = asyncio.Lock()
        self._freed = asyncio.Event()

    @property
    def is_full(self) -> bool:
        """Whether it has no room for another stream."""
        return self.lasting > MAX_LASTING_SHARE * self.total

    def change(self, passing: int, lasting: int) -> None:
        self.passing += passing
        self.lasting += lasting
        if self.is_tight and min(passing, lasting) < 0:
            self._freed.set()

    async def wait_for_room(self, size: int) -> None:
        """First come, first served. A frame that is larger than the whole budget waits only for half of it."""
        async with self._turn:
            try:
                while self.passing + min(size, (room := self._room) // 2) > room:
                    self.is_tight = True
                    self._freed.clear()
                    await self._freed.wait()
            finally:
                self.is_tight = False

    @property
    def _room(self) -> int:
        return int((1 - GUARANTEED_SHARE) * self.total - min(self.lasting, MAX_LASTING_SHARE * self.total))


class Account:
    """What one stream holds of the budget."""

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget = budget
        self._passing = self._lasting = self._reserved = 0
        self._expiry: asyncio.TimerHandle | None = None
        self._is_closed = False

    def add(self, size: int) -> None:
        """Count a frame or an answer, or with a negative size, let go of one."""
        if not self._is_closed:
            self._passing += size
            self._budget.change(size, 0)

    def set_lasting(self, size: int) -> None:
        """Count the stream's decoder and session."""
        if not self._is_closed:
            self._budget.change(0, size - self._lasting)
            self._lasting = size

    async def reserve(self, size: int) -> None:
        """Wait for room for a frame of about this size, and keep it until `end_reservation`, once the frame is read."""
        if self._passing + size > self._budget.guaranteed:
            await self._budget.wait_for_room(size)
            self._reserved = size
            self.add(size)
            self._expiry = asyncio.get_running_loop().call_later(RESERVATION_SECONDS, self.end_reservation)

    def end_reservation(self) -> None:
        if self._expiry:
            self._expiry.cancel()
            self.add(-self._reserved)
            self._expiry = None

    def close(self) -> None:
        """Give everything back."""
        self.end_reservation()
        self.add(-self._passing)
        self.set_lasting(0)
        self._is_closed = True
