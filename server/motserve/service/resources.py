"""What the streams of one server share."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from motserve.service.batcher import Batcher
from motserve.service.metrics import Metrics
from motserve.service.settings import Settings
from motserve_client.v1 import tracker_pb2 as pb
from motserve_engines import Detector, Matcher
from motserve_engines.runtimes.network import usable_cores

MIN_THREADS = 2  # Even on one core, a small frame should not have to wait for a huge one.
MAX_DEFAULT_THREADS = 32


class Resources:
    """The networks, the batcher and the thread pools."""

    def __init__(
        self,
        settings: Settings,
        metrics: Metrics,
        detector: Detector | None,
        matcher: Matcher | None,
        on_fatal: Callable[[Exception], None],
    ) -> None:
        self.settings = settings
        self.metrics = metrics
        self.detector = detector
        self.matcher = matcher
        self.on_fatal = on_fatal
        self.batcher = Batcher(detector, metrics, on_fatal) if detector else None
        threads = settings.threads or min(max(usable_cores(), MIN_THREADS), MAX_DEFAULT_THREADS)
        self.decode_pool = ThreadPoolExecutor(threads, "decode")
        # A pool of its own, because a frame holds a buffer of the detector until it is associated.
        self.associate_pool = ThreadPoolExecutor(threads, "associate")
        self.limits = pb.Limits(**{name: getattr(settings, name) for name in pb.Limits.DESCRIPTOR.fields_by_name})
        self.model = _describe(detector) if detector else None

    def close(self) -> None:
        """Wait for the work in progress, and free the networks."""
        if self.batcher:
            self.batcher.close()
        self.decode_pool.shutdown(cancel_futures=True)
        self.associate_pool.shutdown(cancel_futures=True)
        if self.detector:
            self.detector.close()
        if self.matcher:
            self.matcher.close()


def _describe(detector: Detector) -> pb.Model:
    manifest = detector.manifest
    size = pb.Size(width_pixels=manifest.input_size[0], height_pixels=manifest.input_size[1])
    return pb.Model(name=manifest.name, input_size=size, class_names=manifest.classes, fingerprint=detector.fingerprint)
