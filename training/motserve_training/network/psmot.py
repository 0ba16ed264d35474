"""PSMOT's dense network (section 3.1), less its neck and detection branches: `one_level` and `pyramid` have those.

B is the batch, H and W the maps' size in cells, K the grid's side, C the classes with the background, E the embedding.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from motserve_training.config import NetworkConfig
from motserve_training.network.blocks import Branch, bgr_trunk, projection, standardise
from motserve_training.network.reid import TrunkBranch

# Few cells hold an object; starting there keeps the focal loss's first steps small.
LOCATION_PRIOR = 0.01
FIRST_DISTANCE_IN_CELLS = 3.0


class DenseMaps(NamedTuple):
    """The network's output, channels first. A position-sensitive map has each bin's channels together, row by row."""

    # These two have a map for each level of anchors, each half the size of the one before.
    locations: list[Tensor]  # (B, 1 or a channel for each class, H, W) logits
    edges: list[Tensor]  # (B, 4, H, W) logs of the distances, in the level's cells, to the left, top, right and bottom
    classes: Tensor  # (B, K·K·C, H, W)
    boxes: Tensor  # (B, K·K·4, H, W)
    reid: Tensor | None = None  # (B, E, H, W)


class Psmot(nn.Module, ABC):
    """One trunk and four branches, with a pair of position-sensitive heads for each grid size."""

    def __init__(self, config: NetworkConfig, pretrained: bool = False) -> None:
        super().__init__()
        self.config = config
        self._fused_levels = 4 if config.stride == 4 else 3
        levels = tuple(range(-self._fused_levels - (config.reid_detail or config.reid_trunk), 0))
        self.trunk, level_widths = bgr_trunk(config.backbone, levels, pretrained)
        class_width, box_width = self._build_detection(level_widths[-self._fused_levels :])
        self.reid_branch = self._build_reid(level_widths[0], pretrained)
        class_count = len(config.classes) + 1
        self.class_heads = nn.ModuleDict({f"k{k}": head(class_width, class_count * k * k) for k in config.grids})
        self.box_heads = nn.ModuleDict({f"k{k}": head(box_width, 4 * k * k) for k in config.grids})
        self.reid_head = projection(self.reid_branch.width, config.embedding_size)

    @abstractmethod
    def _build_detection(self, level_widths: list[int]) -> tuple[int, int]:
        """Adds the neck and the detection's branches. Returns the widths of the class and box branches."""

    def _build_reid(self, detail_width: int, pretrained: bool) -> Branch:
        other = self.config.reid_backbone
        return TrunkBranch(other or self.config.backbone, pretrained, detail_width if other else None)

    @abstractmethod
    def forward(self, frames: Tensor, grid: int) -> DenseMaps:
        """Takes uint8 BGR frames (B, height, width, 3), and the K whose heads to run."""

    def embed(self, frames: Tensor) -> Tensor:
        """The ReID map alone, of a network with `reid_trunk`, for a fraction of the work."""
        return self.reid_head(self.reid_branch(self.first_stage(frames)))

    def first_stage(self, frames: Tensor) -> Tensor:
        """What such a network's ReID branch reads."""
        features = standardise(frames)
        for name, module in self.trunk.named_children():
            features = module(features)
            if name == "layer1":
                break
        return features

    def _proposal_heads(self, inputs: int, locations: int) -> tuple[nn.Conv2d, nn.Conv2d]:
        prior, shapes = LOCATION_PRIOR / locations, 4 if self.config.anchors == "edges" else 2
        location_head = head(inputs, locations, math.log(prior / (1 - prior)))
        return location_head, head(inputs, shapes, math.log(FIRST_DISTANCE_IN_CELLS))

    def _edges(self, shapes: Tensor) -> Tensor:
        return shapes if self.config.anchors == "edges" else torch.cat([shapes, shapes], dim=1)


def head(inputs: int, outputs: int, bias: float = 0.0) -> nn.Conv2d:
    """A branch's last layer."""
    layer = nn.Conv2d(inputs, outputs, 1)
    nn.init.normal_(layer.weight, std=0.03)
    layer.bias = nn.Parameter(torch.full((outputs,), bias))
    return layer
