"""Loading a server's networks. `doctor` loads them the same way, so that it fills the cache that the server reads."""

from typing import TYPE_CHECKING

import motserve_engines
from motserve.app.settings import Settings

if TYPE_CHECKING:
    from motserve_engines import Detector, Matcher


def load_detector(settings: Settings, runtime: str) -> "Detector":
    """The settings' model in that runtime. Raises EngineError."""
    return motserve_engines.load_detector(
        settings.model,
        runtime,
        workers=settings.detector_workers,
        max_batch=settings.max_batch,
        cache_dir=settings.cache_dir,
    )


def load_matcher(settings: Settings, runtime: str) -> "Matcher":
    """The settings' Fine-Match in that runtime. Raises EngineError."""
    return motserve_engines.load_matcher(settings.matcher, runtime, cache_dir=settings.cache_dir)
