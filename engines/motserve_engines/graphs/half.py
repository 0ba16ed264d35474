"""The fp16 graph. TensorRT 11 has no precision flags: a layer runs in the type that the graph gives it.

Convolutions and matrix products run in fp16, as do the cheap layers between two of them. The rest stays in fp32:
normalisation, softmax, sampling grids, and everything after the last product, which is where coordinates are decoded.
"""

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto

from motserve_engines.graphs.editing import Editor, make_node

PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
ELEMENTWISE = {"Add", "Mul", "Concat"}
# Only their first input is data; the others are sizes and axes.
UNARY = {"Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish", "MaxPool", "AveragePool", "Resize", "Identity"}
UNARY |= {"Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Split", "Slice"}
LARGEST_HALF = float(np.finfo(np.float16).max)


def convert(model: ModelProto) -> None:
    """Rewrite a folded fp32 graph in place."""
    editor = Editor(model)
    feeds_product = _tensors_feeding_products(editor.nodes)
    nodes: list[NodeProto] = []
    halves: dict[str, str] = {}  # The fp16 twin of each tensor that has one.
    computed_in_half: set[str] = set()

    def half_of(name: str) -> str:
        if name not in halves:
            halves[name] = f"{name}/fp16"
            if name in editor.constants:
                clipped = np.clip(editor.constants[name], -LARGEST_HALF, LARGEST_HALF)
                editor.constant(halves[name], clipped.astype(np.float16))
            else:
                nodes.append(make_node("Cast", [name], halves[name], to=TensorProto.FLOAT16))
        return halves[name]

    for node in editor.nodes:
        data, outputs = _data_inputs(node), list(node.output)
        between_products = computed_in_half.intersection(data) and feeds_product.intersection(outputs)
        if node.op_type not in PRODUCTS and not between_products:
            nodes.append(node)
            continue
        node.input[: len(data)] = [half_of(name) for name in data]
        halves.update({name: f"{name}/fp16" for name in outputs})
        computed_in_half.update(outputs)
        node.output[:] = [halves[name] for name in outputs]
        nodes.append(node)
        # Every result is cast back under its old name. Committing drops the casts that nothing reads.
        for name in outputs:
            nodes.append(make_node("Cast", [halves[name]], name, to=TensorProto.FLOAT))
            nodes[-1].name = f"{name}/fp32"
    editor.commit(nodes)


def _data_inputs(node: NodeProto) -> list[str]:
    """The inputs that would be fp16. A node that must stay in fp32 has none."""
    if node.op_type in PRODUCTS | ELEMENTWISE:
        return [name for name in node.input if name]
    return [node.input[0]] if node.op_type in UNARY and (node.op_type != "MaxPool" or len(node.output) == 1) else []


def _tensors_feeding_products(nodes: list[NodeProto]) -> set[str]:
    """The tensors that reach a product through nothing but layers that may run in fp16."""
    feeding: set[str] = set()
    for node in reversed(nodes):
        if node.op_type in PRODUCTS or feeding.intersection(node.output):
            feeding.update(_data_inputs(node))
    return feeding
