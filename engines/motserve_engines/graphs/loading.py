"""Reading an ONNX file and joining it to its weights. Both are data: no code of theirs is ever run."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, helper, numpy_helper
from onnx.external_data_helper import uses_external_data

from motserve_engines.errors import ModelError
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


def load_model(path: Path, tensors: Path | None, example: Mapping[str, np.ndarray]) -> onnx.ModelProto:
    """Return the graph with only the example's inputs left: each other one becomes its tensor from the file."""
    model = parse_model(path)
    graph = model.graph
    declared = {value.name: value for value in graph.input}
    if missing := sorted(set(example) - set(declared)):
        raise ModelError(f"{path} has no input named {missing[0]}")
    weights = read_tensors(tensors).tensors if tensors else {}
    provided = set(example) | {tensor.name for tensor in graph.initializer}
    for name, value in declared.items():
        if name in provided:
            continue
        if name not in weights:
            raise ModelError(f"{path} needs the tensor {name}, which {tensors or 'the model folder'} lacks")
        _check_shape(path, value, weights[name].shape)
        element_type = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        graph.initializer.append(numpy_helper.from_array(weights[name].astype(element_type, copy=False), name))
    inputs = []
    for name, array in example.items():
        _check_shape(path, declared[name], array.shape)
        element_type_code = declared[name].type.tensor_type.elem_type
        inputs.append(helper.make_tensor_value_info(name, element_type_code, ["batch", *array.shape[1:]]))
    graph.ClearField("input")
    graph.input.extend(inputs)
    return model


def _check_shape(path: Path, value: onnx.ValueInfoProto, shape: tuple[int, ...]) -> None:
    wanted = [side.dim_value or None for side in value.type.tensor_type.shape.dim]
    if len(wanted) != len(shape) or any(side not in (None, given) for side, given in zip(wanted, shape, strict=True)):
        raise ModelError(f"{path} takes {value.name} with shape {wanted}, but the model folder gives {list(shape)}")
