"""The one queue before the detector, which all streams share."""

import heapq
import itertools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from motserve.service.job import Job
from motserve.service.metrics import Metrics
from motserve_engines import Detector, DeviceError, FrameResult


@dataclass(slots=True)
class Seat:
    """A stream's place at the batcher."""

    on_detected: Callable[[Job], None]
    last_round: int = -1
    is_closed: bool = False


class _Entry(NamedTuple):
    round: int
    arrival: int
    seat: Seat
    job: Job


class Batcher:
    """Runs the detector on whatever is waiting, and never waits for a batch to fill.

    Frames are served in rounds of one frame a stream, so a stream with a backlog delays only itself. A stream's
    frames are taken in order: one that holds a buffer never waits for an earlier one that has none.
    """

    def __init__(self, detector: Detector, metrics: Metrics, on_fatal: Callable[[Exception], None]) -> None:
        self._detector = detector
        self._metrics = metrics
        self._on_fatal = on_fatal
        self._changed = threading.Condition()
        self._waiting: list[_Entry] = []
        self._arrivals = itertools.count()
        self._round = 0
        self._free_buffers = detector.capacity
        self._is_closed = False
        self.under_way: set[Job] = set()
        """Every frame between its arrival and its answer. One that is alone there may have all the cores."""
        metrics.queue_depth.set_function(lambda: len(self._waiting))
        metrics.detector_workers.set(detector.workers)
        self._workers = [threading.Thread(target=self._work, name="detect") for _ in range(detector.workers)]
        for worker in self._workers:
            worker.start()

    def add(self, seat: Seat, job: Job) -> None:
        """Queue a prepared frame. `seat.on_detected` gets it back, on a worker's thread."""
        with self._changed:
            seat.last_round = max(seat.last_round + 1, self._round)
            heapq.heappush(self._waiting, _Entry(seat.last_round, next(self._arrivals), seat, job))
            self._changed.notify()

    def close(self) -> None:
        """Wait for the batches that are running, and start no more."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        for worker in self._workers:
            worker.join()

    def _work(self) -> None:
        while self._run_next_batch():
            pass

    def _run_next_batch(self) -> bool:
        batch = self._take_batch()
        if not batch:
            return False
        try:
            self._detect([entry.job for entry in batch])
        except DeviceError as error:
            # These frames stay unanswered, so that their clients send them to a replica that works.
            self._on_fatal(error)
            return False
        except Exception as error:
            for entry in batch:
                entry.job.error, entry.job.release = error, self._free_buffer
        for entry in batch:
            entry.seat.on_detected(entry.job)
        return True

    def _take_batch(self) -> list[_Entry]:
        batch: list[_Entry] = []
        with self._changed:
            while not batch and not self._is_closed:
                while self._waiting and self._free_buffers and len(batch) < self._detector.max_batch:
                    entry = heapq.heappop(self._waiting)
                    self._round = entry.round
                    if entry.seat.is_closed:
                        entry.seat.on_detected(entry.job)
                    else:
                        self._free_buffers -= 1
                        batch.append(entry)
                if not batch:
                    self._changed.wait()
        return batch

    def _detect(self, jobs: list[Job]) -> None:
        started, wide = time.perf_counter(), self._detector.has_wide_lane and len(self.under_way) == 1
        results = self._detector.detect([job.prepared for job in jobs if job.prepared], wide)
        seconds = time.perf_counter() - started
        self._metrics.batch_size.observe(len(jobs))
        self._metrics.detector_busy.inc(seconds * (self._detector.workers if wide else 1))
        for job, result in zip(jobs, results, strict=True):
            job.detections, job.detect_seconds, job.release = result, seconds, partial(self._free_buffer, result)

    def _free_buffer(self, result: FrameResult | None = None) -> None:
        if result:
            result.release()
        with self._changed:
            self._free_buffers += 1
            self._changed.notify()
