"""The order in which the batcher and the lanes serve streams."""

import threading
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from types import SimpleNamespace

from motserve.service.batcher import Batcher, Seat
from motserve.service.job import Job
from motserve.service.lane import Lane, Merge
from motserve.service.metrics import Metrics
from motserve_engines import FrameResult
from tests.support.servers import PATIENCE_SECONDS, wait_until


def test_a_newcomer_goes_before_a_backlog_and_a_closed_stream_is_skipped():
    batches, gate, done = [], threading.Event(), SimpleQueue()

    def detect(frames, _wide):
        batches.append(frames)
        gate.wait(PATIENCE_SECONDS)
        return [FrameResult([], [], []) for _ in frames]

    detector = SimpleNamespace(detect=detect, workers=1, max_batch=2, capacity=10, has_wide_lane=False)
    batcher = Batcher(detector, Metrics(), print)
    greedy, gone, polite = Seat(done.put), Seat(done.put, is_closed=True), Seat(done.put)
    batcher.add(greedy, Job(0, 0, prepared="greedy 1"))
    wait_until(lambda: batches)
    for seat, name in ((greedy, "greedy 2"), (greedy, "greedy 3"), (gone, "gone"), (polite, "polite")):
        batcher.add(seat, Job(0, 0, prepared=name))
    gate.set()
    wait_until(lambda: done.qsize() == 5)
    batcher.close()
    assert batches == [["greedy 1"], ["polite", "greedy 2"], ["greedy 3"]]


def test_only_a_frame_that_is_alone_in_the_server_takes_every_core():
    widths, done = [], SimpleQueue()

    def detect(frames, wide):
        widths.append(wide)
        return [FrameResult([], [], []) for _ in frames]

    detector = SimpleNamespace(detect=detect, workers=2, max_batch=1, capacity=10, has_wide_lane=True)
    batcher = Batcher(detector, Metrics(), print)
    for job in (Job(0, 0, prepared="first"), Job(1, 0, prepared="second")):
        batcher.under_way.add(job)
        batcher.add(Seat(done.put), job)
        done.get(timeout=PATIENCE_SECONDS)
    batcher.close()
    assert widths == [True, False]


def test_lanes_take_turns_on_a_pool():
    order, gate = [], threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(gate.wait, PATIENCE_SECONDS)
        greedy, polite = Lane(pool, order.append), Lane(pool, order.append)
        for lane, name in ((greedy, "greedy 1"), (greedy, "greedy 2"), (greedy, "greedy 3"), (polite, "polite")):
            lane.add(name)
        gate.set()
        wait_until(lambda: len(order) == 4)
    assert order == ["greedy 1", "polite", "greedy 2", "greedy 3"]


def test_a_merge_passes_jobs_on_in_their_first_order():
    order = []
    merge = Merge(order.append)
    for name in "abc":
        merge.expect(name)
    for name, passed in (("b", ""), ("a", "ab"), ("c", "abc")):
        merge.arrive(name)
        assert order == list(passed)
