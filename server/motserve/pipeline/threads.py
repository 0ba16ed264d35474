"""Running a stage on a thread, and awaiting it on the event loop.

A hop to a thread and back through `run_in_executor` costs as much as tracking twenty boxes. Here it is one queue each
way, and a stream's frames that wait together share one hop.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from time import perf_counter
from typing import Any, TypeVar

# A stream gives up its thread after this long. Longer saves hops, and delays its first result and the other streams.
TURN_SECONDS = 0.002

Made = TypeVar("Made")


class ThreadPool:
    """Threads that all streams share, first come, first served."""

    def __init__(self, size: int, name: str) -> None:
        self.turns: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads = [threading.Thread(target=self._work, name=name) for _ in range(size)]
        for thread in self._threads:
            thread.start()

    def run(self, stage: Callable[..., Made], *given: object) -> asyncio.Future[tuple[Made, float]]:
        """As `SerialQueue.run`, but side by side with any other work."""
        return SerialQueue(self).run(stage, *given)

    def close(self) -> None:
        """Wait for the work that has not been cancelled."""
        for _ in self._threads:
            self.turns.put(None)
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        while turn := self.turns.get():
            turn()


class SerialQueue:
    """Runs stages on a pool one at a time, in the order given. Use it on the event loop only."""

    def __init__(self, pool: ThreadPool) -> None:
        self._pool = pool
        self._waiting: deque[tuple[asyncio.Future[Any], Callable[[], object]]] = deque()
        self._has_turn = False

    def run(self, stage: Callable[..., Made], *given: object) -> asyncio.Future[tuple[Made, float]]:
        """The stage's result and the seconds that it took. It is skipped if the future is cancelled in time."""
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((future, partial(stage, *given)))
        self._ask_for_turn()
        return future

    def _ask_for_turn(self) -> None:
        if self._waiting and not self._has_turn:
            self._has_turn = True
            self._pool.turns.put(self._take_turn)

    def _take_turn(self) -> None:
        """The one method that runs on the pool."""
        loop, ends_at = self._waiting[0][0].get_loop(), perf_counter() + TURN_SECONDS
        outcomes: list[tuple[asyncio.Future[Any], object]] = []
        while self._waiting and (not outcomes or perf_counter() < ends_at):
            future, stage = self._waiting.popleft()
            if not future.cancelled():
                outcomes.append((future, _attempt(stage)))
        goes_on = bool(self._waiting)
        loop.call_soon_threadsafe(self._end_turn, outcomes, goes_on)
        if goes_on:  # It joins the line again at once, since the event loop may be busy.
            self._pool.turns.put(self._take_turn)

    def _end_turn(self, outcomes: list[tuple[asyncio.Future[Any], object]], goes_on: bool) -> None:
        while outcomes:  # An error's traceback leads back to this list, which must not keep the error alive in turn.
            future, outcome = outcomes.pop(0)
            if future.cancelled():
                continue
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)
        self._has_turn = goes_on
        self._ask_for_turn()


def _attempt(stage: Callable[[], Made]) -> tuple[Made, float] | Exception:
    started = perf_counter()
    try:
        return stage(), perf_counter() - started
    except Exception as error:
        return error
