"""What the GPU runtimes share: a stream, and pinned and device buffers that are made once."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from motserve_engines.graphs.graph import Graph
from motserve_engines.runtimes.network import Lane, Network, Rows, RuntimeOptions
from motserve_kernels.cuda.gpu import DeviceArray, Gpu, Stream
from motserve_kernels.cuda.probe import CudaError


class GpuLane(Lane):
    """Uploads, lets a subclass queue the network, and downloads all but the resident outputs."""

    def __init__(self, gpu: Gpu, graph: Graph, max_batch: int) -> None:
        def batch_of(row: np.ndarray) -> tuple[tuple[int, ...], np.dtype]:
            return (max_batch, *row.shape[1:]), row.dtype

        self.stream = Stream(gpu)
        self._uploads = {name: gpu.mirror(*batch_of(row)) for name, row in graph.example.items()}
        self._downloads = {
            name: gpu.mirror(*batch_of(row)) for name, row in graph.reference.items() if name not in graph.resident
        }
        self._resident = {name: gpu.allocate(*batch_of(graph.reference[name])) for name in graph.resident}
        self.inputs = {name: mirror.device for name, mirror in self._uploads.items()}
        self.outputs = {name: mirror.device for name, mirror in self._downloads.items()} | self._resident

    @abstractmethod
    def enqueue(self, batch: int) -> None:
        """Queue the network on `stream`, from the first rows of `inputs` to those of `outputs`."""

    def run(self, inputs: Mapping[str, Rows]) -> dict[str, Any]:
        for name, rows in inputs.items():
            batch = len(self.stream.upload(self._uploads[name], rows))
        self.enqueue(batch)
        arrived = {name: self.stream.download(mirror, batch) for name, mirror in self._downloads.items()}
        self.stream.wait()
        return {**arrived, **{name: array[:batch] for name, array in self._resident.items()}}

    def read(self, output: Any) -> np.ndarray:
        return self.stream.read(output) if isinstance(output, DeviceArray) else super().read(output)


def gpu_network(gpu: Gpu, options: RuntimeOptions, make_lane: Callable[[], GpuLane]) -> Network:
    """Make the lanes. If that fails, give the memory back, since another runtime may be tried next."""
    workers, max_batch = options.on_gpu()
    try:
        with gpu.current():
            lanes = [make_lane() for _ in range(workers)]
    except BaseException:
        with suppress(CudaError):
            gpu.close()
        raise
    return Network(lanes, max_batch, options.gpu_precision, gpu.name, gpu)
