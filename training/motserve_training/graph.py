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
from motserve_training.network.regions import AnchorCells, by_anchor

OPSET = 19
OUTPUTS = ("anchor_logits", "anchor_cells", "anchor_edges", "class_maps", "box_maps", "reid_map")
SUPPRESSED_LOGIT = -30.0
LEAST_CHANCE = 1e-6


class ServedPsmot(nn.Module):
    """What the runtimes run."""

    def __init__(self, network: Psmot, grid: int, proposals: int) -> None:
        super().__init__()
        self.network, self._grid, self._proposals = network, grid, proposals

    def forward(self, frames: Tensor) -> tuple[Tensor, ...]:
        """The tensors that OUTPUTS names."""
        maps = self.network(frames, self._grid)
        assert maps.reid is not None
        anchors = AnchorCells.of(maps.locations, self.network.config.stride)
        logits, chosen = by_anchor([_peaks(_objectness(level)) for level in maps.locations])[..., 0].topk(
            self._proposals
        )
        edges = anchors.edges(maps.edges).gather(1, torch.stack([chosen] * 4, dim=2))
        dense = (item.permute(0, 2, 3, 1) for item in (maps.classes, maps.boxes, maps.reid))
        return logits, anchors.cells[chosen], edges, *dense


def _objectness(locations: Tensor) -> Tensor:
    """The logit of any class, by the norm of their chances.

    Their maximum would doubt a van that is half car and half truck, and their sum would add up six classes' noise.
    """
    if locations.shape[1] == 1:
        return locations
    chance = locations.sigmoid().square().sum(dim=1, keepdim=True).sqrt().clamp(LEAST_CHANCE, 1 - LEAST_CHANCE)
    return (chance / (1 - chance)).log()


def _peaks(logits: Tensor) -> Tensor:
    """The anchors' NMS, up and down only: an upright object fires a column of cells, and its neighbour the next."""
    return torch.where(logits < functional.max_pool2d(logits, (3, 1), 1, (1, 0)), SUPPRESSED_LOGIT, logits)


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
