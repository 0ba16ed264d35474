"""What the GPU runtimes share: a CUDA stream, and pinned and device buffers that are made once."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np

from motserve_engines.graphs.graph import Graph
from motserve_engines.runtimes.network import Network, Outputs, Rows, RuntimeOptions, Worker
from motserve_kernels.cuda.gpu import CudaStream, Gpu
from motserve_kernels.cuda.probe import CudaError


class GpuWorker(Worker):
    """Uploads, lets a subclass queue the network, and downloads all but the resident outputs."""

    def __init__(self, gpu: Gpu, graph: Graph, max_batch: int) -> None:
        def batch_of(row: np.ndarray) -> tuple[tuple[int, ...], np.dtype]:
            return (max_batch, *row.shape[1:]), row.dtype

        self.stream = CudaStream(gpu)
        self._uploads = {name: gpu.allocate_staged(*batch_of(row)) for name, row in graph.example.items()}
        self._downloads = {
            name: gpu.allocate_staged(*batch_of(row))
            for name, row in graph.reference.items()
            if name not in graph.resident
        }
        self._resident = {name: gpu.allocate(*batch_of(graph.reference[name])) for name in graph.resident}
        self.inputs = {name: staged.device for name, staged in self._uploads.items()}
        self.outputs = {name: staged.device for name, staged in self._downloads.items()} | self._resident

    @abstractmethod
    def enqueue(self, batch: int) -> None:
        """Queue the network on `stream`, from the first rows of `inputs` to those of `outputs`."""

    def run(self, inputs: Mapping[str, Rows]) -> Outputs:
        for name, rows in inputs.items():
            batch = len(self.stream.upload(self._uploads[name], rows))
        self.enqueue(batch)
        arrived = {name: self.stream.download(staged, batch) for name, staged in self._downloads.items()}
        self.stream.wait()
        return Outputs(arrived, {name: array[:batch] for name, array in self._resident.items()}, self.stream)


def gpu_network(gpu: Gpu, graph: Graph, options: RuntimeOptions, make_worker: Callable[[int], GpuWorker]) -> Network:
    """Make the workers, given the largest batch. If that fails, free their memory for the next runtime."""
    count, max_batch = options.on_gpu(graph, gpu.memory_bytes)
    try:
        with gpu.current():
            workers = [make_worker(max_batch) for _ in range(count)]
    except BaseException:
        with suppress(CudaError):
            gpu.close()
        raise
    return Network(workers, max_batch, options.gpu_precision, gpu.name, gpu)
