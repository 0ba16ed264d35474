"""Feeding a frame's own bytes to the first INT8 convolution.

Casting, normalising, swapping channels and quantising again would take a tenth of a small network's time. Together
they are an affine map of each pixel, which the convolution's weights can absorb.
"""

import numpy as np
from onnx import NodeProto, TensorProto, helper
from onnx.reference import ReferenceEvaluator

from motserve_engines.graphs.editing import Editor, attributes, make_node

CHANNELS = 3
FIT_TOLERANCE = 1e-4
STEP = 1 / 256  # Any but 1, which OpenVINO takes for no quantisation at all.


def absorb_normalisation(editor: Editor) -> NodeProto | None:
    """Rewrite the graph's start, and return its first convolution. Return None if it has some other form."""
    frames = editor.graph.input[0]
    shape = [side.dim_value or 1 for side in frames.type.tensor_type.shape.dim]
    if frames.type.tensor_type.elem_type != TensorProto.UINT8 or len(shape) != 4 or shape[3] != CHANNELS:
        return None
    first = next((index for index, node in enumerate(editor.nodes) if node.op_type == "Conv"), None)
    if first is None or len(editor.graph.input) != 1:
        return None
    convolution = editor.nodes[first]
    plain = attributes(convolution).get("group", 1) == 1 and all(
        name in editor.constants for name in convolution.input[1:]
    )
    if not plain:
        return None

    # Exporters spell the same normalisation in many ways, so we fit the map instead of matching nodes.
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    known = {**editor.constants, frames.name: pixels}
    seen = helper.make_empty_tensor_value_info(convolution.input[0])
    start = helper.make_graph(
        editor.nodes[:first], "start", list(map(helper.make_empty_tensor_value_info, known)), [seen]
    )
    (normalised,) = map(np.asarray, ReferenceEvaluator(start, opsets=editor.opsets).run(None, known))
    if normalised.shape != (1, CHANNELS, *shape[1:3]):
        return None
    before = np.column_stack([pixels.reshape(-1, CHANNELS), np.ones(pixels.size // CHANNELS)])
    after = normalised.reshape(CHANNELS, -1).T
    fit = np.linalg.lstsq(before, after)[0]
    if np.abs(before @ fit - after).max() > FIT_TOLERANCE * np.abs(after).max():
        return None
    _rewrite(editor, frames.name, convolution, mixing=fit[:CHANNELS], shift=fit[CHANNELS])
    return convolution


def _rewrite(editor: Editor, frames: str, convolution: NodeProto, mixing: np.ndarray, shift: np.ndarray) -> None:
    """The convolution read pixel @ mixing + shift. Make it read (pixel − grey) × STEP."""
    # Its zero padding stood for the mean colour. The nearest grey takes over, since fast kernels have one zero point.
    grey = np.clip(np.rint(-shift.sum() / mixing.sum()), 0, 255)
    weights = editor.constants[convolution.input[1]].astype(np.float64)
    bias = editor.constants[convolution.input[2]] if len(convolution.input) > 2 else 0.0
    bias = bias + np.einsum("ochw,c->o", weights, grey * mixing.sum(axis=0) + shift)
    name = f"{frames}/stem"
    grid = [
        editor.constant(f"{name}/scale", np.array(STEP, np.float32)),
        editor.constant(f"{name}/grey", np.array(grey, np.uint8)),
    ]
    editor.nodes[:0] = [  # In the other order, OpenVINO would run the convolution in fp32.
        make_node("DequantizeLinear", [frames, *grid], f"{name}/pixels"),
        make_node("Transpose", [f"{name}/pixels"], name, perm=[0, 3, 1, 2]),
    ]
    convolution.input[:] = [
        name,
        editor.constant(f"{name}/weights", np.einsum("ochw,pc->ophw", weights, mixing / STEP).astype(np.float32)),
        editor.constant(f"{name}/bias", bias.astype(np.float32)),
    ]
