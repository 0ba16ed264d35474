"""A graph that is loaded in some runtime, as a set of workers that each run one batch at a time."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from motserve_engines.cores import usable_cores
from motserve_engines.errors import DeviceError, EngineError, one_line
from motserve_engines.graphs.graph import Graph
from motserve_engines.pool import Pool
from motserve_kernels.cuda.gpu import CudaStream, DeviceArray, Gpu
from motserve_kernels.cuda.probe import CudaError

Rows = np.ndarray | Sequence[np.ndarray]  # A batch, stacked or not.

MAX_DEFAULT_CPU_WORKERS = 8  # Each holds its own activations. Further cores join in as threads of these.
DEFAULT_GPU_WORKERS = 2  # One uploads and runs its RoI stage while the other's network runs.
LARGEST_DEFAULT_BATCH = 16
# A GPU must hold a process for each 2 GB, up to eight. A process has two workers for each input size, and all the
# sizes together have under four times the pixels of the largest.
WORKER_SHARE_OF_GPU = 1 / 128
# An estimate, from a ResNet-50's widest stage in fp16: four live tensors of 256 channels at a stride of 4.
ACTIVATION_BYTES_PER_INPUT_VALUE = 43


@dataclass(frozen=True, slots=True)
class RuntimeOptions:
    """How to run a graph. None leaves a choice to the runtime."""

    workers: int | None = None
    max_batch: int | None = None
    """On a GPU. On a CPU a row fills a core on its own, and alone its result can't depend on its neighbours."""
    usual_batch: int = 1
    """The batch that TensorRT tunes its engine for. A replica that keeps up mostly detects one frame at a time."""
    full_precision: bool = False
    """Run in fp32, whatever the model and the hardware offer."""
    wide_worker: bool = False
    """Whether to offer `Network.wide_worker`, where the runtime can."""
    batch_like: Graph | None = None
    """A graph with a larger input, whose default batch this one takes, so that it needs less memory."""

    def __post_init__(self) -> None:
        for name in ("workers", "max_batch"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise EngineError(f"{name} must be at least 1, not {value}")

    def on_cpu(self) -> tuple[int, int]:
        """The number of workers, and of threads in each."""
        cores = usable_cores()
        workers = self.workers or min(cores, MAX_DEFAULT_CPU_WORKERS)
        return workers, max(1, cores // workers)

    @property
    def gpu_precision(self) -> Literal["fp32", "fp16"]:
        return "fp32" if self.full_precision else "fp16"

    def on_gpu(self, graph: Graph, memory_bytes: int) -> tuple[int, int]:
        """The number of workers, and the largest batch. By default that is what a worker's share of memory holds."""
        graph = self.batch_like or graph
        buffers = *graph.example.values(), *graph.reference.values()
        row_bytes = activation_bytes(graph.example) + sum(row.nbytes for row in buffers)
        affordable = max(1, int(memory_bytes * WORKER_SHARE_OF_GPU // row_bytes))
        return self.workers or DEFAULT_GPU_WORKERS, self.max_batch or min(affordable, LARGEST_DEFAULT_BATCH)


def activation_bytes(example: Mapping[str, np.ndarray]) -> int:
    """About how much of a GPU's memory a network needs for one row."""
    return sum(row.size for row in example.values()) * ACTIVATION_BYTES_PER_INPUT_VALUE


def stacked(rows: Rows) -> np.ndarray:
    """A batch as one C-ordered array, copying only where that can't be helped."""
    if isinstance(rows, np.ndarray):
        return np.ascontiguousarray(rows)
    return np.ascontiguousarray(rows[0][None]) if len(rows) == 1 else np.stack(rows)


@dataclass(frozen=True, slots=True)
class Outputs:
    """A batch's outputs, in the buffers of the worker that ran it. They last until its next run."""

    host: dict[str, np.ndarray]
    device: dict[str, DeviceArray] = field(default_factory=dict)
    """A graph's resident outputs, which stay on a GPU."""
    stream: CudaStream | None = None
    """Where to queue work on those."""

    def read(self, rows: slice = slice(None)) -> dict[str, np.ndarray]:
        """Copy these rows of every output into new host arrays."""
        arrays = {name: array[rows].copy() for name, array in self.host.items()}
        if self.stream:
            arrays |= {name: self.stream.read(array[rows]) for name, array in self.device.items()}
        return arrays


class Worker(ABC):
    """An inference request, session or execution context, with its buffers."""

    @abstractmethod
    def run(self, inputs: Mapping[str, Rows]) -> Outputs:
        """Run a batch."""


class Network:
    """What a runtime returns."""

    def __init__(self, workers: Sequence[Worker], max_batch: int, precision: str, device: str, gpu: Gpu | None = None):
        self.workers = list(workers)
        self.max_batch, self.precision = max_batch, precision
        self.description = f"{precision} on {device}"
        self.gpu = gpu
        """The GPU on which our kernels can reach the outputs, if there is one."""
        self.wide_worker: Worker | None = None
        """Works with all the other workers' cores, and gives their results to the bit."""
        self._pool, self._wide_turn = Pool(self.workers), threading.Lock()

    @contextmanager
    def on_device(self) -> Iterator[None]:
        """Make the device this thread's, and turn its failures into DeviceError."""
        context: AbstractContextManager[None] = self.gpu.current() if self.gpu else nullcontext()
        try:
            with context:
                yield
        except CudaError as error:
            raise DeviceError(f"the GPU failed: {one_line(error)}") from error

    @contextmanager
    def borrow(self, wide: bool = False) -> Iterator[Worker]:
        """Wait for a free worker. With `wide`, lend the wide one instead, if there is one and it is free."""
        worker = self._pool.take()
        wide_worker = (
            self.wide_worker if wide and self.wide_worker and self._wide_turn.acquire(blocking=False) else None
        )
        try:
            with self.on_device():
                yield wide_worker or worker
        finally:
            if wide_worker:
                self._wide_turn.release()
            self._pool.give_back(worker)

    def run(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Run any number of rows, also none, and return arrays that are the caller's."""
        count = len(next(iter(inputs.values())))
        if count == 0:
            blank = {name: np.zeros((1, *rows.shape[1:]), rows.dtype) for name, rows in inputs.items()}
            return {name: output[:0] for name, output in self.run(blank).items()}
        parts = []
        with self.borrow() as worker:
            for start in range(0, count, self.max_batch):
                batch = {name: rows[start : start + self.max_batch] for name, rows in inputs.items()}
                parts.append(worker.run(batch).read())
        return parts[0] if len(parts) == 1 else {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}

    def close(self) -> None:
        """Wait for the runs in progress, then free everything."""
        self._pool.close()
        with suppress(DeviceError), self.on_device():  # After a device error, freeing fails as well.
            self.workers.clear()
            self.wide_worker = None
            if self.gpu:
                self.gpu.close()
