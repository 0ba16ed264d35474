"""Putting the doubles in place."""

import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from motserve_kernels.cuda import compiler, probe
from tests.support.gpu.host_kernels import HostKernels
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


def pretend_for_good(scratch):
    """Make this process see a small GPU with pycuda and PyTorch, but no TensorRT, until it ends."""
    from tests.support.gpu.torch_double import install_torch_cuda

    monkeypatch = pytest.MonkeyPatch()
    machine = pretend_gpu(monkeypatch, HostKernels(Path(tempfile.mkdtemp(dir=scratch))))
    machine.total_memory = 2**30
    del sys.modules["tensorrt"]
    install_torch_cuda(monkeypatch, machine)


def no_gpu(monkeypatch):
    """Make this process see no GPU, also on a machine that has one."""
    monkeypatch.setattr(probe, "DRIVER_LIBRARY", "no-such-driver")
