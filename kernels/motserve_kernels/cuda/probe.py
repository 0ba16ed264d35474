"""Asking the NVIDIA driver for a GPU. Some CUDA libraries crash the process where there is none, so this goes first."""

import ctypes
import sys

DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
CUDA_ERROR_NO_DEVICE = 100


class CudaError(Exception):
    """The GPU, its driver or the kernels' compiler is missing or has failed."""


def require_gpu() -> None:
    """Raise CudaError, with the reason, unless the driver sees a GPU."""
    try:
        driver = ctypes.CDLL(DRIVER_LIBRARY)
    except OSError as error:
        raise CudaError(f"no NVIDIA driver ({DRIVER_LIBRARY} was not found)") from error
    status = driver.cuInit(0)
    if status == CUDA_ERROR_NO_DEVICE:
        raise CudaError("the NVIDIA driver sees no GPU")
    if status != 0:
        raise CudaError(f"the NVIDIA driver did not start (CUDA error {status})")
