"""Model folders, the runtimes that run them, and detectors as the service sees them.

Importing this package loads no array library or runtime: each name below is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from motserve_engines.errors import DeviceError, EngineError, ModelError

if TYPE_CHECKING:
    from motserve_engines.detector import Detector, FrameResult
    from motserve_engines.fine_match.matcher import Matcher, load_matcher
    from motserve_engines.loader import load_detector
    from motserve_engines.placement import Prepared

__all__ = [
    "RUNTIME_CHOICES",
    "Detector",
    "DeviceError",
    "EngineError",
    "FrameResult",
    "Matcher",
    "ModelError",
    "Prepared",
    "load_detector",
    "load_matcher",
]

RUNTIME_CHOICES = ("auto", "cpu", "tensorrt", "onnxruntime-cuda", "openvino", "onnxruntime-cpu")

_MODULES = {
    "Detector": "detector",
    "FrameResult": "detector",
    "Prepared": "placement",
    "load_detector": "loader",
    "Matcher": "fine_match.matcher",
    "load_matcher": "fine_match.matcher",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
