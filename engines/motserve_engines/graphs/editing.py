"""Small tools for rewriting an ONNX graph."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, NodeProto, helper, numpy_helper


class Editor:
    """A graph's nodes as a list and its constants as arrays. `commit` writes them back."""

    def __init__(self, model: ModelProto) -> None:
        self.graph = graph = model.graph
        self.opsets = {entry.domain: entry.version for entry in model.opset_import}
        self.nodes: list[NodeProto] = [NodeProto.FromString(node.SerializeToString()) for node in graph.node]
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self.outputs = {output.name for output in graph.output}

    def constant(self, name: str, value: ArrayLike) -> str:
        """Add a constant, and return its name."""
        self.constants[name] = np.asarray(value)
        return name

    def consumers(self) -> dict[str, list[NodeProto]]:
        """The nodes that read each tensor."""
        readers = defaultdict(list)
        for node in self.nodes:
            for name in node.input:
                readers[name].append(node)
        return readers

    def producers(self) -> dict[str, NodeProto]:
        """The node that writes each tensor."""
        return {name: node for node in self.nodes for name in node.output}

    def commit(self, nodes: Iterable[NodeProto] | None = None) -> None:
        """Store these nodes, or the current ones, leaving out whatever no output needs."""
        needed, kept = set(self.outputs), []
        for node in reversed(self.nodes if nodes is None else list(nodes)):
            if needed.intersection(node.output):
                needed.update(name for name in node.input if name)
                kept.append(node)
        for field in ("node", "initializer", "value_info"):  # The types in value_info may be out of date.
            self.graph.ClearField(field)
        self.graph.node.extend(reversed(kept))
        used = (numpy_helper.from_array(value, name) for name, value in self.constants.items() if name in needed)
        self.graph.initializer.extend(used)


def attributes(node: NodeProto) -> dict:
    """A node's attributes, by name."""
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def make_node(operator: str, inputs: list[str], output: str, **settings: object) -> NodeProto:
    """A node with one output, and that output's name."""
    return helper.make_node(operator, inputs, [output], name=output, doc_string=None, domain=None, **settings)  # type: ignore[arg-type]
