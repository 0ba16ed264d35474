"""ONNX Runtime on the CPU, whose fp32 results every runtime is compared with. It is imported on first use."""

import os
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from motserve_engines.cores import usable_cores

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

CPU_PROVIDER = "CPUExecutionProvider"
FATAL_ONLY = 4  # Its errors also arrive as exceptions, which we word ourselves.


def import_onnxruntime() -> ModuleType:
    """The library, with its telemetry off."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def cpu_session(model: bytes, threads: int) -> "InferenceSession":
    """A session on the CPU."""
    onnxruntime = import_onnxruntime()
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = FATAL_ONLY
    settings.intra_op_num_threads = threads
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Idle threads would starve decoding.
    return onnxruntime.InferenceSession(model, settings, providers=[CPU_PROVIDER], enable_fallback=False)


def run_session(session: "InferenceSession", inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Every output, by its name."""
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, dict(inputs)), strict=True))


def run_once(model: bytes, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Load a graph, and run it on the CPU."""
    return run_session(cpu_session(model, usable_cores()), inputs)
