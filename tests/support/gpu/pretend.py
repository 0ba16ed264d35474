"""Putting the doubles in place."""

import sys
from types import SimpleNamespace

from motserve_kernels.cuda import compiler, probe
from tests.support.gpu.pycuda_double import Machine, make_driver
from tests.support.gpu.tensorrt_double import Controls, make_tensorrt


def pretend_gpu(monkeypatch, kernels):
    """Make this process see a GPU, with pycuda and TensorRT. Return its Machine, with TensorRT's `controls` added."""
    machine = Machine(kernels)
    machine.controls = Controls()
    monkeypatch.setattr(probe, "require_gpu", lambda: None)
    monkeypatch.setattr(compiler, "compile_kernel", lambda source, _: (compiler.SOURCE_ROOT / source).read_bytes())
    monkeypatch.setitem(sys.modules, "pycuda", SimpleNamespace(driver=make_driver(machine)))
    monkeypatch.setitem(sys.modules, "tensorrt", make_tensorrt(machine, machine.controls))
    return machine


def no_gpu(monkeypatch):
    """Make this process see no GPU, also on a machine that has one."""
    monkeypatch.setattr(probe, "DRIVER_LIBRARY", "no-such-driver")
