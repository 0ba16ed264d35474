"""The one queue before the detector, which all streams share."""

import heapq
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from motserve_engines import Detector, FrameResult, Prepared


@dataclass(slots=True)
class Share:
    """A stream's share of the detector: one frame in each round."""

    last_round: int = -1


class Ticket:
    """One frame's claim on the detector. It has `detections` once it is submitted."""

    detections: Future[FrameResult]
    keeps_maps = False
    seconds = 0.0
    """The time that its batch took."""


class _Entry(NamedTuple):
    round: int
    arrival: int
    ticket: Ticket
    frame: Prepared


class Batcher:
    """Runs the detector on whatever is waiting, as soon as a worker is free.

    No frame waits for company: at the automatic rate a replica's next detection is seldom near. Batches form while the
    workers are busy, so they grow with the load.

    Frames are served in rounds of one frame a stream, so a stream with a backlog delays only itself. A stream's
    frames are taken in order: one that holds a buffer for its maps never waits for an earlier one that has none.
    """

    def __init__(self, detector: Detector | None, on_batch: Callable[[int, float], None]) -> None:
        """`on_batch` gets each batch's size, and its seconds summed over the workers that it occupied."""
        self._on_batch = on_batch
        self._changed = threading.Condition()
        self._waiting: list[_Entry] = []
        self._arrivals = itertools.count()
        self._round = self._under_way = 0
        self._free_buffers = detector.capacity if detector else 0
        self._is_closed = False
        self._workers = [
            threading.Thread(target=self._work, args=(detector,), name="detect")
            for _ in range(detector.workers if detector else 0)
        ]
        for worker in self._workers:
            worker.start()

    @property
    def queue_depth(self) -> int:
        """How many frames wait."""
        return len(self._waiting)

    @contextmanager
    def under_way(self) -> Iterator[Ticket]:
        """Spans a frame's time in the pipeline, and then frees its maps. A frame that is alone gets all the cores."""
        ticket = Ticket()
        self._under_way += 1
        try:
            yield ticket
        finally:
            self._under_way -= 1
            if hasattr(ticket, "detections") and not ticket.detections.cancel() and ticket.keeps_maps:
                ticket.detections.add_done_callback(self._free_buffer)

    def submit(self, ticket: Ticket, share: Share, frame: Prepared) -> None:
        """Queue a frame."""
        ticket.detections, ticket.keeps_maps = Future(), frame.keep_maps
        with self._changed:
            share.last_round = max(share.last_round + 1, self._round)
            heapq.heappush(self._waiting, _Entry(share.last_round, next(self._arrivals), ticket, frame))
            self._changed.notify()

    def close(self) -> None:
        """Wait for the batches that are running, and start no more."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        for worker in self._workers:
            worker.join()

    def _work(self, detector: Detector) -> None:
        while not self._is_closed:
            self._detect(detector, self._take_batch(detector.max_batch))

    def _take_batch(self, size: int) -> list[_Entry]:
        batch: list[_Entry] = []
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or self._can_take())
            while len(batch) < size and self._can_take():
                entry = heapq.heappop(self._waiting)
                self._round = entry.round
                if entry.ticket.detections.set_running_or_notify_cancel():
                    self._free_buffers -= entry.ticket.keeps_maps
                    batch.append(entry)
            if self._can_take():
                self._changed.notify()
        return batch

    def _can_take(self) -> bool:
        return bool(self._waiting) and self._free_buffers >= self._waiting[0].ticket.keeps_maps

    def _detect(self, detector: Detector, batch: list[_Entry]) -> None:
        if not batch:
            return
        started, wide = time.perf_counter(), detector.has_wide_worker and self._under_way == 1
        try:
            results = detector.detect([entry.frame for entry in batch], wide)
        except Exception as error:
            for entry in batch:
                entry.ticket.detections.set_exception(error)
            return
        seconds = time.perf_counter() - started
        self._on_batch(len(batch), seconds * (detector.workers if wide else 1))
        for entry, result in zip(batch, results, strict=True):
            entry.ticket.seconds = seconds
            entry.ticket.detections.set_result(result)

    def _free_buffer(self, detections: Future[FrameResult]) -> None:
        if not detections.exception():
            detections.result().release()
        with self._changed:
            self._free_buffers += 1
            self._changed.notify()
