"""One GPU through pycuda: its context, memory, streams and kernel launches."""

import ctypes
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from motserve_kernels.cuda import compiler, probe
from motserve_kernels.cuda.probe import CudaError

if TYPE_CHECKING:
    from pycuda.driver import Context, DeviceAllocation, Function, Module

STREAM_NON_BLOCKING = 1  # Never wait for the default stream, which other libraries may use.
EVENT_BLOCKING_SYNC, EVENT_DISABLE_TIMING = 1, 2


@dataclass(frozen=True, slots=True)
class DeviceArray:
    """A C-ordered array in the GPU's memory. It owns nothing: the memory lives until its Gpu is closed."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> "DeviceArray":
        start, stop, _ = rows.indices(len(self))
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        return DeviceArray(self.address + start * row_bytes, (stop - start, *self.shape[1:]), self.dtype)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True, slots=True)
class StagedArray:
    """A device array, and the pinned host array through which it is filled or read."""

    host: np.ndarray
    device: DeviceArray


KernelArgument = DeviceArray | int | float


@cache
def _primary_context(driver: ModuleType) -> "Context":
    """TensorRT and ONNX Runtime work in the primary context, and addresses only hold within one context."""
    context = driver.Device(0).retain_primary_context()
    # pycuda's destructor calls cuCtxDetach, which is not for a primary context. So it must never run, even at exit.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(context))
    return context


class Gpu:
    """The first visible GPU; CUDA_VISIBLE_DEVICES chooses it. Use everything else here inside `current()`."""

    def __init__(self) -> None:
        probe.require_gpu()
        try:
            from pycuda import driver
        except ImportError as error:
            raise CudaError(f"pycuda, which the gpu extra installs, did not load: {error}") from error
        self.driver = driver
        self._allocations: list[DeviceAllocation] = []
        self._modules: dict[str, Module] = {}
        self._kernels: dict[str, Function] = {}
        with self._errors():
            driver.init()
            device = driver.Device(0)
            self.name: str = device.name()
            self.compute_capability: tuple[int, int] = device.compute_capability()
            self.memory_bytes: int = device.total_memory()
            self.multiprocessors: int = device.get_attribute(driver.device_attribute.MULTIPROCESSOR_COUNT)
            self._context = _primary_context(driver)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make the GPU this thread's, and turn pycuda's errors into CudaError."""
        with self._errors():
            self._context.push()
            try:
                yield
            finally:
                self._context.pop()

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        """Reserve device memory until `close`."""
        allocation = self.driver.mem_alloc(math.prod(shape) * np.dtype(dtype).itemsize)
        self._allocations.append(allocation)
        return DeviceArray(int(allocation), shape, np.dtype(dtype))

    def allocate_staged(self, shape: tuple[int, ...], dtype: DTypeLike) -> StagedArray:
        """Reserve device memory, and as much pinned host memory."""
        device = self.allocate(shape, dtype)
        return StagedArray(self.driver.pagelocked_empty((device.nbytes,), np.uint8).view(dtype).reshape(shape), device)

    def kernel(self, source: str, name: str, arguments: Sequence[KernelArgument]) -> "Function":
        """Return a kernel, which is compiled on first use and then takes arguments of these types."""
        if name not in self._kernels:
            if source not in self._modules:
                cubin = compiler.compile_kernel(source, self.compute_capability)
                self._modules[source] = self.driver.module_from_buffer(cubin)
            codes = {DeviceArray: "P", int: "i", float: "f"}
            signature = "".join(codes[type(argument)] for argument in arguments)
            self._kernels[name] = self._modules[source].get_function(name).prepare(signature)
        return self._kernels[name]

    def close(self) -> None:
        """Free the device's memory and unload the kernels."""
        with self.current():
            self._kernels.clear()
            self._modules.clear()
            while self._allocations:
                self._allocations.pop().free()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except self.driver.Error as error:
            raise CudaError(str(error)) from error


class CudaStream:
    """A queue of work on the GPU. Only `wait` and `read` block."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self._stream = gpu.driver.Stream(STREAM_NON_BLOCKING)
        self.handle: int = self._stream.handle
        self._done = gpu.driver.Event(EVENT_BLOCKING_SYNC | EVENT_DISABLE_TIMING)

    def upload(self, array: StagedArray, rows: np.ndarray | Sequence[np.ndarray]) -> DeviceArray:
        """Send rows to the start of an array, which must not be filled again before the next `wait`."""
        staged = array.host[: len(rows)]
        if isinstance(rows, np.ndarray):
            np.copyto(staged, rows, casting="same_kind")
        else:
            np.stack(rows, out=staged)
        self.gpu.driver.memcpy_htod_async(array.device.address, staged, self._stream)
        return array.device[: len(rows)]

    def download(self, array: StagedArray, count: int) -> np.ndarray:
        """Fetch an array's first rows. They arrive by the next `wait`, and last until the next download."""
        staged = array.host[:count]
        self.gpu.driver.memcpy_dtoh_async(staged, array.device.address, self._stream)
        return staged

    def read(self, array: DeviceArray) -> np.ndarray:
        """Wait for a copy of a device array. This allocates, so it is for checks and not for frames."""
        copy = np.empty(array.shape, array.dtype)
        self.gpu.driver.memcpy_dtoh_async(copy, array.address, self._stream)
        self.wait()
        return copy

    def copy(self, target: DeviceArray, source: DeviceArray) -> None:
        """Copy within the device."""
        self.gpu.driver.memcpy_dtod_async(target.address, source.address, source.nbytes, self._stream)

    def launch(self, source: str, name: str, blocks: int, threads: int, *arguments: KernelArgument) -> None:
        """Queue a kernel of one of this package's .cu files."""
        values = [argument.address if isinstance(argument, DeviceArray) else argument for argument in arguments]
        kernel = self.gpu.kernel(source, name, arguments)
        kernel.prepared_async_call((blocks, 1, 1), (threads, 1, 1), self._stream, *values)

    def wait(self) -> None:
        """Sleep, without the GIL, until all that was queued is done. Waiting on the stream itself would spin a core."""
        self._done.record(self._stream)
        self._done.synchronize()
