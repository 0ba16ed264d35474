"""The order in which the batcher serves streams, and how it lends the detector's buffers."""

import threading
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

from motserve.pipeline.batcher import Batcher, Share
from motserve_engines import FrameResult
from tests.support.servers import PATIENCE_SECONDS, wait_until


@contextmanager
def batching(gate=None, **traits):
    """A batcher, and the frames' names and the width of each batch that its detector has been given."""
    batches, widths = [], []

    def detect(frames, wide):
        batches.append([frame.name for frame in frames])
        widths.append(wide)
        assert not gate or gate.wait(PATIENCE_SECONDS)
        return [FrameResult([], [], []) for _ in frames]

    usual = {"workers": 1, "max_batch": 2, "capacity": 10, "has_wide_worker": False}
    batcher = Batcher(SimpleNamespace(detect=detect, **usual | traits), lambda *_batch: None)
    try:
        yield batcher, batches, widths
    finally:
        batcher.close()


def submit(stack, batcher, share, name, keep_maps=False):
    ticket = stack.enter_context(batcher.under_way())
    batcher.submit(ticket, share, SimpleNamespace(name=name, keep_maps=keep_maps))
    return ticket.detections


def test_a_newcomer_goes_before_a_backlog_and_a_closed_stream_is_skipped():
    gate, greedy = threading.Event(), Share()
    with batching(gate) as (batcher, batches, _), ExitStack() as stack:
        submit(stack, batcher, greedy, "greedy 1")
        wait_until(lambda: batches)
        submit(stack, batcher, greedy, "greedy 2")
        last = submit(stack, batcher, greedy, "greedy 3")
        with ExitStack() as closed:
            submit(closed, batcher, Share(), "gone")
        submit(stack, batcher, Share(), "polite")
        gate.set()
        last.result(PATIENCE_SECONDS)
    assert batches == [["greedy 1"], ["polite", "greedy 2"], ["greedy 3"]]


def test_frames_that_come_while_the_worker_is_busy_share_its_next_batches():
    gate = threading.Event()
    with batching(gate, max_batch=3) as (batcher, batches, _), ExitStack() as stack:
        submit(stack, batcher, Share(), "alone")
        wait_until(lambda: batches)
        *_, last = (submit(stack, batcher, Share(), name) for name in "abcd")
        gate.set()
        last.result(PATIENCE_SECONDS)
    assert batches == [["alone"], ["a", "b", "c"], ["d"]]


def test_a_batch_starts_without_a_frame_that_is_late():
    with batching() as (batcher, batches, _), ExitStack() as stack:
        stack.enter_context(batcher.under_way())
        submit(stack, batcher, Share(), "first").result(PATIENCE_SECONDS)
    assert batches == [["first"]]


def test_only_a_frame_that_is_alone_in_the_server_takes_every_core():
    with batching(workers=2, has_wide_worker=True) as (batcher, _, widths), ExitStack() as stack:
        for name in ("first", "second"):
            submit(stack, batcher, Share(), name).result(PATIENCE_SECONDS)
    assert widths == [True, False]


def test_only_frames_that_keep_their_maps_wait_for_a_buffer():
    with batching(capacity=1) as (batcher, _, _), ExitStack() as stack:
        with ExitStack() as first:
            submit(first, batcher, Share(), "holds the buffer", keep_maps=True).result(PATIENCE_SECONDS)
            submit(stack, batcher, Share(), "needs none").result(PATIENCE_SECONDS)
            waiting = submit(stack, batcher, Share(), "needs it", keep_maps=True)
            assert (waiting.done(), batcher.queue_depth) == (False, 1)
        waiting.result(PATIENCE_SECONDS)
