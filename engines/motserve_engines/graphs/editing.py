"""The few things that our rewrites need beyond onnx-ir's own."""

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike
from onnx_ir.passes.common import RemoveUnusedNodesPass

Attribute = int | list[int]


def add_constant(graph: ir.Graph, name: str, array: ArrayLike) -> ir.Value:
    """Add an initializer."""
    value = ir.Value(name=name, const_value=ir.tensor(np.asarray(array), name=name))
    graph.register_initializer(value)
    return value


def add_node(
    graph: ir.Graph, operator: str, name: str, *inputs: ir.Value | ArrayLike, **attributes: Attribute
) -> ir.Value:
    """Add a node with one output, and return that. Arrays become constants. `tidy` moves the node to its place."""
    values = [
        value if isinstance(value, ir.Value) else add_constant(graph, f"{name}/{position}", value)
        for position, value in enumerate(inputs)
    ]
    output = ir.Value(name=name)
    graph.append(ir.node(operator, values, attributes, outputs=[output], name=name))
    return output


def inputs_of(node: ir.Node) -> list[ir.Value]:
    """A node's inputs, less the optional ones that it leaves out."""
    return [value for value in node.inputs if value is not None]


def are_constant(values: list[ir.Value]) -> bool:
    return all(value.const_value is not None for value in values)


def array_of(constant: ir.Value) -> np.ndarray:
    assert constant.const_value is not None
    return constant.const_value.numpy()


def weights_and_bias(convolution: ir.Node) -> tuple[np.ndarray, np.ndarray | float]:
    """Both must be constant. A convolution with no bias has 0."""
    _, weights, *bias = inputs_of(convolution)
    return array_of(weights), array_of(bias[0]) if bias else 0.0


def set_weights_and_bias(convolution: ir.Node, name: str, weights: np.ndarray, bias: np.ndarray) -> None:
    """Give a convolution new constants, whose names start with `name`."""
    assert isinstance(convolution.graph, ir.Graph)
    convolution.resize_inputs(3)
    convolution.replace_input_with(1, add_constant(convolution.graph, f"{name}/weights", weights))
    convolution.replace_input_with(2, add_constant(convolution.graph, f"{name}/bias", bias))


def tidy(model: ir.Model) -> None:
    """End a rewrite: order the nodes, and drop what no output needs and the inner types, which may be out of date."""
    model.graph.sort()
    RemoveUnusedNodesPass()(model)
    for node in model.graph:
        for value in node.outputs:
            if not value.is_graph_output():
                value.type = value.shape = None


def serialise(model: ir.Model) -> bytes:
    """The model as an ONNX file."""
    return ir.to_proto(model).SerializeToString()
