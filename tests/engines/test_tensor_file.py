"""Tensors stored in fp16 and as bytes."""

import numpy as np
import pytest
import safetensors.numpy

from motserve_engines import ModelError
from motserve_engines.quantisation import quantise_weights
from motserve_engines.tensor_file import read_tensors, write_tensors

RANDOM = np.random.default_rng(0)
KERNEL = RANDOM.standard_normal((8, 16, 3, 3), np.float32) * np.float32(np.logspace(-4, 2, 8)).reshape(8, 1, 1, 1)
TENSORS = {"conv.weight": KERNEL, "conv.bias": RANDOM.standard_normal(8), "norm.scale": np.array(2.0)}


def test_a_stored_byte_is_worth_its_channels_scale(tmp_path):
    stored = {"w": np.int8([3, -127]).reshape(2, 1, 1, 1), "w.scale": np.float32([0.5, 2]).reshape(2, 1, 1, 1)}
    safetensors.numpy.save_file(stored, tmp_path / "file")
    tensors, metadata = read_tensors(tmp_path / "file")
    assert (list(tensors), tensors["w"].ravel().tolist(), metadata) == (["w"], [1.5, -254], {})


@pytest.mark.parametrize(("as_bytes", "kind", "error"), [(False, np.float16, 1e-3), (True, np.int8, 1 / 127)])
def test_what_is_written_is_read_back(tmp_path, as_bytes, kind, error):
    channels_last = np.moveaxis(np.ascontiguousarray(np.moveaxis(KERNEL, 1, 3)), 3, 1)
    write_tensors(tmp_path / "file", TENSORS | {"conv.weight": channels_last}, {"network": "{}"}, as_bytes=as_bytes)
    assert safetensors.numpy.load_file(tmp_path / "file")["conv.weight"].dtype == kind
    tensors, metadata = read_tensors(tmp_path / "file")
    assert metadata == {"network": "{}"}
    assert {name: (tensor.dtype, tensor.shape) for name, tensor in tensors.items()} == {
        name: (np.float32, tensor.shape) for name, tensor in TENSORS.items()
    }
    peaks = np.abs(KERNEL).max(axis=(1, 2, 3), keepdims=True)
    assert np.all(np.abs(tensors["conv.weight"] - KERNEL) <= error * peaks)
    np.testing.assert_allclose(tensors["conv.bias"], TENSORS["conv.bias"], rtol=1e-3)


def test_stored_bytes_are_not_rounded_again_once_batch_norm_is_folded_in():
    integers, scales = quantise_weights(KERNEL)
    factors = np.float32(RANDOM.uniform(0.1, 3, scales.shape))
    assert np.array_equal(quantise_weights(integers * scales * factors)[0], integers)


def test_rounding_keeps_each_kernels_sum():
    integers, scales = quantise_weights(KERNEL)
    errors = integers - KERNEL / scales
    assert np.abs(errors.sum(axis=(2, 3))).max() <= 0.5001
    assert np.abs(errors).max() < 1


@pytest.mark.parametrize("scales", [{}, {"w.scale": np.ones(2, np.float32)}])
def test_bytes_without_their_scales_are_refused(tmp_path, scales):
    safetensors.numpy.save_file({"w": np.ones((2, 2, 1, 2), np.int8)} | scales, tmp_path / "file")
    with pytest.raises(ModelError, match=r"w is int8, and needs a float32 w.scale of shape \[2, 1, 1, 1\]"):
        read_tensors(tmp_path / "file")


@pytest.mark.parametrize("value", [np.nan, 1e6])
def test_diverged_weights_are_not_written(tmp_path, value):
    with pytest.raises(ModelError, match="w doesn't fit in fp16"):
        write_tensors(tmp_path / "file", {"w": np.full((1, 1, 1, 1), value)}, as_bytes=True)
    assert not (tmp_path / "file").exists()
