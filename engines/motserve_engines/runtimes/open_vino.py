"""OpenVINO, the tuned CPU runtime: INT8 where the model has ranges, else bf16 where the CPU has it, else fp32."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from motserve_engines.errors import DeviceError, one_line
from motserve_engines.graphs.graph import Graph, Precision
from motserve_engines.runtimes.network import Lane, Network, Rows, RuntimeOptions, stacked


class OpenVinoLane(Lane):
    """One inference request, which reads its inputs in place."""

    def __init__(self, compiled: Any, output_names: list[str]) -> None:
        self._request = compiled.create_infer_request()
        self._output_names = output_names

    def run(self, inputs: Mapping[str, Rows]) -> dict[str, np.ndarray]:
        arrays = {name: stacked(rows) for name, rows in inputs.items()}
        try:
            outputs = self._request.infer(arrays, share_inputs=True, share_outputs=True)
        except RuntimeError as error:
            raise DeviceError(f"OpenVINO failed: {one_line(error)}") from error
        return {name: outputs[name] for name in self._output_names}


def open_network(graph: Graph, options: RuntimeOptions) -> Network:
    """Compile once. The lanes share the weights."""
    os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
    import openvino

    core = openvino.Core()
    quantised = graph.ranges is not None and not options.full_precision
    use_bf16 = (
        not quantised and not options.full_precision and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    )
    precision: Precision = "int8" if quantised else "fp32"
    model = core.read_model(graph.onnx(precision))
    model.reshape({name: list(array.shape) for name, array in graph.example.items()})  # A fixed shape runs faster.
    workers, threads = options.on_cpu()
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if use_bf16 else "f32",
        "NUM_STREAMS": workers,
        "INFERENCE_NUM_THREADS": workers * threads,
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,  # The same cores decode and associate, so the scheduler must be free to move us.
    }
    compiled = core.compile_model(model, "CPU", settings)
    lanes = [OpenVinoLane(compiled, list(graph.reference)) for _ in range(workers)]
    device = core.get_property("CPU", "FULL_DEVICE_NAME").strip()
    return Network(lanes, 1, "bf16" if use_bf16 else precision, device)
