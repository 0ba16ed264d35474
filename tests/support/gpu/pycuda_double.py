"""A double of `pycuda.driver`. Every public name here is one of the real module's, which a test checks.

Device memory is host memory, and starts as NaN. It is as strict as a GPU can be: a call needs the context on its
thread, a copy must stay within its allocation, and a stream does nothing until an event on it is synchronised.
"""

import enum
import itertools
import threading
from types import ModuleType

import numpy as np

from tests.support.gpu.host_kernels import kernel_names

FIRST_ADDRESS = 1 << 40  # Past 32 bits, as real ones are.
ADDRESS_SPACING = 1 << 34
MOST_THREADS = 1024
BLOCKING_SYNC = 1

device_attribute = enum.Enum("device_attribute", ["MULTIPROCESSOR_COUNT"])


class Error(Exception):
    pass


class Machine:
    """The state behind the double, for tests to look at and for the runtimes' doubles to work in."""

    def __init__(self, kernels):
        self.kernels = kernels
        self.memory, self.streams = {}, {}
        self.allocations = self.downloaded_bytes = self.waits = self.destroyed_contexts = 0
        self.multiprocessors = 128
        self.total_memory = 8 * 2**30
        self.failure = None
        self.thread = threading.local()
        self.addresses = itertools.count(FIRST_ADDRESS, ADDRESS_SPACING)

    def require_context(self):
        if self.failure:
            raise Error(self.failure)
        if not getattr(self.thread, "depth", 0):
            raise Error("invalid device context")

    def view(self, address, size=None):
        """The bytes from an address on: `size` of them, or up to its allocation's end."""
        offset = address % ADDRESS_SPACING
        block = self.memory[address - offset][offset:]
        assert size is None or 0 < size <= len(block), "outside the allocation"
        return block[:size]

    def array(self, address, shape, dtype):
        return self.view(address, int(np.prod(shape)) * np.dtype(dtype).itemsize).view(dtype).reshape(shape)

    def enqueue(self, handle, work):
        self.require_context()
        self.streams[handle].append(work)


def _bytes_of(array):
    assert array.flags.c_contiguous
    return array.reshape(-1).view(np.uint8)


def make_driver(machine):
    """Return the module."""

    class Context:
        def push(self):
            machine.thread.depth = getattr(machine.thread, "depth", 0) + 1

        def pop(self):
            machine.thread.depth -= 1

        def __del__(self):
            machine.destroyed_contexts += 1

    class Device:
        def __init__(self, number):
            assert number == 0

        def name(self):
            return "Pretend GPU"

        def compute_capability(self):
            return (9, 0)

        def total_memory(self):
            return machine.total_memory

        def get_attribute(self, attr):
            return {device_attribute.MULTIPROCESSOR_COUNT: machine.multiprocessors}[attr]

        def retain_primary_context(self):
            return Context()

    class DeviceAllocation:
        def __init__(self, size):
            machine.require_context()
            if size + sum(map(len, machine.memory.values())) > machine.total_memory:
                raise Error("out of memory")
            machine.allocations += 1
            self._address = next(machine.addresses)
            machine.memory[self._address] = np.full(size, 0xFF, np.uint8)

        def __int__(self):
            return self._address

        def free(self):
            machine.require_context()
            del machine.memory[self._address]

    class Stream:
        def __init__(self, flags=0):
            machine.require_context()
            self._handle = id(self)
            machine.streams[self._handle] = []

        @property
        def handle(self):
            return self._handle

    class Event:
        def __init__(self, flags=0):
            machine.require_context()
            assert flags & BLOCKING_SYNC, "a wait would spin"
            self._handle, self._queued = None, 0

        def record(self, stream):
            machine.require_context()
            self._handle, self._queued = stream.handle, len(machine.streams[stream.handle])

        def synchronize(self):
            machine.require_context()
            machine.waits += 1
            while self._queued:
                self._queued -= 1
                machine.streams[self._handle].pop(0)()

    class Function:
        def __init__(self, name):
            self._name = name

        def prepare(self, arg_types):
            self._codes = arg_types
            return self

        def prepared_async_call(self, grid, block, stream, *args):
            assert grid[0] > 0 and 0 < block[0] <= MOST_THREADS and grid[1:] == block[1:] == (1, 1)
            values = [machine.view(arg) if code == "P" else arg for code, arg in zip(self._codes, args, strict=True)]
            machine.enqueue(
                stream.handle, lambda: machine.kernels.launch(self._name, grid[0], block[0], self._codes, values)
            )

    class Module:
        def __init__(self, buffer):
            machine.require_context()
            self._names = kernel_names(buffer.decode())

        def get_function(self, name):
            assert name in self._names
            return Function(name)

    def pagelocked_empty(shape, dtype):
        machine.require_context()
        machine.allocations += 1
        return np.full(shape, 0xFF, dtype)

    def memcpy_htod_async(dest, src, stream):
        machine.enqueue(stream.handle, lambda: np.copyto(machine.view(dest, src.nbytes), _bytes_of(src)))

    def memcpy_dtoh_async(dest, src, stream):
        machine.downloaded_bytes += dest.nbytes
        machine.enqueue(stream.handle, lambda: np.copyto(_bytes_of(dest), machine.view(src, dest.nbytes)))

    def memcpy_dtod_async(dest, src, size, stream):
        machine.enqueue(stream.handle, lambda: np.copyto(machine.view(dest, size), machine.view(src, size)))

    named = [Error, Context, Device, DeviceAllocation, Stream, Event, Function, Module, pagelocked_empty]
    named += [memcpy_htod_async, memcpy_dtoh_async, memcpy_dtod_async, device_attribute]
    module = ModuleType("pycuda.driver")
    vars(module).update(
        **{member.__name__: member for member in named},
        init=lambda: None,
        mem_alloc=lambda size: DeviceAllocation(size),
        module_from_buffer=lambda buffer: Module(buffer),
    )
    return module
