"""Where a frame gets its one time, which the tracker, the results, the analytics and the writers all use.

A *stamp* is what a file, a camera or a caller says about a frame. It may be missing, jump or drift. Each class here
turns one kind of stamps into times, and none does any input or output.
"""

import math
import statistics
from collections import deque

DEFAULT_FPS = 30.0

# A camera's times may be this far from the machine's before they are corrected. Networks delay frames by about as much.
TOLERANCE_SECONDS = 0.5
# What lies beyond the tolerance is corrected over about this long, so that motion stays smooth.
CORRECTION_SECONDS = 0.5
# A larger difference is a jump of either clock, and is corrected at once.
JUMP_SECONDS = 1.5
# If the machine's clock is set back, times run at half speed until it has caught up. Past this they go back with it,
MAX_SLOWED_SECONDS = 30.0
# once it has stayed there for this long.
SET_BACK_SECONDS = 2.0

# A caller's stamp that goes back by less than this is out of order, and one that goes back by more has been reset.
DISORDER_SECONDS = 1.0
USUAL_STEPS = 9


class RecordingTimeline:
    """A file's times. They start at 0 and only go forward, also where recordings were joined."""

    def __init__(self, interval: float, longest_gap: float = math.inf) -> None:
        """A stamp that is over `longest_gap` ahead means that the clock has started again."""
        self._interval, self._longest_gap = interval, longest_gap
        self._time, self._last_stamp = -interval, -math.inf
        self._origin: float | None = None

    def advance(self, stamp: float | None, next_stamp: float | None) -> float:
        """The time of the next frame. The stamp of the frame after it tells a jump from a stray."""
        if stamp is None or self._is_stray(stamp, next_stamp):
            self._time += self._interval
            return self._time
        if self._origin is None or not 0 <= stamp - self._last_stamp <= self._longest_gap:
            self._origin = stamp - (self._time + self._interval)
        self._time, self._last_stamp = max(self._time, stamp - self._origin), stamp
        return self._time

    def _is_stray(self, stamp: float, next_stamp: float | None) -> bool:
        last = self._last_stamp
        return next_stamp is not None and last < next_stamp and not last <= stamp <= next_stamp


class CameraTimeline:
    """A camera's times: Unix times that take their steps from the camera's clock, and stay near the machine's."""

    def __init__(self) -> None:
        self._time: float | None = None
        self._last_stamp: float | None = None
        self._arrived_at = self._period_from = self._agreed_at = -math.inf
        self._least_lags = [0.0, 0.0]
        """How far the promptest frame was behind the machine's clock, in the last period and in this one."""

    def restart(self) -> None:
        """The camera's clock starts again, as with each connection."""
        self._last_stamp = None

    def advance(self, stamp: float | None, now: float, arrived_at: float) -> float:
        """The time of a frame that arrived `now` by the machine's clock, and `arrived_at` by `time.monotonic`."""
        last, elapsed = self._time, max(0.0, arrived_at - self._arrived_at)
        step = 0.0 if stamp is None or self._last_stamp is None else stamp - self._last_stamp
        self._last_stamp, self._arrived_at = stamp, arrived_at
        if last is None or last - now < MAX_SLOWED_SECONDS:
            self._agreed_at = arrived_at
        if last is None or arrived_at - self._agreed_at > SET_BACK_SECONDS:
            time = now
        elif step <= 0 or last + step > now + JUMP_SECONDS:  # The stamp says nothing.
            time = now if now >= last else last + elapsed / 2
            self._least_lags = [0.0, 0.0]
        else:
            time = max(last + step + self._correction(now - (last + step), elapsed), last + min(step, elapsed) / 2)
        self._time = time
        return time

    def _correction(self, lag: float, elapsed: float) -> float:
        """What to add to a time that is so far behind the machine's, or if negative, ahead of it.

        Frames that the network has held up are late and yet rightly stamped, so only the promptest recent one counts.
        """
        if self._arrived_at - self._period_from > CORRECTION_SECONDS:
            self._least_lags, self._period_from = [self._least_lags[1], lag], self._arrived_at
        self._least_lags[1] = min(self._least_lags[1], lag)
        least = min(self._least_lags) if lag > 0 else lag
        excess = max(0.0, least - TOLERANCE_SECONDS) if lag > 0 else min(0.0, lag + TOLERANCE_SECONDS)
        correction = least if excess > JUMP_SECONDS else excess * min(1.0, elapsed / CORRECTION_SECONDS)
        self._least_lags = [each - correction for each in self._least_lags]
        return correction


class CallerTimeline:
    """The times of a caller's own frames: as given, but carrying on where the caller's clock is set back."""

    def __init__(self, interval: float) -> None:
        self._steps = deque([interval], maxlen=USUAL_STEPS)
        self._last = self._before_last = -math.inf
        self._offset = self._offset_before = 0.0
        self._counted = -interval

    def advance(self, stamp: float | None) -> float:
        """The time of the next frame. One with no stamp comes the usual step after the last."""
        if stamp is None:
            self._counted += statistics.median_low(self._steps)
            return self._counted
        last, offset = self._last, self._offset
        if abs(stamp + self._offset_before - last) < abs(stamp + offset - last):
            offset = self._offset_before  # The last stamp was one stray, and no reset.
        time, self._offset_before = stamp + offset, offset
        if time > last > -math.inf:
            self._steps.append(time - last)
        elif time > last - DISORDER_SECONDS:
            time = max(time, last)
        elif time <= self._before_last:  # Otherwise the last stamp was a stray far ahead, which the tracker ignored.
            time = last + statistics.median_low(self._steps)
            offset = time - stamp
        self._before_last, self._last, self._counted, self._offset = last, time, time, offset
        return time
