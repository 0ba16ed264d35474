"""ONNX Runtime: the second choice on a GPU, and the fallback on a CPU."""

import platform
from collections.abc import Mapping
from typing import TYPE_CHECKING

from motserve_engines.errors import DeviceError, RuntimeUnavailableError, one_line
from motserve_engines.graphs.graph import Graph
from motserve_engines.reference import cpu_session, import_onnxruntime, run_session
from motserve_engines.runtimes.gpu_worker import GpuWorker, gpu_network
from motserve_engines.runtimes.network import Network, Outputs, Rows, RuntimeOptions, Worker, stacked
from motserve_kernels.cuda import probe
from motserve_kernels.cuda.gpu import Gpu

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

CUDA_PROVIDER = "CUDAExecutionProvider"
# Its default times every convolution algorithm again for each new batch size, which stalls frames for seconds.
CUDA_SETTINGS = {"cudnn_conv_algo_search": "HEURISTIC"}
SMALLEST_GPU_BYTES = 8 * 2**30  # Assumed where there is no pycuda to ask.


def _cuda_session(model: bytes, cuda_settings: Mapping[str, str]) -> "InferenceSession":
    onnxruntime = import_onnxruntime()
    onnxruntime.preload_dlls()  # Finds CUDA and cuDNN where pip put them.
    if CUDA_PROVIDER not in onnxruntime.get_available_providers():
        raise RuntimeUnavailableError("the installed ONNX Runtime is a CPU build, not onnxruntime-gpu")
    providers = [(CUDA_PROVIDER, {**CUDA_SETTINGS, **cuda_settings})]
    session = onnxruntime.InferenceSession(model, providers=providers, enable_fallback=False)
    # With a library missing it carries on with the CPU, and only this list tells.
    if CUDA_PROVIDER not in session.get_providers():
        raise RuntimeUnavailableError('its CUDA libraries did not load: pip install "onnxruntime-gpu[cuda,cudnn]"')
    return session


class HostWorker(Worker):
    """Takes and returns host arrays. Workers can share a session."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session

    def run(self, inputs: Mapping[str, Rows]) -> Outputs:
        try:
            return Outputs(run_session(self._session, {name: stacked(rows) for name, rows in inputs.items()}))
        except Exception as error:  # Its errors share no narrower base.
            raise DeviceError(f"ONNX Runtime failed: {one_line(error)}") from error


class BoundWorker(GpuWorker):
    """A session that works in our buffers and on our stream, so that the maps stay on the GPU for our kernels."""

    def __init__(self, gpu: Gpu, graph: Graph, max_batch: int, model: bytes) -> None:
        super().__init__(gpu, graph, max_batch)
        self._session = _cuda_session(model, {"user_compute_stream": str(self.stream.handle)})
        self._binding = self._session.io_binding()
        self._run_options = import_onnxruntime().RunOptions()
        # It would spin a core until the run is done. We wait for the stream ourselves.
        self._run_options.add_run_config_entry("disable_synchronize_execution_providers", "1")

    def enqueue(self, batch: int) -> None:
        try:
            for bind, arrays in ((self._binding.bind_input, self.inputs), (self._binding.bind_output, self.outputs)):
                for name, array in arrays.items():
                    bind(name, "cuda", 0, array.dtype.type, array[:batch].shape, array.address)
            self._session.run_with_iobinding(self._binding, self._run_options)
        except Exception as error:
            raise DeviceError(f"ONNX Runtime failed: {one_line(error)}") from error


def open_cpu_network(graph: Graph, options: RuntimeOptions) -> Network:
    """In fp32. Each worker has a session, since a session's threads serve one run at a time."""
    count, threads = options.on_cpu()
    model = graph.onnx("fp32")
    workers = [HostWorker(cpu_session(model, threads)) for _ in range(count)]
    return Network(workers, 1, "fp32", f"the {platform.machine()} CPU")


def open_cuda_network(graph: Graph, options: RuntimeOptions) -> Network:
    """Without the gpu extra the network still runs on the GPU, but its maps come back for the CPU's operators."""
    probe.require_gpu()
    model = graph.onnx(options.gpu_precision)
    try:
        gpu = Gpu()
    except probe.CudaError as error:
        workers, max_batch = options.on_gpu(graph, SMALLEST_GPU_BYTES)
        session = _cuda_session(model, {})
        device = f"the GPU, with every output copied to the CPU since {one_line(error)}"
        return Network([HostWorker(session) for _ in range(workers)], max_batch, options.gpu_precision, device)
    return gpu_network(gpu, graph, options, lambda max_batch: BoundWorker(gpu, graph, max_batch, model))
