"""The INT8 graph: quantise and dequantise nodes, placed so that a CPU runtime fuses all of them away.

A tensor that a convolution reads is quantised once, where it is made, and every reader takes that copy. A residual
block then runs as two integer convolutions, with the sum, the ReLU and the next quantisation inside the second.
"""

from collections.abc import Mapping

import numpy as np
from onnx import ModelProto, NodeProto

from motserve_engines.errors import ModelError
from motserve_engines.graphs.editing import Editor, make_node
from motserve_engines.graphs.stem import absorb_normalisation
from motserve_engines.quantisation import SMALLEST_SCALE, WEIGHT_STEPS, quantise_weights

# These only pick among their input's values. Their input is quantised on the same scale, so they run on integers.
SELECTIONS = {"MaxPool"}
# A CPU without VNNI adds pairs of products in 16 bits. Activations are mostly small, but bright pixels would overflow.
STEM_WEIGHT_STEPS = 63


def quantised_tensors(editor: Editor) -> dict[str, str]:
    """Map each activation to quantise to the tensor whose range it takes."""
    producers = editor.producers()
    tensors = {}
    for node in editor.nodes:
        if _is_quantisable(editor, node):
            source = node.input[0]
            if source in producers and producers[source].op_type in SELECTIONS:
                source = producers[source].input[0]
            tensors[node.input[0]] = tensors[source] = source
    return tensors


def quantise(model: ModelProto, ranges: Mapping[str, tuple[float, float]]) -> None:
    """Rewrite a folded fp32 graph in place, given each activation's lowest and highest value."""
    editor = Editor(model)
    tensors = quantised_tensors(editor)
    stem = absorb_normalisation(editor)
    if missing := sorted(set(tensors.values()) - set(ranges)):
        raise ModelError(f"the INT8 ranges lack {missing[0]}: they are another graph's, so export the model again")
    nodes: list[NodeProto] = []
    rounded: dict[str, str] = {}
    for node in editor.nodes:
        if _is_quantisable(editor, node):
            nodes.append(_quantise_weights(editor, node, STEM_WEIGHT_STEPS if node is stem else WEIGHT_STEPS))
            node.input[1] = nodes[-1].output[0]
        for position, name in enumerate(node.input):
            if name in tensors:
                if name not in rounded:
                    nodes += _quantise_activation(editor, name, *ranges[tensors[name]])
                    rounded[name] = nodes[-1].output[0]
                node.input[position] = rounded[name]
        nodes.append(node)
    editor.commit(nodes)


def _is_quantisable(editor: Editor, node: NodeProto) -> bool:
    return node.op_type == "Conv" and node.input[1] in editor.constants


def _quantise_activation(editor: Editor, name: str, low: float, high: float) -> list[NodeProto]:
    # Zero stays at zero: any other zero point costs the convolution a correction pass.
    kind = np.uint8 if low >= 0 else np.int8
    scale = max(high, -low, SMALLEST_SCALE) / np.iinfo(kind).max
    grid = [
        editor.constant(f"{name}/scale", np.array(scale, np.float32)),
        editor.constant(f"{name}/zero", np.zeros((), kind)),
    ]
    return [
        make_node("QuantizeLinear", [name, *grid], f"{name}/int8"),
        make_node("DequantizeLinear", [f"{name}/int8", *grid], f"{name}/rounded"),
    ]


def _quantise_weights(editor: Editor, convolution: NodeProto, steps: int) -> NodeProto:
    """Round a convolution's weights, with a scale for each output channel."""
    weights, name = editor.constants[convolution.input[1]], f"{convolution.output[0]}/kernel"
    integers, scales = quantise_weights(weights, steps)
    inputs = [
        editor.constant(f"{name}/int8", integers),
        editor.constant(f"{name}/scale", scales.ravel()),
        editor.constant(f"{name}/zero", np.zeros(len(weights), np.int8)),
    ]
    return make_node("DequantizeLinear", inputs, f"{name}/rounded", axis=0)
