"""Which of a network's channels can be removed, and what they cost. Both are read off its traced graph."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.fx.passes.shape_prop import ShapeProp
from torch.nn import functional

from motserve_training.network.pyramid import PyramidPsmot

TRACED_SIDE = 64
# These treat every channel alone and alike, and commute with a positive scale.
CHANNELWISE = (
    *(nn.Identity, nn.ReLU, nn.MaxPool2d, nn.AvgPool2d, "relu"),
    *(operator.add, functional.interpolate, functional.max_pool2d),
)
# In INT8 on a CPU, writing a value takes as long as this many multiplications, and so few inputs cost as much as this.
WRITE_COST, FEWEST_INPUTS = 30, 8


@dataclass(eq=False)
class ChannelSet:
    """Maps that are added to one another, and so must lose the same channels. Convolutions are given by name."""

    writers: list[str] = field(default_factory=list)
    readers: list[str] = field(default_factory=list)
    fixed: bool = False


class _Traced(nn.Module):
    def __init__(self, network: PyramidPsmot) -> None:
        super().__init__()
        self.network = network

    def forward(self, standardised: Tensor) -> list[Tensor]:
        return self.network.features(standardised).flat()


class Channels:
    """A view of a network's convolutions. Making it folds the batch normalisation into them, for good."""

    def __init__(self, network: PyramidPsmot) -> None:
        self._network = network
        traced = fx.symbolic_trace(_Traced(network))
        self._fold(traced.graph)
        traced = fx.symbolic_trace(_Traced(network))
        with torch.no_grad():
            device = next(network.parameters()).device
            ShapeProp(traced).propagate(torch.zeros(1, 3, TRACED_SIDE, TRACED_SIDE, device=device))
        nodes = [node for node in traced.graph.nodes if self._kind(node) is nn.Conv2d]
        self.convolutions: dict[str, nn.Conv2d] = {_name(node): self._module(node) for node in nodes}
        self._areas = {_name(node): node.meta["tensor_meta"].shape[2:].numel() for node in nodes}
        self.sets = {item.writers[0]: item for item in self._find_sets(traced.graph) if not item.fixed}
        """Those that may lose channels, each by the name of its first writer."""

    @property
    def widths(self) -> dict[str, int]:
        """Each set's number of channels."""
        return {name: self.convolutions[name].out_channels for name in self.sets}

    def cost(self, widths: Mapping[str, int]) -> float:
        """The multiplications for each pixel of a frame, with the cost of memory, if these sets had these widths."""
        outputs = {writer: width for name, width in widths.items() for writer in self.sets[name].writers}
        inputs = {reader: width for name, width in widths.items() for reader in self.sets[name].readers}
        total = 0
        for name, layer in self.convolutions.items():
            read = max(inputs.get(name, layer.in_channels) // layer.groups, FEWEST_INPUTS)
            per_value = read * layer.kernel_size[0] * layer.kernel_size[1] + WRITE_COST
            total += self._areas[name] * outputs.get(name, layer.out_channels) * per_value
        return total / TRACED_SIDE**2

    def keep(self, name: str, channels: Tensor) -> None:
        """Removes a set's other channels."""
        for layer in (self.convolutions[writer] for writer in self.sets[name].writers):
            layer.weight, layer.out_channels = nn.Parameter(layer.weight.detach()[channels]), len(channels)
            if layer.bias is not None:
                layer.bias = nn.Parameter(layer.bias.detach()[channels])
        for layer in (self.convolutions[reader] for reader in self.sets[name].readers):
            layer.weight, layer.in_channels = nn.Parameter(layer.weight.detach()[:, channels]), len(channels)

    def _module(self, node: fx.Node) -> Any:
        return self._network.get_submodule(_name(node))

    def _kind(self, node: fx.Node) -> object:
        return type(self._module(node)) if node.op == "call_module" else node.target

    def _fold(self, graph: fx.Graph) -> None:
        for node in (node for node in graph.nodes if self._kind(node) is nn.BatchNorm2d):
            (source,) = node.all_input_nodes
            if self._kind(source) is nn.Conv2d and len(source.users) == 1:
                fused = nn.utils.fuse_conv_bn_eval(self._module(source).eval(), self._module(node).eval())
                self._network.set_submodule(_name(source), fused.requires_grad_())
                self._network.set_submodule(_name(node), nn.Identity())

    def _find_sets(self, graph: fx.Graph) -> list[ChannelSet]:
        """A set is fixed if anything but a plain convolution makes it or tells its channels apart."""
        sets: dict[fx.Node, ChannelSet] = {}
        for node in graph.nodes:
            sources = list(dict.fromkeys(sets[source] for source in node.all_input_nodes))
            if self._kind(node) is nn.Conv2d and self.convolutions[_name(node)].groups == 1:
                sources[0].readers.append(_name(node))
                sets[node] = ChannelSet(writers=[_name(node)])
            elif self._kind(node) in CHANNELWISE:
                joined = ChannelSet(
                    [writer for source in sources for writer in source.writers],
                    [reader for source in sources for reader in source.readers],
                    any(source.fixed for source in sources),
                )
                sets = {earlier: joined if item in sources else item for earlier, item in sets.items()} | {node: joined}
            else:
                for source in sources:
                    source.fixed = True
                sets[node] = ChannelSet(fixed=True)
        return list(dict.fromkeys(sets.values()))


def _name(node: fx.Node) -> str:
    return str(node.target).removeprefix("network.")
