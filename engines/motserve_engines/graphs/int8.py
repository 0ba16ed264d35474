"""The INT8 graph: quantise and dequantise nodes, placed so that a CPU runtime fuses all of them away.

A tensor that a convolution reads is quantised once, where it is made, and every reader takes that copy. A residual
block then runs as integer convolutions, with the sum, the ReLU and the next quantisation inside the last. For that, a
shortcut that is itself a convolution is quantised too.
"""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from motserve_engines.errors import ModelError
from motserve_engines.graphs.editing import add_node, are_constant, array_of, inputs_of, tidy
from motserve_engines.graphs.stem import absorb_normalisation
from motserve_engines.quantisation import SMALLEST_SCALE, WEIGHT_STEPS, quantise_weights

# These only pick among their input's values. Their input is quantised on the same scale, so they run on integers.
SELECTIONS = {"MaxPool"}
# A CPU without VNNI adds the products of input channels 0 and 1, 2 and 3, and so on, in 16 bits. Those hold 255 × 128,
# and rounding may add 1 to each of a pair's weights.
LARGEST_PAIR_SUM = 126
# A SiLU's output stops at -0.28, and a residual sum of several stays above this. Signed bytes would spend half their
# steps on values that never occur, which a YOLO can't afford.
LOWEST_SILU_SUM = -1.5


def quantised_tensors(graph: ir.Graph) -> dict[ir.Value, ir.Value]:
    """Map each activation to quantise to the tensor whose range it takes."""
    tensors = {}
    for convolution in _convolutions(graph):
        source = activation = inputs_of(convolution)[0]
        if (producer := activation.producer()) is not None and producer.op_type in SELECTIONS:
            source = inputs_of(producer)[0]
        tensors[activation] = tensors[source] = source
    return tensors | {shortcut: shortcut for shortcut in _projected_shortcuts(graph)}


def quantise(model: ir.Model, ranges: Mapping[str, tuple[float, float]]) -> None:
    """Rewrite a folded fp32 graph in place, given each activation's lowest and highest value."""
    graph = model.graph
    range_names = {activation: str(source.name) for activation, source in quantised_tensors(graph).items()}
    shortcuts = _projected_shortcuts(graph)
    for shortcut in shortcuts:
        if shortcut.name not in ranges:  # It stays in float, which is only slower.
            del range_names[shortcut]
    if missing := sorted(set(range_names.values()) - set(ranges)):
        raise ModelError(f"the INT8 ranges lack {missing[0]}: they are another graph's, so export the model again")
    absorb_normalisation(graph)
    for convolution in _convolutions(graph):
        _quantise_weights(graph, convolution)
    for activation, name in range_names.items():
        _quantise_activation(graph, activation, *ranges[name], is_signed=activation in shortcuts)
    tidy(model)


def _convolutions(graph: ir.Graph) -> list[ir.Node]:
    """Those that can be quantised, which have constant weights."""
    return [node for node in graph if node.op_type == "Conv" and are_constant(inputs_of(node)[1:2])]


def _projected_shortcuts(graph: ir.Graph) -> list[ir.Value]:
    """The second term of each sum of two convolutions, if nothing else reads it."""
    convolved = {node.outputs[0] for node in _convolutions(graph) if len(node.outputs[0].uses()) == 1}
    return [inputs_of(node)[1] for node in graph if node.op_type == "Add" and convolved.issuperset(inputs_of(node))]


def _quantise_activation(graph: ir.Graph, activation: ir.Value, low: float, high: float, is_signed: bool) -> None:
    if low > LOWEST_SILU_SUM and not is_signed:
        below, above = max(-low, 0), max(high, 0)
        step = max(below + above, SMALLEST_SCALE) / 255
        scale, zero = np.float32(step), np.array(round(below / step), np.uint8)
    else:  # Zero stays at zero: any other zero point costs the convolution a correction pass.
        scale, zero = np.float32(max(high, -low, SMALLEST_SCALE) / 127), np.zeros((), np.int8)
    readers = list(activation.uses())
    integers = add_node(graph, "QuantizeLinear", f"{activation.name}/int8", activation, scale, zero)
    rounded = add_node(graph, "DequantizeLinear", f"{activation.name}/rounded", integers, scale, zero)
    for node, position in readers:
        node.replace_input_with(position, rounded)


def _quantise_weights(graph: ir.Graph, convolution: ir.Node) -> None:
    weights = array_of(inputs_of(convolution)[1])
    integers, scales = quantise_weights(weights, _steps_without_overflow(weights))
    name, zeros = f"{convolution.outputs[0].name}/kernel", np.zeros(len(integers), np.int8)
    convolution.replace_input_with(
        1, add_node(graph, "DequantizeLinear", name, integers, scales.ravel(), zeros, axis=0)
    )


def _steps_without_overflow(weights: np.ndarray) -> np.ndarray | int:
    """For each output channel, the most steps at which no input can overflow. Most get over 100."""
    if weights.shape[1] % 2:  # Which weights meet then depends on the runtime's kernel.
        return LARGEST_PAIR_SUM // 2
    axes = tuple(range(1, weights.ndim))
    peaks, pairs = (np.abs(item).max(axes, keepdims=True) for item in (weights, weights[:, ::2] + weights[:, 1::2]))
    return (
        np.minimum(LARGEST_PAIR_SUM * peaks / np.maximum(pairs, SMALLEST_SCALE), WEIGHT_STEPS).clip(min=1).astype(int)
    )
