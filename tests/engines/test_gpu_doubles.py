"""The doubles offer nothing that the real packages lack, so code that runs on them calls only real names.

.ci/requirements.txt has TensorRT's packages, which install without a GPU. pycuda needs the stub of libcuda.so in STUBS:

    benchmarks/gpu/build_pycuda.sh /usr/local/cuda STUBS wheels && pip install wheels/pycuda-*.whl
    ln -s libcuda.so STUBS/libcuda.so.1
    LD_LIBRARY_PATH=STUBS pytest tests/engines/test_gpu_doubles.py
"""

import importlib.util
import inspect
import json
import re
import subprocess
import sys

import pytest

from tests.support.gpu.pycuda_double import Machine, make_driver
from tests.support.gpu.tensorrt_double import Controls, make_tensorrt

# In a process of its own, since the TensorRT packages clash with each other. Their signatures are in their docstrings.
DESCRIBE = """if True:
    import importlib, json, operator, sys
    module, docs = importlib.import_module(sys.argv[1]), {}
    for name in sys.argv[2:]:
        try:
            docs[name] = operator.attrgetter(name)(module).__doc__ or ""
        except AttributeError:
            pass
    print(json.dumps(docs))"""
BUILDING = {"Builder", "IBuilderConfig", "INetworkDefinition", "IOptimizationProfile", "MemoryPoolType", "OnnxParser"}


def public_members(double):
    members = {name: member for name, member in vars(double).items() if name[0] != "_"}
    for owner, kind in list(members.items()):
        if inspect.isclass(kind):
            members |= {f"{owner}.{name}": member for name, member in vars(kind).items() if name[0] != "_"}
    return members


def real_docs(module, names):
    if importlib.util.find_spec(module.split(".")[0]) is None:
        pytest.skip(f"needs {module}: this file's docstring says how to install it without a GPU")
    described = subprocess.run([sys.executable, "-c", DESCRIBE, module, *names], capture_output=True, text=True)
    if "libcuda.so" in described.stderr:
        pytest.skip("pycuda needs libcuda.so.1, or its stub, on the library path")
    assert described.returncode == 0, described.stderr
    return json.loads(described.stdout.splitlines()[-1])


@pytest.mark.parametrize(("module", "builds"), [("tensorrt_lean_bindings", False), ("tensorrt_rtx", True)])
def test_tensorrts_double_has_the_real_names_and_parameters(module, builds):
    members = public_members(make_tensorrt(Machine(None), Controls()))
    members = {name: member for name, member in members.items() if (name.split(".")[0] in BUILDING) == builds}
    docs = real_docs(module, members)
    assert set(docs) == set(members)
    methods = {name: member for name, member in members.items() if "." in name and inspect.isfunction(member)}
    assert methods
    for name, method in methods.items():
        pattern = ".*".join(f"{parameter}: " for parameter in inspect.signature(method).parameters)
        assert re.search(pattern, docs[name]), name


def test_pycudas_double_has_the_real_names():
    members = public_members(make_driver(Machine(None)))
    assert set(real_docs("pycuda.driver", members)) == set(members)
