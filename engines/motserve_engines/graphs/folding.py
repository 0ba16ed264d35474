"""Doing once what doesn't depend on the input, so that rounding to fp16 or INT8 sees the weights that really apply.

Every tensor that remains keeps its name, because a folder's INT8 ranges refer to it. The optimisers of ONNX Runtime and
onnxscript don't promise that.
"""

import numpy as np
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator

from motserve_engines.graphs.editing import (
    add_constant,
    are_constant,
    array_of,
    inputs_of,
    set_weights_and_bias,
    tidy,
    weights_and_bias,
)

DEFAULT_EPSILON = 1e-5
# Folding these would undo a quantised model's own quantisation, or freeze a random draw.
NEVER_FOLDED = {"QuantizeLinear", "DequantizeLinear", "RandomNormal", "RandomUniform"}


def fold(model: ir.Model) -> None:
    """Evaluate constant nodes, and merge each BatchNorm into the convolution before it."""
    for node in list(model.graph):
        if are_constant(inputs_of(node)) and node.op_type not in NEVER_FOLDED:
            if not any(output.is_graph_output() for output in node.outputs):
                _evaluate(model.graph, node)
        elif node.op_type == "BatchNormalization":
            _merge_into_convolution(model.graph, node)
    tidy(model)


def _evaluate(graph: ir.Graph, node: ir.Node) -> None:
    known = {str(value.name): array_of(value) for value in inputs_of(node)}
    arrays = ReferenceEvaluator(ir.to_proto(node), opsets=graph.opset_imports).run(None, known)
    for output, array in zip(node.outputs, arrays, strict=True):
        output.replace_all_uses_with(add_constant(graph, str(output.name), array))
    graph.remove(node, safe=True)


def _merge_into_convolution(graph: ir.Graph, norm: ir.Node) -> None:
    """Leaves the BatchNorm alone unless it is the only reader of a convolution with constant weights."""
    source, *statistics = inputs_of(norm)
    convolution = source.producer()
    if convolution is None or convolution.op_type != "Conv" or len(source.uses()) > 1 or source.is_graph_output():
        return
    if not are_constant(inputs_of(convolution)[1:] + statistics):
        return
    gain, shift, mean, variance = (array_of(value).astype(np.float64) for value in statistics)
    weights, bias = weights_and_bias(convolution)
    factor = gain / np.sqrt(variance + norm.attributes.get_float("epsilon", DEFAULT_EPSILON))
    scaled = (weights * factor.reshape(-1, *[1] * (weights.ndim - 1))).astype(weights.dtype)
    name = source.name = str(norm.outputs[0].name)
    set_weights_and_bias(convolution, name, scaled, ((bias - mean) * factor + shift).astype(weights.dtype))
    source.type, source.shape = norm.outputs[0].type, norm.outputs[0].shape
    norm.outputs[0].replace_all_uses_with(source, replace_graph_outputs=True)
    graph.remove(norm, safe=True)
