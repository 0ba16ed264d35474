"""PSMOT's dense network (section 3.1).

B is the batch, H and W the maps' size in cells, K the grid's side, C the classes with the background, E the embedding.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from motserve_training.config import NetworkConfig
from motserve_training.network.blocks import bgr_trunk, conv_block, projection, standardise
from motserve_training.network.deformable import TAPS, DeformableConvolution
from motserve_training.network.pyramid import PyramidBranch, PyramidNeck
from motserve_training.network.reid import DetailBranch, TrunkBranch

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
        build = self._build_pyramid if config.pyramid_widths else self._build_one_level
        class_width, box_width = build(level_widths[-self._fused_levels :])

        self.reid_branch: TrunkBranch | DetailBranch | Branch
        if config.reid_trunk:
            self.reid_branch = TrunkBranch(
                config.reid_backbone or config.backbone, pretrained, bool(config.reid_backbone)
            )
        elif config.reid_detail:
            self.reid_branch = DetailBranch(config.neck_width, level_widths[0])
        else:
            self.reid_branch = Branch(config.neck_width, config.branch_width, config.deformable)
        class_count = len(config.classes) + 1
        self.class_heads = nn.ModuleDict({f"k{k}": _head(class_width, class_count * k * k) for k in config.grids})
        self.box_heads = nn.ModuleDict({f"k{k}": _head(box_width, 4 * k * k) for k in config.grids})
        self.reid_head = projection(self.reid_branch.width, config.embedding_size)

    def _build_one_level(self, level_widths: list[int]) -> tuple[int, int]:
        """The paper's neck and branches. Returns the widths of the class and box branches."""
        config, width = self.config, self.config.branch_width
        self.neck: nn.Module = Neck(level_widths, config.neck_width)
        self.proposal_branch = Branch(config.neck_width, config.proposal_width)
        self.location_head, self.shape_head = self._proposal_heads(config.proposal_width, 1)
        self.offset_head = _head(self.shape_head.out_channels, 2 * TAPS) if config.deformable else None
        self.class_branch: nn.Module = Branch(config.neck_width, width, config.deformable, dilation=2)
        self.box_branch: nn.Module = Branch(config.neck_width, width, config.deformable, dilation=2)
        return width, width

    def _build_pyramid(self, level_widths: list[int]) -> tuple[int, int]:
        """Ours. A cell has a location for each class, so that a set teaches only the classes that it labels."""
        widths, width, class_count = self.config.pyramid_widths, self.config.branch_width, len(self.config.classes)
        assert widths is not None
        self.neck = PyramidNeck(level_widths, widths)
        self.proposal_blocks = nn.ModuleList(conv_block(inputs, inputs) for inputs in widths)
        heads = zip(*(self._proposal_heads(inputs, class_count) for inputs in widths), strict=True)
        self.location_heads, self.shape_heads = map(nn.ModuleList, heads)
        self.class_branch, self.box_branch = PyramidBranch(widths, width), PyramidBranch(widths, width // 2)
        # What tells the classes apart is learned once, for every bin of every grid.
        self.shared_class_head = _head(width, class_count + 1)
        return width, width // 2

    def _proposal_heads(self, inputs: int, locations: int) -> tuple[nn.Conv2d, nn.Conv2d]:
        prior = LOCATION_PRIOR / locations
        shapes = 4 if self.config.anchors == "edges" else 2
        return _head(inputs, locations, math.log(prior / (1 - prior))), _head(
            inputs, shapes, math.log(FIRST_DISTANCE_IN_CELLS)
        )

    def forward(self, frames: Tensor, grid: int) -> DenseMaps:
        """Takes uint8 BGR frames (B, height, width, 3), and the K whose heads to run."""
        pixels = standardise(frames)
        levels = self.trunk(pixels)
        if self.config.pyramid_widths:
            maps = self.detect(levels[-self._fused_levels :], grid)
            return maps._replace(reid=self.reid_head(self._trunk_reid(pixels, levels[0])))
        shared = self.neck(levels[-self._fused_levels :])
        proposal_features = self.proposal_branch(shared)
        shapes = self.shape_head(proposal_features)
        offsets = None if self.offset_head is None else self.offset_head(shapes.detach())
        if self.config.reid_trunk:
            reid = self._trunk_reid(pixels, levels[0])
        else:
            reid = self.reid_branch(shared, levels[0] if self.config.reid_detail else offsets)
        return DenseMaps(
            locations=[self.location_head(proposal_features)],
            edges=[self._edges(shapes)],
            classes=self.class_heads[f"k{grid}"](self.class_branch(shared, offsets)),
            boxes=self.box_heads[f"k{grid}"](self.box_branch(shared, offsets)),
            reid=self.reid_head(reid),
        )

    def detect(self, levels: Sequence[Tensor], grid: int) -> DenseMaps:
        """All but the ReID map, of a network with `pyramid_widths`, from its trunk's last three levels."""
        levels = self.neck(levels)
        features = [block(level) for block, level in zip(self.proposal_blocks, levels, strict=True)]
        weight, bias = (
            self.class_heads[f"k{grid}"].get_parameter(name)
            + torch.cat([self.shared_class_head.get_parameter(name)] * grid**2)
            for name in ("weight", "bias")
        )
        return DenseMaps(
            locations=[head(level) for head, level in zip(self.location_heads, features, strict=True)],
            edges=[self._edges(head(level)) for head, level in zip(self.shape_heads, features, strict=True)],
            classes=functional.conv2d(self.class_branch(levels), weight, bias),
            boxes=self.box_heads[f"k{grid}"](self.box_branch(levels)),
        )

    def embed(self, frames: Tensor) -> Tensor:
        """The ReID map alone, of a network with `reid_trunk`, for a fraction of the work."""
        features = standardise(frames)
        for name, module in () if self.config.reid_backbone else self.trunk.named_children():
            features = module(features)
            if name == "layer1":
                break
        return self.reid_head(self.reid_branch(features))

    def _trunk_reid(self, pixels: Tensor, first_stage: Tensor) -> Tensor:
        return self.reid_branch(pixels if self.config.reid_backbone else first_stage)

    def _edges(self, shapes: Tensor) -> Tensor:
        return shapes if self.config.anchors == "edges" else torch.cat([shapes, shapes], dim=1)


def _head(inputs: int, outputs: int, bias: float = 0.0) -> nn.Conv2d:
    head = nn.Conv2d(inputs, outputs, 1)
    nn.init.normal_(head.weight, std=0.03)
    head.bias = nn.Parameter(torch.full((outputs,), bias))
    return head
