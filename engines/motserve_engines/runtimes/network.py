"""A graph that is loaded in some runtime, as a set of lanes that each run one batch at a time."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from motserve_engines.cores import usable_cores
from motserve_engines.errors import DeviceError, EngineError, one_line
from motserve_engines.pool import Pool
from motserve_kernels.cuda.gpu import Gpu
from motserve_kernels.cuda.probe import CudaError

Rows = np.ndarray | Sequence[np.ndarray]  # A batch, stacked or not.

MAX_DEFAULT_CPU_WORKERS = 8  # Each holds its own activations. Further cores join in as threads of these.
DEFAULT_GPU_WORKERS = 2  # One uploads and runs its RoI stage while the other's network runs.
DEFAULT_GPU_BATCH = 16


@dataclass(frozen=True, slots=True)
class RuntimeOptions:
    """How to run a graph. None leaves a choice to the runtime."""

    workers: int | None = None
    max_batch: int | None = None
    """On a GPU. On a CPU a row fills a core on its own, and alone its result can't depend on its neighbours."""
    full_precision: bool = False
    """Run in fp32, whatever the model and the hardware offer."""
    wide_lane: bool = False
    """Whether to offer `Network.wide_lane`, where the runtime can."""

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

    def on_gpu(self) -> tuple[int, int]:
        """The number of workers, and the largest batch."""
        return self.workers or DEFAULT_GPU_WORKERS, self.max_batch or DEFAULT_GPU_BATCH


def stacked(rows: Rows) -> np.ndarray:
    """A batch as one C-ordered array, copying only where that can't be helped."""
    if isinstance(rows, np.ndarray):
        return np.ascontiguousarray(rows)
    return np.ascontiguousarray(rows[0][None]) if len(rows) == 1 else np.stack(rows)


class Lane(ABC):
    """One request, session or execution context, with its buffers."""

    @abstractmethod
    def run(self, inputs: Mapping[str, Rows]) -> dict[str, Any]:
        """Run a batch. The outputs last until this lane's next run; on a GPU the resident ones are DeviceArrays."""

    def read(self, output: Any) -> np.ndarray:
        """Copy one of `run`'s outputs into a new host array."""
        return np.array(output)


class Network:
    """What a runtime returns."""

    def __init__(self, lanes: Sequence[Lane], max_batch: int, precision: str, device: str, gpu: Gpu | None = None):
        self.lanes = list(lanes)
        self.max_batch, self.precision = max_batch, precision
        self.description = f"{precision} on {device}"
        self.gpu = gpu
        """The GPU on which our kernels can reach the outputs, if there is one."""
        self.wide_lane: Lane | None = None
        """Works with all the other lanes' cores, and gives their results to the bit."""
        self._pool, self._wide_turn = Pool(self.lanes), threading.Lock()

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
    def lane(self, wide: bool = False) -> Iterator[Lane]:
        """Borrow a lane, waiting for one if all are busy. With `wide`, the wide one if there is one and it is free."""
        lane = self._pool.take()
        wide_lane = self.wide_lane if wide and self.wide_lane and self._wide_turn.acquire(blocking=False) else None
        try:
            with self.on_device():
                yield wide_lane or lane
        finally:
            if wide_lane:
                self._wide_turn.release()
            self._pool.give_back(lane)

    def run(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Run any number of rows, also none, and return arrays that are the caller's."""
        count = len(next(iter(inputs.values())))
        if count == 0:
            blank = {name: np.zeros((1, *rows.shape[1:]), rows.dtype) for name, rows in inputs.items()}
            return {name: output[:0] for name, output in self.run(blank).items()}
        parts = []
        with self.lane() as lane:
            for start in range(0, count, self.max_batch):
                outputs = lane.run({name: rows[start : start + self.max_batch] for name, rows in inputs.items()})
                parts.append({name: lane.read(output) for name, output in outputs.items()})
        return parts[0] if len(parts) == 1 else {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}

    def close(self) -> None:
        """Wait for the runs in progress, then free everything."""
        self._pool.close()
        with suppress(DeviceError), self.on_device():  # After a device error, freeing fails as well.
            self.lanes.clear()
            self.wide_lane = None
            if self.gpu:
                self.gpu.close()
