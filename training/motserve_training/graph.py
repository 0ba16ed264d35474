"""The ONNX graph of a preset: the dense network, then the choice of anchors. docs/model-folders.md has its contract."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from motserve_training.config import Preset
from motserve_training.network.psmot import Psmot

OPSET = 19
OUTPUTS = ("anchor_logits", "anchor_cells", "anchor_edges", "class_maps", "box_maps", "reid_map")
SUPPRESSED_LOGIT = -30.0


class ServedPsmot(nn.Module):
    """What the runtimes run."""

    def __init__(self, network: Psmot, grid: int, proposals: int) -> None:
        super().__init__()
        self.network, self._grid, self._proposals = network, grid, proposals

    def forward(self, frames: Tensor) -> tuple[Tensor, ...]:
        """The tensors that OUTPUTS names."""
        maps = self.network(frames, self._grid)
        # The anchors' NMS. It looks only up and down: an upright object fires a column of cells,
        # while the cell beside it may be its neighbour in a crowd.
        peaks = functional.max_pool2d(maps.locations, (3, 1), stride=1, padding=(1, 0))
        survivors = torch.where(maps.locations < peaks, SUPPRESSED_LOGIT, maps.locations)
        logits, cells = survivors.flatten(1).topk(self._proposals, dim=1)
        edges = maps.edges.flatten(2).transpose(1, 2).gather(1, torch.stack([cells] * 4, dim=2))
        return logits, cells.int(), edges, *(item.permute(0, 2, 3, 1) for item in (maps.classes, maps.boxes, maps.reid))


def export_graph(network: Psmot, preset: Preset, input_size: tuple[int, int]) -> onnx.ModelProto:
    """A preset's graph for frames of this width and height."""
    width, height = input_size
    frames = {"frames": torch.zeros(1, height, width, 3, dtype=torch.uint8)}
    served = ServedPsmot(network, preset.grid, preset.proposals)
    return trace(served, frames, OUTPUTS, lambda name: name.removeprefix("network."))


def to_onnx(module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], **options: Any) -> onnx.ModelProto:
    """The module's graph for these inputs' sizes and any batch. `options` go to PyTorch's exporter."""
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The tracer warns of sizes that become constants, which a fixed input size is meant to give.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs)},
            opset_version=OPSET,
            dynamo=False,
            **options,
        )
    return onnx.load_from_string(file.getvalue())


def trace(
    module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], rename: Callable[[str], str] = str
) -> onnx.ModelProto:
    """The module's graph, holding no weights, so that graphs share one file.

    Each weight is an input. `rename` turns its name in the module's state into its name in that file.
    """
    model = to_onnx(module, inputs, outputs, do_constant_folding=False, keep_initializers_as_inputs=True)
    names = {tensor.name: rename(tensor.name) for tensor in model.graph.initializer}
    del model.graph.initializer[:]
    for value in model.graph.input:
        value.name = names.get(value.name, value.name)
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
    return onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
