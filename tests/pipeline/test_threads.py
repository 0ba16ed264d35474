"""The order in which stages run on the shared threads."""

import asyncio
import threading
from contextlib import closing

from motserve.pipeline import threads
from motserve.pipeline.threads import SerialQueue, ThreadPool
from tests.support.servers import PATIENCE_SECONDS


def test_a_queue_keeps_its_order_past_a_failure_and_skips_what_was_cancelled():
    ran, gate = [], threading.Event()

    def stage(number):
        assert gate.wait(PATIENCE_SECONDS)
        ran.append(number)
        return 12 // number

    async def scenario(pool):
        queue = SerialQueue(pool)
        futures = [queue.run(stage, number) for number in (1, 0, 2, 3, 4)]
        futures.pop(2).cancel()
        gate.set()
        return await asyncio.gather(*futures, return_exceptions=True)

    with closing(ThreadPool(3, "test")) as pool:
        first, failed, *others = asyncio.run(scenario(pool))
    assert ran == [1, 0, 3, 4]
    assert isinstance(failed, ZeroDivisionError)
    assert [result for result, _seconds in (first, *others)] == [12, 4, 3]


def test_a_backlog_gives_up_its_thread_after_a_turn(monkeypatch):
    ran, gate = [], threading.Event()

    async def scenario(pool):
        blocker, greedy = pool.run(gate.wait, PATIENCE_SECONDS), SerialQueue(pool)
        futures = [greedy.run(ran.append, "greedy") for _ in range(3)] + [pool.run(ran.append, "polite")]
        gate.set()
        await asyncio.gather(blocker, *futures)

    monkeypatch.setattr(threads, "TURN_SECONDS", 0)
    with closing(ThreadPool(1, "test")) as pool:
        asyncio.run(scenario(pool))
    assert ran == ["greedy", "polite", "greedy", "greedy"]
