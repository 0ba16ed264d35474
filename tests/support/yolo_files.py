"""Small ONNX files in the style of YOLO exports, whose right answers are known."""

import numpy as np
import onnx
from onnx import helper

NAMES = "{0: 'person', 1: 'car', 2: 'truck'}"
# Columns are anchors: a person, the same one again, a car that is also called a truck, and a person in the padding.
RAW = [[20, 21, 40, 40, 30], [32, 32, 30, 30, 4], [10, 10, 16, 16, 6], [20, 20, 8, 8, 6]]
RAW += [[0.9, 0.8, 0, 0, 0.5], [0, 0, 0.7, 0, 0], [0, 0, 0, 0.6, 0]]


def write_detector(path, output, element="float", metadata=None):
    """A 64×64 detector with a fixed batch of one, which gives this output whatever it sees."""
    output = np.array(output, np.float32)[None]
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 17]>
        detector ({element}[1, 3, 64, 64] images) => (float{list(output.shape)} output0)
        <float zero = {{0}}, int64[3] shape = {{1, 1, 1}}> {{
            mean = ReduceMean<axes = [1, 2, 3]>(images)
            flat = Reshape(mean, shape)
            nothing = Mul(flat, zero)
            output0 = Add(nothing, answer)
        }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(output, "answer"))
    helper.set_model_props(model, {"names": NAMES} if metadata is None else metadata)
    onnx.save(model, path)
    return path


def write_spotter(path, opset=12, offset=0, sign=1):
    """A 64×64 detector with one convolution, which boxes each white cell of a 4×4 grid.

    A large `offset` is added to the pixels and taken off again, so that bytes can't tell white from black.
    All then looks white or all black, and a `sign` of -1, which negates the pixels, gives the other.
    """
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": {opset}]>
        spotter (float[1, 3, 64, 64] images) => (float[1, 5, 16] output0)
        <float offset = {{{offset}}}, float sign = {{{sign}}}, float[1] bias = {{{-10 * sign * offset - 6}}},
         int64[3] shape = {{1, 1, 16}}> {{
            signed = Mul(images, sign)
            shifted = Add(signed, offset)
            pooled = AveragePool<kernel_shape = [16, 16], strides = [16, 16]>(shifted)
            logits = Conv(pooled, weights, bias)
            row = Reshape(logits, shape)
            scores = Sigmoid(row)
            output0 = Concat<axis = 1>(cells, scores)
        }}""")
    x, y = np.meshgrid(*[np.arange(8, 64, 16)] * 2)
    arrays = {"cells": [[x.ravel(), y.ravel(), [16] * 16, [16] * 16]], "weights": np.full((1, 3, 1, 1), sign * 10 / 3)}
    for name, array in arrays.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(array, np.float32), name))
    helper.set_model_props(model, {"names": "{0: 'spot'}"})
    onnx.save(model, path)
    return path
