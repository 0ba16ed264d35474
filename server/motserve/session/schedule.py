"""Which of a stream's frames the detector sees: one in so many, or those that the automatic rate asks for."""

from typing import NamedTuple

from motserve.session import rate as automatic
from motserve.session.checkpoint import RateState
from motserve.session.motion import Motion
from motserve.tracking import Survey


class Schedule(NamedTuple):
    """A frame takes it through `advanced`, `is_due` and `after`."""

    interval: int | None
    """None is the automatic rate."""
    wait_factor: float
    """What `rate.wait_factor_for` gives for the detector."""
    frames_to_skip: int = 0
    rate: RateState | None = None

    @property
    def can_wait(self) -> bool:
        """Whether an overloaded server may put off a detection that is due."""
        return self.rate is not None and self.rate.waited_seconds < automatic.OVERLOADED_SECONDS

    @property
    def has_just_detected(self) -> bool:
        """Whether the automatic rate had the last frame detected."""
        return self.rate is not None and self.rate.waited_seconds == 0

    def resumed(self, frames_to_skip: int, rate: RateState | None) -> "Schedule":
        """Where a checkpoint left off. Its stream may have had another interval."""
        if self.interval:
            return self._replace(frames_to_skip=min(frames_to_skip, self.interval - 1))
        return self._replace(rate=rate)

    def interrupted(self) -> "Schedule":
        """After a frame that had no plan. The automatic rate starts afresh, with a detection."""
        return self._replace(rate=None) if self.rate else self

    def advanced(self, survey: Survey, motion: Motion) -> "Schedule":
        if self.interval:
            return self
        return self._replace(rate=automatic.advance(self.rate or RateState(), survey, motion, self.wait_factor))

    def is_due(self, survey: Survey) -> bool:
        return automatic.is_due(self.rate, survey, self.wait_factor) if self.rate else not self.frames_to_skip

    def after(self, was_detected: bool, survey: Survey) -> "Schedule":
        if self.interval:
            return self._replace(frames_to_skip=(self.frames_to_skip - 1) % self.interval)
        if self.rate and was_detected:
            return self._replace(rate=automatic.restart(self.rate, survey))
        return self
