"""When a camera was looking, so that a time in which nobody came never looks like one in which it was blind."""

import math

from motserve_client.analytics.counter import GAP_SECONDS, is_gap
from motserve_client.results import Result
from motserve_client.watcher.state.history import Period

#: A dropped frame or a detection that was put off marks this much time as overloaded.
OVERLOAD_SECONDS = 5.0


class Coverage:
    """The time between two tracked frames was watched, unless it is a gap."""

    def __init__(self, time: float | None, interval: float, is_recording: bool) -> None:
        self.time, self.interval = time, interval
        """Of the last tracked frame, and the usual step between two."""
        self.keys: tuple[int, ...] = ()
        self._is_recording = is_recording
        self._period: Period | None = None
        self._overloaded_until = -math.inf

    def add(self, result: Result, time: float) -> list[Period]:
        """The periods that this frame begins or lengthens."""
        if result.dropped or result.postponed or result.skipped:
            self._overloaded_until = time + OVERLOAD_SECONDS
        if result.dropped or result.error:
            return []
        last = self.time
        if last is None or time < last:
            periods = [self._cover(time, time)]
        else:
            is_blind = is_gap(time - last, self.interval)
            periods = [*self.end(), self._cover(time, time)] if is_blind else [self._cover(last, time)]
            # A slow camera's step is soon learnt, but one outage does not excuse the next.
            self.interval = min(time - last, max(2 * self.interval, GAP_SECONDS)) or self.interval
        self.time = time
        return periods

    def end(self) -> list[Period]:
        """A file's last frame is shown for one step too."""
        is_shown = self._is_recording and self.time is not None
        return [self._cover(self.time or 0.0, (self.time or 0.0) + self.interval)] if is_shown else []

    def _cover(self, start: float, end: float) -> Period:
        is_overloaded = 0 < self._overloaded_until - end <= OVERLOAD_SECONDS + GAP_SECONDS
        period, last = Period(round(start, 3), round(end, 3), is_overloaded, self.keys), self._period
        goes_on = last and (last.end, *last[2:]) == (period.start, *period[2:])
        self._period = period._replace(start=last.start) if last and goes_on else period
        return self._period
