"""Compiling a .cu for the GPU at hand, with NVRTC, so that a server needs neither nvcc nor a C++ compiler."""

from pathlib import Path
from typing import Any

from motserve_kernels.cuda.probe import CudaError

SOURCE_ROOT = Path(__file__).parent.parent


def compile_kernel(source: str, compute_capability: tuple[int, int]) -> bytes:
    """Return the cubin of a .cu, named by its path in this package."""
    path = SOURCE_ROOT / source
    headers = sorted(path.parent.glob("*.cuh"))
    texts, names = [header.read_bytes() for header in headers], [header.name.encode() for header in headers]
    options = [b"--std=c++17", b"--gpu-architecture=sm_%d%d" % compute_capability]
    try:
        from cuda.bindings import nvrtc

        program = _checked(nvrtc.nvrtcCreateProgram(path.read_bytes(), path.name.encode(), len(texts), texts, names))
    except (ImportError, RuntimeError) as error:
        raise CudaError(f"NVRTC, which the gpu extra installs, did not load: {error}") from error
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = bytes(_checked(nvrtc.nvrtcGetProgramLogSize(program)))
            nvrtc.nvrtcGetProgramLog(program, log)
            raise CudaError(f"{source} did not compile: {log[:-1].decode(errors='replace')}")
        cubin = bytes(_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, cubin))  # The bindings write into the bytes object.
        return cubin
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _checked(reply: tuple[Any, ...]) -> Any:
    """Return the value of an NVRTC call, which comes after its status."""
    if reply[0] != 0:
        raise CudaError(f"NVRTC failed with {reply[0]!r}")
    return reply[-1]
