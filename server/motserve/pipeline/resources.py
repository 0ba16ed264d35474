"""What the streams of one server share."""

from collections.abc import Callable
from dataclasses import dataclass

from motserve.pipeline.batcher import Batcher
from motserve.pipeline.budget import MemoryBudget
from motserve.pipeline.threads import ThreadPool
from motserve_engines import Detector, Matcher


@dataclass(frozen=True)
class Limits:
    """What a replica accepts. Each is the setting of the same name."""

    max_streams: int
    max_frame_pixels: int
    max_frame_bytes: int
    max_detections: int
    max_checkpoint_bytes: int
    max_idle_seconds: float


class Resources:
    """The networks, the batcher, the memory budget and the thread pools."""

    def __init__(
        self,
        detector: Detector | None,
        matcher: Matcher | None,
        limits: Limits,
        memory_bytes: int,
        threads: int,
        on_batch: Callable[[int, float], None],
    ) -> None:
        self.detector = detector
        self.matcher = matcher
        self.limits = limits
        self.budget = MemoryBudget(memory_bytes, limits.max_streams)
        self.batcher = Batcher(detector, on_batch)
        self.decode_pool = ThreadPool(threads, "decode")
        # A pool of its own, because a frame may hold a buffer of the detector until it is associated.
        self.step_pool = ThreadPool(threads, "step")

    def close(self) -> None:
        """Wait for the work in progress, and free the networks."""
        self.batcher.close()
        self.decode_pool.close()
        self.step_pool.close()
        for network in (self.detector, self.matcher):
            if network:
                network.close()
