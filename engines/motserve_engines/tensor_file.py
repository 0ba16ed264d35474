"""A model folder's safetensors file.

A tensor is stored as floats, or as int8 beside a float32 tensor NAME.scale that has one scale for each output channel.
Its value is then their product.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from motserve_engines.errors import ModelError, one_line
from motserve_engines.quantisation import quantise_weights

SCALE_SUFFIX = ".scale"


class TensorFile(NamedTuple):
    """What a file holds."""

    tensors: dict[str, np.ndarray]
    metadata: dict[str, str]


def read_tensors(path: Path) -> TensorFile:
    """Read a file with its weights as float32, however they are stored, or raise ModelError."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            stored, metadata = {name: file.get_tensor(name) for name in file.keys()}, file.metadata()  # noqa: SIM118
    except (safetensors.SafetensorError, OSError, TypeError, AttributeError) as error:
        raise ModelError(f"{path} is not a safetensors file that NumPy can read: {one_line(error)}") from error
    for name in [name for name, tensor in stored.items() if tensor.dtype == np.int8]:
        scales, shape = stored.pop(name + SCALE_SUFFIX, None), stored[name].shape
        wanted = (*shape[:1], *[1] * (len(shape) - 1))
        if scales is None or scales.shape != wanted or scales.dtype != np.float32:
            raise ModelError(
                f"{path}: {name} is int8, and needs a float32 {name}{SCALE_SUFFIX} of shape {list(wanted)}"
            )
        stored[name] = stored[name] * scales
    floats = {
        name: tensor.astype(np.float32, copy=False) for name, tensor in stored.items() if tensor.dtype.kind == "f"
    }
    return TensorFile(stored | floats, metadata or {})


def write_tensors(
    path: Path, tensors: Mapping[str, np.ndarray], metadata: Mapping[str, str] | None = None, *, as_bytes: bool = False
) -> None:
    """Store float arrays in fp16, or raise ModelError. With `as_bytes`, convolutions' O×I×H×W kernels are int8."""
    stored: dict[str, np.ndarray] = {}
    for name, tensor in tensors.items():
        with np.errstate(over="ignore"):
            stored[name] = tensor.astype(np.float16, order="C")
        if not np.isfinite(stored[name]).all():
            raise ModelError(f"the tensor {name} doesn't fit in fp16: the run has diverged")
        if as_bytes and tensor.ndim == 4:
            integers, scales = quantise_weights(tensor.astype(np.float32, order="C"))
            stored |= {name: integers, name + SCALE_SUFFIX: scales}
    path.write_bytes(safetensors.numpy.save(stored, dict(metadata) if metadata else None))
