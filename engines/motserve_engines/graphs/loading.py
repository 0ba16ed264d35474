"""Reading an ONNX file and joining it to its weights. Both are data: no code of theirs is ever run."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError
from onnx import AttributeProto
from onnx.external_data_helper import uses_external_data

from motserve_engines.errors import ModelError, one_line
from motserve_engines.folders import read_file
from motserve_engines.tensor_file import read_tensors

STANDARD_DOMAINS = ("", "ai.onnx")


def parse_model(path: Path) -> onnx.ModelProto:
    """Read an ONNX file that is made of standard operators and refers to no other file, or raise ModelError."""
    try:
        model = onnx.load_model_from_string(read_file(path))
    except DecodeError as error:
        raise ModelError(f"{path} is not an ONNX file, or is cut short") from error
    if not model.graph.node:
        raise ModelError(f"{path} holds no ONNX graph")
    tensors = list(model.graph.initializer)
    for node in model.graph.node:
        if node.domain not in STANDARD_DOMAINS:
            raise ModelError(f"{path} uses the custom operator {node.domain}.{node.op_type}; only standard ones run")
        if any(attribute.type == AttributeProto.GRAPH for attribute in node.attribute):
            raise ModelError(f"{path} has control flow ({node.op_type}): export it with a fixed image size")
        tensors += [attribute.t for attribute in node.attribute if attribute.type == AttributeProto.TENSOR]
    if any(uses_external_data(tensor) for tensor in tensors):
        raise ModelError(f"{path} keeps its weights in other files: save it as a single file")
    return model


def opset_of(model: onnx.ModelProto) -> int:
    """The version of the standard operators that it uses, or 0 if it states none."""
    return max((entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS), default=0)


def load_model(path: Path, tensors: Path | None, example: Mapping[str, np.ndarray]) -> ir.Model:
    """Return the graph with only the example's inputs left: each other one becomes its tensor from the file."""
    try:
        model = ir.from_proto(parse_model(path))
    except ir.serde.SerdeError as error:
        raise ModelError(f"{path} is not a valid ONNX graph: {one_line(error.__cause__ or error)}") from error
    graph = model.graph
    declared = {str(value.name): value for value in graph.inputs}
    if missing := sorted(set(example) - set(declared)):
        raise ModelError(f"{path} has no input named {missing[0]}")
    weights = read_tensors(tensors).tensors if tensors else {}
    graph.inputs.clear()
    for name, array in example.items():
        _check_shape(path, declared[name], array.shape)
        declared[name].shape = ir.Shape(["batch", *array.shape[1:]])
        graph.inputs.append(declared.pop(name))
    for name, value in declared.items():
        if value.const_value is not None:
            continue
        if name not in weights:
            raise ModelError(f"{path} needs the tensor {name}, which {tensors or 'the model folder'} lacks")
        _check_shape(path, value, weights[name].shape)
        element_type = (value.dtype or ir.DataType.FLOAT).numpy()
        value.const_value = ir.tensor(weights[name].astype(element_type, copy=False), name=name)
        graph.register_initializer(value)
    return model


def _check_shape(path: Path, value: ir.Value, shape: tuple[int, ...]) -> None:
    wanted = [side if isinstance(side, int) and side else None for side in value.shape or ()]
    if len(wanted) != len(shape) or any(side not in (None, given) for side, given in zip(wanted, shape, strict=True)):
        raise ModelError(f"{path} takes {value.name} with shape {wanted}, but the model folder gives {list(shape)}")
