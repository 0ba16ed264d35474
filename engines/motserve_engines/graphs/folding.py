"""Doing once what doesn't depend on the input, so that rounding to fp16 or INT8 sees the weights that really apply."""

import numpy as np
from onnx import ModelProto, NodeProto
from onnx.reference import ReferenceEvaluator

from motserve_engines.graphs.editing import Editor, attributes

DEFAULT_EPSILON = 1e-5
# Folding these would undo a quantised model's own quantisation, or freeze a random draw.
NEVER_FOLDED = {"QuantizeLinear", "DequantizeLinear", "RandomNormal", "RandomUniform"}


def fold(model: ModelProto) -> None:
    """Evaluate constant nodes, and merge each BatchNorm into the convolution before it."""
    editor = Editor(model)
    _fold_constants(editor)
    _fold_batch_norms(editor)
    editor.commit()


def _fold_constants(editor: Editor) -> None:
    remaining = []
    for node in editor.nodes:
        inputs = [name for name in node.input if name]
        constant = all(name in editor.constants for name in inputs)
        if not constant or node.op_type in NEVER_FOLDED or editor.outputs.intersection(node.output):
            remaining.append(node)
            continue
        values = ReferenceEvaluator(node, opsets=editor.opsets).run(
            None, {name: editor.constants[name] for name in inputs}
        )
        for name, value in zip(node.output, values, strict=True):
            editor.constant(name, value)
    editor.nodes = remaining


def _fold_batch_norms(editor: Editor) -> None:
    producers, consumers = editor.producers(), editor.consumers()
    remaining = []
    for node in editor.nodes:
        before = producers.get(node.input[0]) if node.op_type == "BatchNormalization" else None
        if (
            before is not None
            and before.op_type == "Conv"
            and len(consumers[node.input[0]]) == 1
            and node.input[0] not in editor.outputs
            and all(name in editor.constants for name in [*before.input[1:], *node.input[1:]])
        ):
            _merge(editor, before, node)
        else:
            remaining.append(node)
    editor.nodes = remaining


def _merge(editor: Editor, convolution: NodeProto, norm: NodeProto) -> None:
    gain, shift, mean, variance = (editor.constants[name].astype(np.float64) for name in norm.input[1:])
    weights = editor.constants[convolution.input[1]]
    bias = editor.constants[convolution.input[2]] if len(convolution.input) > 2 else 0.0
    factor = gain / np.sqrt(variance + attributes(norm).get("epsilon", DEFAULT_EPSILON))
    scaled = weights * factor.reshape(-1, *[1] * (weights.ndim - 1))
    output = convolution.output[0] = norm.output[0]
    convolution.input[1:] = [
        editor.constant(f"{output}/weights", scaled.astype(weights.dtype)),
        editor.constant(f"{output}/bias", ((bias - mean) * factor + shift).astype(weights.dtype)),
    ]
