"""Compiling a .cu for the GPU at hand, with NVRTC, so that a server needs neither nvcc nor a C++ compiler.

`python -m motserve_kernels.cuda.compiler` compiles every kernel ahead of time for the usual GPUs, as the image does.
"""

import hashlib
from pathlib import Path
from typing import Any

from motserve_kernels.cuda.probe import CudaError

SOURCE_ROOT = Path(__file__).parent.parent
PREBUILT_FOLDER = SOURCE_ROOT / "cuda" / "prebuilt"
PREBUILT_CAPABILITIES = ((7, 5), (8, 0), (8, 6), (8, 9), (9, 0), (10, 0), (12, 0))


def compile_kernel(source: str, compute_capability: tuple[int, int]) -> bytes:
    """Return the cubin of a .cu, named by its path in this package. A prebuilt one is used if there is one."""
    prebuilt = _prebuilt_path(source, compute_capability)
    return prebuilt.read_bytes() if prebuilt.exists() else _run_nvrtc(source, compute_capability)


def prebuild() -> None:
    """Store the cubin of every .cu for each of PREBUILT_CAPABILITIES."""
    PREBUILT_FOLDER.mkdir(exist_ok=True)
    for path in SOURCE_ROOT.rglob("*.cu"):
        source = path.relative_to(SOURCE_ROOT).as_posix()
        for capability in PREBUILT_CAPABILITIES:
            _prebuilt_path(source, capability).write_bytes(_run_nvrtc(source, capability))


def _prebuilt_path(source: str, compute_capability: tuple[int, int]) -> Path:
    """The name covers the sources' text, so that an edited kernel is never run from its old cubin."""
    path = SOURCE_ROOT / source
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in (path, *_headers(path)))).hexdigest()[:16]
    major, minor = compute_capability
    return PREBUILT_FOLDER / f"{path.stem}.{digest}.sm_{major}{minor}.cubin"


def _headers(path: Path) -> list[Path]:
    return sorted(path.parent.glob("*.cuh"))


def _run_nvrtc(source: str, compute_capability: tuple[int, int]) -> bytes:
    path = SOURCE_ROOT / source
    headers = _headers(path)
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


if __name__ == "__main__":
    prebuild()
