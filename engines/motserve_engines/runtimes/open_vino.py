"""OpenVINO, the tuned CPU runtime: INT8 where the model has ranges, else bf16 where the CPU has it, else fp32."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from motserve_engines.errors import DeviceError, one_line
from motserve_engines.graphs.graph import Graph, Precision
from motserve_engines.runtimes.network import Network, Outputs, Rows, RuntimeOptions, Worker, stacked

if TYPE_CHECKING:
    from openvino import CompiledModel

MAX_WIDE_THREADS = 8  # The maps are too small to keep more busy.


class OpenVinoWorker(Worker):
    """One inference request, which reads its inputs in place."""

    def __init__(self, compiled: "CompiledModel", output_names: list[str]) -> None:
        self._request = compiled.create_infer_request()
        self._output_names = output_names

    def run(self, inputs: Mapping[str, Rows]) -> Outputs:
        arrays = {name: stacked(rows) for name, rows in inputs.items()}
        try:
            outputs = self._request.infer(arrays, share_inputs=True, share_outputs=True)
        except RuntimeError as error:
            raise DeviceError(f"OpenVINO failed: {one_line(error)}") from error
        return Outputs({name: outputs[name] for name in self._output_names})


def open_network(graph: Graph, options: RuntimeOptions) -> Network:
    """The workers share one copy of the weights, and the wide worker has another."""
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
    worker_count, threads = options.on_cpu()

    def open_workers(count: int, threads_each: int) -> list[OpenVinoWorker]:
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if use_bf16 else "f32",
            "NUM_STREAMS": count,
            "INFERENCE_NUM_THREADS": count * threads_each,
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,  # The same cores decode and associate, so we must be free to move.
        }
        if quantised:  # Its code generator would take each residual sum out of the convolution, and do it in float.
            settings["SNIPPETS_MODE"] = "DISABLE"
        compiled = core.compile_model(model, "CPU", settings)
        return [OpenVinoWorker(compiled, list(graph.reference)) for _ in range(count)]

    workers, device = open_workers(worker_count, threads), core.get_property("CPU", "FULL_DEVICE_NAME").strip()
    network = Network(workers, 1, "bf16" if use_bf16 else precision, device)
    if options.wide_worker and (wide_threads := min(worker_count * threads, MAX_WIDE_THREADS)) > threads:
        (wide,) = open_workers(1, wide_threads)
        # More threads may split a sum another way, and a frame's result must not depend on the load.
        usual, found = workers[0].run(graph.example).host, wide.run(graph.example).host
        if all(np.array_equal(usual[name], found[name]) for name in usual):
            network.wide_worker = wide
    return network
