"""What the calls report to the process around them."""

from typing import Protocol

from motserve.pipeline.frames import TrackedFrame


class Monitor(Protocol):
    """`app.metrics.Metrics` counts these."""

    def count_tracked(self, frame: TrackedFrame) -> None: ...

    def count_untracked(self, outcome: str, count: int = 1) -> None: ...

    def count_result_age(self, seconds: float) -> None: ...

    def count_resume(self) -> None: ...

    def count_stream_end(self, reason: str) -> None: ...
