"""The Prometheus metrics. No label holds a client's text, so the number of series is fixed."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from motserve.api.service import ENDINGS
from motserve.pipeline.frames import TrackedFrame

SECONDS_BUCKETS = (0.00025, 0.001, 0.0025, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10)
MAX_AGE_SECONDS = 3600
BATCH_BUCKETS = (1, 2, 4, 8, 16, 32, 64)
FRAME_OUTCOMES = ("tracked", "dropped", "skipped", "error")


class Metrics:
    """One server's metrics, in a registry of their own."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.info = Info("motserve", "The version, model and runtime in use.", registry=self.registry)
        self.ready = self._gauge("ready", "1 while new streams are accepted.")
        self.streams = self._gauge("streams", "Streams open now.")
        self.max_streams = self._gauge("max_streams", "The limit on open streams.")
        self.queue_depth = self._gauge("queue_depth", "Decoded frames that wait for the detector.")
        self.memory_budget = self._gauge("memory_budget_bytes", "The memory that streams may hold.")
        self.memory_held = self._gauge("memory_held_bytes", "What their frames, decoders, sessions and answers hold.")
        self.detector_workers = self._gauge("detector_workers", "Batches that can run at once.")
        self._detector_busy = self._counter("detector_busy_seconds", "Time in the detector, summed over its workers.")
        self._batch_size = self._histogram("batch_size", "Frames in each pass of the detector.", BATCH_BUCKETS)
        self._resumes = self._counter("resumes", "Streams opened from a checkpoint.")
        frames = self._counter("frames", "Frames by what became of them.", "outcome")
        self._frames = {outcome: frames.labels(outcome) for outcome in FRAME_OUTCOMES}
        ends = self._counter("stream_ends", "Calls that ended or were refused, by reason.", "reason")
        self._stream_ends = {reason: ends.labels(reason) for reason in ENDINGS}
        self._undetected = self._counter("undetected_frames", "Tracked frames that lay between two detections.")
        self._postponed = self._counter("postponed_frames", "Those that were due a detection, but came under overload.")
        self._detections = self._counter("detections", "Detections given to the association.")
        self._first_stage_matches = self._counter("first_stage_matches", "Detections that its first stage settled.")
        self._fine_match_seconds = self._counter("fine_match_seconds", "The part of association spent in Fine-Match.")
        self._fine_match_crops = self._counter("fine_match_crops", "Detections that Fine-Match embedded.")
        self._frame_seconds = self._histogram("frame_seconds", "From reading a frame until it is tracked.")
        self._result_age = self._histogram("result_age_seconds", "From a camera to the caller, as clients report it.")
        self._queue_seconds = self._histogram("queue_seconds", "An image's wait for a thread or the detector.")
        self._decode_seconds = self._histogram("decode_seconds", "Decoding and resizing an image.")
        self._detect_seconds = self._histogram("detect_seconds", "A frame's time in the detector, with its batch.")
        self._associate_seconds = self._histogram("associate_seconds", "Camera motion and association.")

    def count_tracked(self, frame: TrackedFrame) -> None:
        """Record a tracked frame, and the stages that it went through."""
        self._frames["tracked"].inc()
        self._detections.inc(frame.result.detection_count)
        self._first_stage_matches.inc(frame.result.tracks.first_stage_matches)
        self._frame_seconds.observe(frame.total_seconds)
        self._associate_seconds.observe(frame.associate_seconds)
        if frame.decode_seconds:
            self._queue_seconds.observe(frame.queue_seconds)
            self._decode_seconds.observe(frame.decode_seconds)
            self._fine_match_seconds.inc(frame.result.fine_match_seconds)
            self._fine_match_crops.inc(frame.result.fine_match_crops)
        if frame.result.missed is not None:
            self._undetected.inc()
            self._postponed.inc(frame.result.is_postponed)
        if frame.detect_seconds:
            self._detect_seconds.observe(frame.detect_seconds)

    def count_untracked(self, outcome: str, count: int = 1) -> None:
        self._frames[outcome].inc(count)

    def count_result_age(self, seconds: float) -> None:
        if 0 <= seconds <= MAX_AGE_SECONDS:  # It is a client's word, and one NaN would spoil the sum for good.
            self._result_age.observe(seconds)

    def count_batch(self, size: int, worker_seconds: float) -> None:
        self._batch_size.observe(size)
        self._detector_busy.inc(worker_seconds)

    def count_resume(self) -> None:
        self._resumes.inc()

    def count_stream_end(self, reason: str) -> None:
        self._stream_ends[reason].inc()

    def _gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(f"motserve_{name}", meaning, registry=self.registry)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"motserve_{name}", meaning, labels, registry=self.registry)

    def _histogram(self, name: str, meaning: str, buckets: tuple[float, ...] = SECONDS_BUCKETS) -> Histogram:
        return Histogram(f"motserve_{name}", meaning, buckets=buckets, registry=self.registry)
