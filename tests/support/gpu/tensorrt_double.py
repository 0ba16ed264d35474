"""A double of `tensorrt`, whose engine is the ONNX graph run by ONNX Runtime. A test checks its names too.

As the real one does, it reports failure by returning None or False, and logs the reason.
"""

import enum
import json
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

import numpy as np

from motserve_engines.reference import cpu_session

MAGIC = b"pretend engine\n"


class ILogger:
    Severity = enum.Enum("Severity", ["INTERNAL_ERROR", "ERROR", "WARNING", "INFO", "VERBOSE"])


class IOptimizationProfile:
    def __init__(self):
        self._limits = {}

    def set_shape(self, input, min, opt, max):
        assert all(low <= middle <= high for low, middle, high in zip(min, opt, max, strict=True))
        self._limits[input], self._tuned_batch = (min, max), opt[0]


MemoryPoolType = enum.Enum("MemoryPoolType", ["WORKSPACE"])


class IBuilderConfig:
    def set_memory_pool_limit(self, pool, pool_size):
        assert pool is MemoryPoolType.WORKSPACE
        self._workspace = pool_size

    def add_optimization_profile(self, profile):
        self._limits, self._tuned_batch = profile._limits, profile._tuned_batch
        return 0


class INetworkDefinition:
    pass


class OnnxParser:
    def __init__(self, network, logger):
        self._network = network

    def parse(self, model):
        self._network._model = model
        return True


class Controls:
    """What a test can see of the double, and do to it."""

    def __init__(self):
        self.builds = 0
        self.tuned_batch = None
        self.before_build = lambda: None
        self.tamper = lambda outputs: None


def make_tensorrt(machine, controls):
    """Return the module."""

    class Builder:
        def __init__(self, logger):
            machine.require_context()

        def create_network(self, flags=0):
            return INetworkDefinition()

        def create_optimization_profile(self):
            return IOptimizationProfile()

        def create_builder_config(self):
            return IBuilderConfig()

        def build_serialized_network(self, network, config):
            assert config._workspace <= 2**30  # By default it is all of the memory.
            controls.before_build()
            controls.builds += 1
            controls.tuned_batch = config._tuned_batch
            return memoryview(MAGIC + json.dumps(config._limits).encode() + b"\n" + network._model)

    class IExecutionContext:
        def __init__(self, engine):
            self._engine, self._shapes, self._addresses = engine, {}, {}

        def set_input_shape(self, name, shape):
            assert isinstance(shape, tuple) and all(type(side) is int for side in shape)
            low, high = self._engine._limits[name]
            self._shapes[name] = shape
            return all(a <= side <= b for a, side, b in zip(low, shape, high, strict=True))

        def get_tensor_shape(self, name):
            return [next(iter(self._shapes.values()))[0], *self._engine._rows[name].shape[1:]]

        def set_tensor_address(self, name, memory):
            self._addresses[name] = memory
            return name in self._engine._rows

        def execute_async_v3(self, stream_handle):
            rows = self._engine._rows
            if set(self._addresses) != set(rows):
                return False
            arrays = {
                name: machine.array(self._addresses[name], self.get_tensor_shape(name), rows[name].dtype)
                for name in rows
            }
            machine.enqueue(stream_handle, lambda: run_in_place(self._engine._session, arrays, controls.tamper))
            return True

    class ICudaEngine:
        def __init__(self, limits, model):
            self._limits, self._session = limits, cpu_session(model, threads=1)
            types = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32}
            rows = {
                value.name: np.zeros(limits[value.name][0], types[value.type]) for value in self._session.get_inputs()
            }
            names = [value.name for value in self._session.get_outputs()]
            self._rows = rows | dict(zip(names, self._session.run(names, rows), strict=True))

        def create_execution_context(self):
            machine.require_context()
            return IExecutionContext(self)

        def get_tensor_dtype(self, name):
            return self._rows[name].dtype.name

    class Runtime:
        def __init__(self, logger):
            machine.require_context()
            self._logger = logger

        def deserialize_cuda_engine(self, serialized_engine):
            if not serialized_engine.startswith(MAGIC):
                self._logger.log(ILogger.Severity.ERROR, "Magic tag does not match")
                return None
            limits, model = serialized_engine.removeprefix(MAGIC).split(b"\n", 1)
            return ICudaEngine(json.loads(limits), model)

    module = module_from_spec(ModuleSpec("tensorrt", None))
    members = [ILogger, IOptimizationProfile, IBuilderConfig, INetworkDefinition, OnnxParser, Builder, MemoryPoolType]
    vars(module).update({member.__name__: member for member in [*members, IExecutionContext, ICudaEngine, Runtime]})
    vars(module).update(__version__="11.0.pretend", nptype=lambda trt_type: np.dtype(trt_type).type)
    return module


def run_in_place(session, arrays, tamper=lambda outputs: None):
    """Run a session from and into arrays that are named as its inputs and outputs."""
    names = [value.name for value in session.get_outputs()]
    inputs = {value.name: arrays[value.name] for value in session.get_inputs()}
    for name, output in zip(names, session.run(names, inputs), strict=True):
        assert (output.shape, output.dtype) == (arrays[name].shape, arrays[name].dtype)
        arrays[name][...] = output
    tamper({name: arrays[name] for name in names})
