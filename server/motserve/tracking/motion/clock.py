"""Turns the times that a stream reports into the steps by which its tracks are predicted.

A reported time is evidence, and often wrong. The clock keeps a *reference*, the last time that it believed, and the
stream's usual interval. A frame whose time says nothing new (it is missing, repeats, runs backward, or follows the last
too closely to be a capture time) gets the usual interval. The next time that does say something closes a *span* of
one or more frames, and the recent spans give the interval. A span that is longer than its frames explain is a gap.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.state.columns import Record, Vector, column

SPANS = 9
#: Frames closer than this, and than a third of the usual interval, arrived together but were not captured so.
BURST_SECONDS = 0.012
#: No burst lasts this long. Close times that go on rising are a fast camera's.
LONGEST_BURST_SECONDS = 0.1
#: A clock that goes back further has been reset.
DISORDER_SECONDS = 1.0
#: The time in which the clock comes to trust a stream again after its last burst.
SLACK_SECONDS = 10.0
#: Past this interval, times are either in a smaller unit or too far apart to say anything about motion.
MAX_INTERVAL = 8.0
#: Such a stream's usual interval is taken for this many seconds.
UNKNOWN_INTERVAL_SECONDS = 0.1
MAX_SPAN = 1e18
_ANY = sys.float_info.max


class Clock(Record):
    """One stream's clock. All but `slack_seconds` is in the unit that the stream reports."""

    time: float = column("f8", least=-_ANY, most=_ANY)  # of the last frame, as given or as counted on
    reported: float = column("f8", least=-_ANY, most=_ANY)  # the last time given
    reference: float = column("f8", least=-_ANY, most=_ANY)
    interval: float = column("f8", least=0, most=MAX_SPAN)  # 0 before the first frame
    slack_seconds: float = column("f8", least=0)  # by how much bursts have lately delayed a frame
    spans: Vector = column("f4", SPANS, least=0)  # the recent ones, newest first
    span_frames: Vector = column("f4", SPANS, least=0)  # how many frames each held; 0 for an empty slot
    frames: int = column("i8", least=0, most=MAX_SPAN)  # since the reference
    repeats: int = column("u4")  # how many of those came in a burst
    references: int = column("u1")  # how many it has had, up to 2
    doubted: bool = column("u1")  # the last time given was far ahead, and the next will tell whether that was true


class Step(NamedTuple):
    """What one frame's time means."""

    seconds: float
    #: Earlier steps were guessed, and velocities measured by them must be multiplied by this.
    velocity_scale: float


@compiled
def _seconds_per_unit(clock: Clock) -> float:
    return UNKNOWN_INTERVAL_SECONDS / clock.interval if clock.interval > MAX_INTERVAL else 1.0


@compiled
def usual_seconds(clock: Clock) -> float:
    """Return the step between two frames that follow each other as usual."""
    return clock.interval * _seconds_per_unit(clock)


@compiled
def _learn_interval(clock: Clock, span: float, frames: int) -> None:
    """Add a span. The interval is the spans' median, which no gap moves, or their mean where most are bursts."""
    for slot in range(SPANS - 1, 0, -1):
        clock.spans[slot], clock.span_frames[slot] = clock.spans[slot - 1], clock.span_frames[slot - 1]
    clock.spans[0], clock.span_frames[0] = span, frames
    intervals, count, bursts = np.empty(SPANS), 0, 0
    while count < SPANS and clock.span_frames[count] >= 1:
        intervals[count] = clock.spans[count] / clock.span_frames[count]
        bursts += clock.span_frames[count] > 1
        count += 1
    median = math.inf
    for slot in range(count):
        no_longer = 0
        for other in range(count):
            no_longer += intervals[other] <= intervals[slot]
        if 2 * no_longer >= count:
            median = min(median, intervals[slot])
    total = total_frames = 0.0
    for slot in range(count):
        if median / 4 <= intervals[slot] <= median * 4:
            total, total_frames = total + clock.spans[slot], total_frames + clock.span_frames[slot]
    clock.interval = min(total / total_frames if 2 * bursts > count else median, MAX_SPAN)


@compiled
def _believe(clock: Clock, time: float, frames: int, is_even: bool) -> Step:
    """Close the span that ends at `time` and holds this many frames, and return the last one's step."""
    span, guessed = min(max(time - clock.reference, 0.0), MAX_SPAN), usual_seconds(clock)
    # A stream may begin in the middle of a burst, or of a second, so such a first span measures nothing.
    measures = frames == 1 or is_even or clock.references > 1
    if measures:
        _learn_interval(clock, span, max(frames, 1))
    usual, seconds = usual_seconds(clock), span * _seconds_per_unit(clock)
    clock.slack_seconds = max(clock.slack_seconds * math.exp(-seconds / SLACK_SECONDS), clock.repeats * usual)
    clock.reference, clock.references, clock.frames, clock.repeats = time, 2, 0, 0
    surplus = seconds - frames * usual
    if frames == 1:
        return Step(seconds if abs(surplus) >= 2 * clock.slack_seconds else usual, 1.0)
    is_gap = measures and surplus > 2 * clock.slack_seconds
    return Step(usual + surplus if is_gap else usual, guessed / usual if usual > 0 else 1.0)


@compiled
def _read(clock: Clock, time: float, longest_gap: float) -> Step:
    """Return the step to a frame whose time was given."""
    usual, unit, previous = Step(usual_seconds(clock), 1.0), _seconds_per_unit(clock), clock.reported
    clock.reported = time
    if clock.references == 0:
        clock.reference, clock.references, clock.frames = time, 1, 0
        return usual
    if (clock.reference - time) * unit > DISORDER_SECONDS:
        if time <= previous:
            return usual  # One time far behind may be a stray.
        clock.reference, clock.frames = previous, 1  # A second that carries on from it shows a reset.
    seconds = (time - clock.reference) * unit
    is_close = min(time - clock.reference, abs(time - previous)) <= min(BURST_SECONDS, clock.interval / 3)
    if is_close and seconds < LONGEST_BURST_SECONDS:
        clock.repeats += 1
        return usual
    if clock.span_frames[0] > 0 and seconds - clock.frames * usual.seconds > longest_gap + 2 * clock.slack_seconds:
        clock.doubted = True
        return usual
    return _believe(clock, time, clock.frames, is_close)


@compiled
def tick(clock: Clock, time: float, frame_rate: float, longest_gap: float) -> Step:
    """Take a frame's time, or NaN, and return the step from the frame before.

    A gap of more than `longest_gap` seconds is not believed at once: the frame gets the usual step, and `doubted` is
    set. The gap is added to the next frame's step, unless that frame's time shows that this one was a stray.
    """
    if clock.interval == 0:
        clock.interval = min(1 / frame_rate, MAX_INTERVAL)
    gap = 0.0
    if clock.doubted:
        clock.doubted = False
        if time < clock.reference / 2 + clock.reported / 2:
            clock.reported = clock.reference
        else:
            gap = _believe(clock, clock.reported, clock.frames, False).seconds - usual_seconds(clock)
            longest_gap = math.inf
    clock.frames += 1
    clock.time = clock.time + clock.interval if math.isnan(time) else time
    step = Step(usual_seconds(clock), 1.0) if math.isnan(time) else _read(clock, time, longest_gap)
    return Step(step.seconds + max(gap, 0.0), step.velocity_scale)
