"""One stream's flow control, on a clock of the test's own."""

from collections import deque

import pytest

from motserve.api.backlog import Backlog, Place
from motserve.pipeline.frames import IncomingFrame


@pytest.mark.parametrize("at_automatic_rate", [True, False])
def test_catching_up_tracks_the_lossless_frames_and_drops_most_of_the_live_ones_between(at_automatic_rate):
    backlog, now, tracked = Backlog(detector_workers=2), 0.0, []
    unread = deque(IncomingFrame(sequence, is_live=sequence % 5 > 0) for sequence in range(1, 301))
    running = deque()
    while unread or backlog.places:
        if unread and backlog.may_read:
            backlog.add(unread.popleft(), Place(), at_automatic_rate)
        elif running:
            frame, place = running.popleft()
            now, place.response = now + 0.05, b"tracks"
            backlog.finish(place)
            tracked.append(frame.sequence)
        for _, place in backlog.take_dropped(now, memory_is_tight=False):
            place.response = b"dropped"
        while backlog.places and backlog.places[0].response:
            backlog.take_written()
        running += backlog.take_started(now)
    assert set(range(5, 301, 5)) <= set(tracked)
    assert len(tracked) < 150
