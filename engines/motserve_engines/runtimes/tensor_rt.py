"""TensorRT: an engine is built from the fp16 graph on the first start, and cached."""

import logging
from collections.abc import Mapping
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from motserve_engines.cache import digest
from motserve_engines.errors import DeviceError, RuntimeUnavailableError
from motserve_engines.graphs.graph import Graph
from motserve_engines.runtimes.gpu_worker import GpuWorker, gpu_network
from motserve_engines.runtimes.network import Network, RuntimeOptions, activation_bytes
from motserve_kernels.cuda.gpu import Gpu

if TYPE_CHECKING:
    from tensorrt import ICudaEngine, ILogger, Runtime

SMALLEST_WORKSPACE_BYTES = 256 * 2**20

logger = logging.getLogger(__name__)


@cache
def _log_bridge(tensorrt: ModuleType) -> "ILogger":
    """TensorRT wants one logger a process, which must outlive everything else."""

    class LogBridge(tensorrt.ILogger):  # type: ignore[name-defined]
        """Passes messages on, and keeps the last error: a failed call itself returns only None or False."""

        last_error = "it gave no reason"

        def log(self, severity: "ILogger.Severity", message: str) -> None:
            failed = severity in (tensorrt.ILogger.Severity.ERROR, tensorrt.ILogger.Severity.INTERNAL_ERROR)
            if failed:
                self.last_error = message
            worrying = failed or severity == tensorrt.ILogger.Severity.WARNING
            logger.log(logging.WARNING if worrying else logging.DEBUG, "TensorRT: %s", message)

    return LogBridge()


def build_engine(
    tensorrt: ModuleType, model: bytes, example: Mapping[str, np.ndarray], usual_batch: int, max_batch: int
) -> bytes:
    """Build an engine for batches of 1 to `max_batch`, with the kernels that are fastest at `usual_batch`.

    `tensorrt` is that module, or a sibling with the same calls.
    """
    bridge = _log_bridge(tensorrt)
    builder = tensorrt.Builder(bridge)
    network = builder.create_network()
    parser = tensorrt.OnnxParser(network, bridge)
    if not parser.parse(model):
        reason = parser.get_error(0).desc() if parser.num_errors else bridge.last_error
        raise RuntimeUnavailableError(f"TensorRT cannot read the graph: {reason}")
    profile = builder.create_optimization_profile()
    for name, row in example.items():
        profile.set_shape(name, *((batch, *row.shape[1:]) for batch in (1, usual_batch, max_batch)))
    config = builder.create_builder_config()
    # With no limit, the builder tries kernels with all the free memory, which the other replicas on the GPU need.
    workspace_bytes = max(SMALLEST_WORKSPACE_BYTES, max_batch * activation_bytes(example))
    config.set_memory_pool_limit(tensorrt.MemoryPoolType.WORKSPACE, workspace_bytes)
    config.add_optimization_profile(profile)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise RuntimeUnavailableError(f"TensorRT cannot build the graph: {bridge.last_error}")
    return bytes(engine)


class TensorRtWorker(GpuWorker):
    """An execution context whose tensors are bound, once, to this worker's buffers."""

    def __init__(
        self, gpu: Gpu, graph: Graph, max_batch: int, tensorrt: ModuleType, runtime: "Runtime", engine: "ICudaEngine"
    ) -> None:
        super().__init__(gpu, graph, max_batch)
        self._bridge = _log_bridge(tensorrt)
        self._context = engine.create_execution_context()
        self._owners = (runtime, engine)  # Both must outlive the context; a tuple frees its last item first.
        self._require(self._context is not None, "make an execution context")
        self._batch = 0
        self._set_batch(max_batch)
        for name, array in (self.inputs | self.outputs).items():
            # The engine would write past a buffer that is smaller than it thinks.
            expected = (
                tuple(self._context.get_tensor_shape(name)),
                np.dtype(tensorrt.nptype(engine.get_tensor_dtype(name))),
            )
            if expected != (array.shape, array.dtype):
                raise RuntimeUnavailableError(f"the engine's {name} is {expected}, not {(array.shape, array.dtype)}")
            self._require(self._context.set_tensor_address(name, array.address), f"bind {name}")

    def enqueue(self, batch: int) -> None:
        self._set_batch(batch)
        self._require(self._context.execute_async_v3(self.stream.handle), "run")

    def _set_batch(self, batch: int) -> None:
        if batch != self._batch:
            for name, array in self.inputs.items():
                self._require(self._context.set_input_shape(name, array[:batch].shape), f"take a batch of {batch}")
            self._batch = batch

    def _require(self, succeeded: bool, action: str) -> None:
        if not succeeded:
            raise DeviceError(f"TensorRT could not {action}: {self._bridge.last_error}")


def open_network(graph: Graph, options: RuntimeOptions) -> Network:
    """Load the cached engine, or build it."""
    gpu = Gpu()  # First, since TensorRT's objects crash the process where there is no driver.
    try:
        import tensorrt
    except ImportError as error:
        raise RuntimeUnavailableError(f"tensorrt, which the gpu extra installs, did not load: {error}") from error
    _, max_batch = options.on_gpu(graph, gpu.memory_bytes)
    batches = min(options.usual_batch, max_batch), max_batch
    # Under MPS a process may have only some of the multiprocessors, and the builder fits its kernels to their number.
    device = gpu.name, gpu.compute_capability, gpu.multiprocessors
    target = (tensorrt.__version__, device, options.gpu_precision, batches)
    name = f"{digest(graph.key, str(target))}.engine"

    def build() -> bytes:
        logger.info("building a TensorRT engine for %s, which can take minutes; later starts reuse it", gpu.name)
        return build_engine(tensorrt, graph.onnx(options.gpu_precision), graph.example, *batches)

    with gpu.current():
        bridge = _log_bridge(tensorrt)
        runtime = tensorrt.Runtime(bridge)
        cached = graph.cache.fetch(name, build)
        engine = runtime.deserialize_cuda_engine(cached)
        if engine is None:
            engine = runtime.deserialize_cuda_engine(graph.cache.fetch(name, build, rejected=cached))
        if engine is None:
            raise RuntimeUnavailableError(f"TensorRT cannot load the engine that it built: {bridge.last_error}")
    return gpu_network(gpu, graph, options, lambda batch: TensorRtWorker(gpu, graph, batch, tensorrt, runtime, engine))
