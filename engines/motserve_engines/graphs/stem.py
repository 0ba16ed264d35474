"""Feeding a frame's own bytes to the INT8 convolutions that start a network.

Casting, normalising, swapping channels and quantising again would take a tenth of a small network's time. Together
they are an affine map of each pixel, which a convolution's weights can absorb.
"""

import numpy as np
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator

from motserve_engines.graphs.editing import add_node, are_constant, inputs_of, set_weights_and_bias, weights_and_bias

CHANNELS = 3
FIT_TOLERANCE = 1e-4
STEP = 1 / 256  # Any but 1, which OpenVINO takes for no quantisation at all.


def absorb_normalisation(graph: ir.Graph) -> list[ir.Node]:
    """Rewrite the convolutions that read the normalised frame, and return them. A start of another form has none."""
    frames = graph.inputs[0]
    shape = [side if isinstance(side, int) else 1 for side in frames.shape or ()]
    if len(graph.inputs) != 1 or frames.dtype != ir.DataType.UINT8 or len(shape) != 4 or shape[3] != CHANNELS:
        return []
    source = next((inputs_of(node)[0] for node in graph if node.op_type == "Conv"), None)
    stems = [node for node in graph if _is_plain_convolution(node) and node.inputs[0] is source]
    if source is None or not stems:
        return []

    # Exporters spell the same normalisation in many ways, so we fit the map instead of matching nodes.
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    start = ir.to_proto(ir.convenience.extract(graph, [frames], [source]))
    evaluator = ReferenceEvaluator(start, opsets=graph.opset_imports)
    (normalised,) = map(np.asarray, evaluator.run(None, {str(frames.name): pixels}))
    if normalised.shape != (1, CHANNELS, *shape[1:3]):
        return []
    before = np.column_stack([pixels.reshape(-1, CHANNELS), np.ones(pixels.size // CHANNELS)])
    after = normalised.reshape(CHANNELS, -1).T
    fit = np.linalg.lstsq(before, after)[0]
    if np.abs(before @ fit - after).max() > FIT_TOLERANCE * np.abs(after).max():
        return []
    _rewrite(graph, stems, mixing=fit[:CHANNELS], shift=fit[CHANNELS])
    return stems


def _is_plain_convolution(node: ir.Node) -> bool:
    return node.op_type == "Conv" and node.attributes.get_int("group", 1) == 1 and are_constant(inputs_of(node)[1:])


def _rewrite(graph: ir.Graph, stems: list[ir.Node], mixing: np.ndarray, shift: np.ndarray) -> None:
    """The convolutions read pixel @ mixing + shift. Make them read (pixel − grey) × STEP."""
    # Their zero padding stood for the mean colour. The nearest grey takes over, since fast kernels have one zero point.
    grey = np.clip(np.rint(-shift.sum() / mixing.sum()), 0, 255)
    (frames,) = graph.inputs
    for convolution in stems:
        weights, bias = weights_and_bias(convolution)
        bias = bias + np.einsum("ochw,c->o", weights, grey * mixing.sum(axis=0) + shift)
        weights = np.einsum("ochw,pc->ophw", weights, mixing / STEP)
        name = f"{convolution.outputs[0].name}/stem"
        # With the transpose first, OpenVINO would run the convolution in fp32.
        pixels = add_node(graph, "DequantizeLinear", f"{name}/pixels", frames, np.float32(STEP), np.uint8(grey))
        convolution.replace_input_with(0, add_node(graph, "Transpose", name, pixels, perm=[0, 3, 1, 2]))
        set_weights_and_bias(convolution, name, weights.astype(np.float32), bias.astype(np.float32))
