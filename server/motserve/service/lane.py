"""One stream's turn on a thread pool that all streams share, and keeping its frames in order."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor

from motserve.service.job import Job


class Lane:
    """Runs a step on its jobs one at a time, in order.

    It has at most one job in the pool's queue, so the pool serves the streams in turn, however much one has sent.
    """

    def __init__(self, pool: Executor, step: Callable[[Job], None]) -> None:
        self._pool = pool
        self._step = step
        self._jobs: deque[Job] = deque()
        self._lock = threading.Lock()

    def add(self, job: Job) -> None:
        """Queue a job, from any thread."""
        with self._lock:
            self._jobs.append(job)
            if len(self._jobs) == 1:
                self._take_turn()

    def _take_turn(self) -> None:
        with contextlib.suppress(RuntimeError):  # The pool has shut down, and the server with it.
            self._pool.submit(self._run_first)

    def _run_first(self) -> None:
        try:
            self._step(self._jobs[0])
        finally:
            with self._lock:
                self._jobs.popleft()
                if self._jobs:
                    self._take_turn()


class Merge:
    """Where jobs that were worked on side by side, and finish in any order, get back into line."""

    def __init__(self, then: Callable[[Job], None]) -> None:
        self._then = then
        self._expected: deque[Job] = deque()
        self._arrived: set[Job] = set()
        self._lock = threading.Lock()

    def expect(self, job: Job) -> None:
        """Give a job the next place in the line."""
        self._expected.append(job)

    def arrive(self, job: Job) -> None:
        """Pass a job on once all before it have been, from any thread."""
        with self._lock:
            self._arrived.add(job)
            while self._expected and self._expected[0] in self._arrived:
                self._arrived.remove(self._expected[0])
                self._then(self._expected.popleft())
