"""The fp16 graph. TensorRT 11 has no precision flags: a layer runs in the type that the graph gives it.

Convolutions and matrix products run in fp16, as do the cheap layers between two of them. The rest stays in fp32:
normalisation, softmax, sampling grids, and everything after the last product, which is where coordinates are decoded.
"""

import numpy as np
import onnx_ir as ir

from motserve_engines.graphs.editing import add_constant, add_node, array_of, inputs_of, tidy

PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
ELEMENTWISE = {"Add", "Mul", "Concat"}
# Only their first input is data; the others are sizes and axes.
UNARY = {"Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish", "MaxPool", "AveragePool", "Resize", "Identity"}
UNARY |= {"Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Split", "Slice"}
LARGEST_HALF = float(np.finfo(np.float16).max)


def convert(model: ir.Model) -> None:
    """Rewrite a folded fp32 graph in place."""
    graph = model.graph
    nodes = _nodes_in_half(graph)
    halves: dict[ir.Value, ir.Value] = {}  # The fp16 copy of each tensor that has one.

    def half_of(value: ir.Value) -> ir.Value:
        if value not in halves:
            name = f"{value.name}/fp16"
            if value.const_value is None:
                halves[value] = add_node(graph, "Cast", name, value, to=ir.DataType.FLOAT16)
            else:
                clipped = np.clip(array_of(value), -LARGEST_HALF, LARGEST_HALF)
                halves[value] = add_constant(graph, name, clipped.astype(np.float16))
        return halves[value]

    for node in nodes:
        for position, value in enumerate(_data_inputs(node)):
            node.replace_input_with(position, half_of(value))
        for output in node.outputs:
            halves[_cast_back(graph, output)] = output
    tidy(model)  # This drops the casts that nothing reads.


def _cast_back(graph: ir.Graph, output: ir.Value) -> ir.Value:
    """An output has become fp16. Return an fp32 copy, which takes over its name and its readers."""
    full = ir.Value(name=output.name, type=output.type, shape=output.shape)
    output.replace_all_uses_with(full, replace_graph_outputs=True)
    output.name = f"{full.name}/fp16"
    graph.append(ir.node("Cast", [output], {"to": ir.DataType.FLOAT}, outputs=[full], name=f"{full.name}/fp32"))
    return full


def _nodes_in_half(graph: ir.Graph) -> list[ir.Node]:
    """The products, and the layers that may run in fp16 on a way from one product to another."""
    feeds_product: set[ir.Value] = set()
    for node in reversed(graph):
        if node.op_type in PRODUCTS or feeds_product.intersection(node.outputs):
            feeds_product.update(_data_inputs(node))
    nodes, computed_in_half = [], set[ir.Value]()
    for node in graph:
        is_between = computed_in_half.intersection(_data_inputs(node)) and feeds_product.intersection(node.outputs)
        if node.op_type in PRODUCTS or is_between:
            nodes.append(node)
            computed_in_half.update(node.outputs)
    return nodes


def _data_inputs(node: ir.Node) -> list[ir.Value]:
    """The inputs that would be fp16. A node that must stay in fp32 has none."""
    if node.op_type in PRODUCTS | ELEMENTWISE:
        return inputs_of(node)
    gives_indices = node.op_type == "MaxPool" and len(node.outputs) > 1
    return inputs_of(node)[:1] if node.op_type in UNARY and not gives_indices else []
