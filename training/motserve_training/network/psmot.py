"""PSMOT's dense network (section 3.1).

B is the batch, H and W the maps' size in cells, K the grid's side, C the classes with the background, E the embedding.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from motserve_training.config import NetworkConfig
from motserve_training.network.blocks import bgr_trunk, conv_block, projection, standardise
from motserve_training.network.deformable import TAPS, DeformableConvolution
from motserve_training.network.reid import DetailBranch, TrunkBranch

# Few cells hold an object; starting there keeps the focal loss's first steps small.
LOCATION_PRIOR = 0.01
FIRST_DISTANCE_IN_CELLS = 3.0


class DenseMaps(NamedTuple):
    """The network's output, channels first. A position-sensitive map has each bin's channels together, row by row."""

    locations: Tensor  # (B, 1, H, W) logits
    edges: Tensor  # (B, 4, H, W) logs of the distances, in cells, to the left, top, right and bottom
    classes: Tensor  # (B, K·K·C, H, W)
    boxes: Tensor  # (B, K·K·4, H, W)
    reid: Tensor  # (B, E, H, W)


class Neck(nn.Module):
    """Multi-layer feature fusion (section 3.1.1), from the coarsest level down."""

    def __init__(self, level_widths: list[int], width: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(projection(count, width) for count in level_widths)
        # The finest level has no block of its own: there it would cost the most, and each branch starts with one.
        self.blocks = nn.ModuleList(conv_block(width, width) for _ in level_widths[1:])

    def forward(self, levels: list[Tensor]) -> Tensor:
        fused = self.laterals[-1](levels[-1]).relu()
        for index in reversed(range(len(self.blocks))):
            coarser = functional.interpolate(self.blocks[index](fused), scale_factor=2)
            fused = (self.laterals[index](levels[index]) + coarser).relu()
        return fused


class Branch(nn.Module):
    """Task-specific disentanglement (section 3.1.2), then feature adaptation if the network has it."""

    def __init__(self, inputs: int, width: int, deformable: bool = False, dilation: int = 1) -> None:
        super().__init__()
        self.width = width
        self.blocks = nn.Sequential(conv_block(inputs, width), conv_block(width, width, dilation=dilation))
        self.adaptation = DeformableConvolution(width) if deformable else None

    def forward(self, shared: Tensor, offsets: Tensor | None = None) -> Tensor:
        features = self.blocks(shared)
        return features if self.adaptation is None else self.adaptation(features, offsets).relu()


class Psmot(nn.Module):
    """One trunk and four branches, with a pair of position-sensitive heads for each grid size."""

    def __init__(self, config: NetworkConfig, pretrained: bool = False) -> None:
        super().__init__()
        self.config = config
        self._fused_levels = 4 if config.stride == 4 else 3
        levels = tuple(range(-self._fused_levels - (config.reid_detail or config.reid_trunk), 0))
        self.trunk, level_widths = bgr_trunk(config.backbone, levels, pretrained)
        self.neck = Neck(level_widths[-self._fused_levels :], config.neck_width)

        self.proposal_branch = Branch(config.neck_width, config.proposal_width)
        self.location_head = _head(config.proposal_width, 1, math.log(LOCATION_PRIOR / (1 - LOCATION_PRIOR)))
        shape_channels = 4 if config.anchors == "edges" else 2
        self.shape_head = _head(config.proposal_width, shape_channels, math.log(FIRST_DISTANCE_IN_CELLS))
        self.offset_head = _head(shape_channels, 2 * TAPS) if config.deformable else None

        width = config.branch_width
        self.class_branch = Branch(config.neck_width, width, config.deformable, dilation=2)
        self.box_branch = Branch(config.neck_width, width, config.deformable, dilation=2)
        self.reid_branch: TrunkBranch | DetailBranch | Branch
        if config.reid_trunk:
            self.reid_branch = TrunkBranch(config.backbone, pretrained)
        elif config.reid_detail:
            self.reid_branch = DetailBranch(config.neck_width, level_widths[0])
        else:
            self.reid_branch = Branch(config.neck_width, width, config.deformable)
        class_count = len(config.classes) + 1
        self.class_heads = nn.ModuleDict({f"k{k}": _head(width, class_count * k * k) for k in config.grids})
        self.box_heads = nn.ModuleDict({f"k{k}": _head(width, 4 * k * k) for k in config.grids})
        self.reid_head = projection(self.reid_branch.width, config.embedding_size)

    def forward(self, frames: Tensor, grid: int) -> DenseMaps:
        """Takes uint8 BGR frames (B, height, width, 3), and the K whose heads to run."""
        levels = self.trunk(standardise(frames))
        shared = self.neck(levels[-self._fused_levels :])
        proposal_features = self.proposal_branch(shared)
        shapes = self.shape_head(proposal_features)
        offsets = None if self.offset_head is None else self.offset_head(shapes.detach())
        reid_inputs = (shared, levels[0] if self.config.reid_detail else offsets)
        return DenseMaps(
            locations=self.location_head(proposal_features),
            edges=shapes if self.config.anchors == "edges" else torch.cat([shapes, shapes], dim=1),
            classes=self.class_heads[f"k{grid}"](self.class_branch(shared, offsets)),
            boxes=self.box_heads[f"k{grid}"](self.box_branch(shared, offsets)),
            reid=self.reid_head(self.reid_branch(*(levels[:1] if self.config.reid_trunk else reid_inputs))),
        )

    def embed(self, frames: Tensor) -> Tensor:
        """The ReID map alone, of a network with `reid_trunk`, for a fraction of the work."""
        features = standardise(frames)
        for name, module in self.trunk.named_children():
            features = module(features)
            if name == "layer1":
                break
        return self.reid_head(self.reid_branch(features))


def _head(inputs: int, outputs: int, bias: float = 0.0) -> nn.Conv2d:
    head = nn.Conv2d(inputs, outputs, 1)
    nn.init.normal_(head.weight, std=0.03)
    head.bias = nn.Parameter(torch.full((outputs,), bias))
    return head
