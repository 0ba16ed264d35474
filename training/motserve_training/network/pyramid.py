"""PSMOT with our neck, on three levels at strides 8, 16 and 32. Each level proposes the objects of its own size."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from motserve_training.network.blocks import Residual, conv_block, projection, silenced, standardise
from motserve_training.network.psmot import DenseMaps, Psmot, head

LEVELS = 3
POOLS, POOL_SIZE = 3, 5


class Features(NamedTuple):
    """What the position-sensitive heads read, and the maps beside it. Pruning leaves the widths of all these alone."""

    levels: list[Tensor]  # The neck's.
    locations: list[Tensor]
    edges: list[Tensor]
    classes: Tensor
    boxes: Tensor
    reid: Tensor | None = None

    def flat(self) -> list[Tensor]:
        """Every map, in one list."""
        assert self.reid is not None
        return [*self.levels, *self.locations, *self.edges, self.classes, self.boxes, self.reid]

    @classmethod
    def of(cls, flat: Sequence[Tensor]) -> "Features":
        """Undoes `flat`."""
        levels, locations, edges, (classes, boxes, reid) = (list(flat[n * LEVELS :][:LEVELS]) for n in range(4))
        return cls(levels, locations, edges, classes, boxes, reid)


def _doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2)


class PyramidNeck(nn.Module):
    """Spatial pyramid pooling at the coarsest level, then a top-down and a bottom-up path.

    A deep neck has residual blocks on both paths, whose dilated convolutions see to the edges of a near object. Its
    bottom-up path also reads the trunk anew, since one narrow projection drops much of what a frozen trunk knows.
    """

    def __init__(self, level_widths: list[int], widths: tuple[int, int, int], deep: bool) -> None:
        super().__init__()
        fine, middle, coarse = widths
        self.laterals = nn.ModuleList(projection(*pair) for pair in zip(level_widths, widths, strict=True))
        self.context = nn.Sequential(conv_block((POOLS + 1) * coarse, coarse, kernel=1), conv_block(coarse, coarse))
        self.to_middle = projection(coarse, middle)
        # Each of a cell's four quarters gets its own projection, which places small objects better than a copy does.
        self.to_fine = nn.Sequential(projection(middle, 4 * fine), nn.PixelShuffle(2))
        self.top_down = nn.ModuleList(conv_block(width, width) for width in (fine, middle))
        self.from_fine = conv_block(fine, middle, stride=2)
        self.from_middle = conv_block(middle, coarse, stride=2)
        self.bottom_up = nn.ModuleList(conv_block(width, width) for width in (middle, coarse))
        self.after_context, self.after_top_down, self.after_middle, self.after_coarse = (
            nn.Sequential(*(Residual(width, dilation) for dilation in dilations if deep))
            for width, dilations in ((coarse, (2, 3)), (middle, (2,)), (middle, (1,)), (coarse, (2, 1)))
        )
        pairs = zip(level_widths[1:], widths[1:], strict=True)
        self.second_laterals = nn.ModuleList(silenced(projection(*pair)) for pair in pairs if deep)

    def _with_trunk(self, features: Tensor, levels: list[Tensor], level: int) -> Tensor:
        return (features + self.second_laterals[level - 1](levels[level])).relu() if self.second_laterals else features

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        fine, middle, coarse = (lateral(level) for lateral, level in zip(self.laterals, levels, strict=True))
        pooled = [coarse.relu()]
        for _ in range(POOLS):
            pooled.append(functional.max_pool2d(pooled[-1], POOL_SIZE, 1, POOL_SIZE // 2))
        coarse = self.after_context(pooled[0] + self.context(torch.cat(pooled, dim=1)))
        middle = self.after_top_down(self.top_down[1]((middle + _doubled(self.to_middle(coarse))).relu()))
        fine = self.top_down[0]((fine + self.to_fine(middle)).relu())
        middle = self.after_middle(self.bottom_up[0](self._with_trunk(middle + self.from_fine(fine), levels, 1)))
        coarse = self.after_coarse(self.bottom_up[1](self._with_trunk(coarse + self.from_middle(middle), levels, 2)))
        return [fine, middle, coarse]


class PyramidBranch(nn.Module):
    """Task-specific disentanglement (section 3.1.2) on every level, summed into one map at the finest stride."""

    def __init__(self, widths: tuple[int, int, int], width: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(conv_block(inputs, width)[:2] for inputs in widths)

    def forward(self, levels: list[Tensor]) -> Tensor:
        fine, middle, coarse = (block(level) for block, level in zip(self.blocks, levels, strict=True))
        return (fine + _doubled(middle + _doubled(coarse))).relu()


class PyramidPsmot(Psmot):
    """A cell has a location for each class, so that a set teaches only the classes that it labels."""

    def _build_detection(self, level_widths: list[int]) -> tuple[int, int]:
        widths, width, class_count = self.config.pyramid_widths, self.config.branch_width, len(self.config.classes)
        assert widths is not None
        self.neck = PyramidNeck(level_widths, widths, self.config.deep_neck)
        self.proposal_blocks = nn.ModuleList(conv_block(inputs, inputs) for inputs in widths)
        heads = zip(*(self._proposal_heads(inputs, class_count) for inputs in widths), strict=True)
        self.location_heads, self.shape_heads = map(nn.ModuleList, heads)
        self.class_branch, self.box_branch = PyramidBranch(widths, width), PyramidBranch(widths, width // 2)
        # What tells the classes apart is learned once, for every bin of every grid.
        self.shared_class_head = head(width, class_count + 1)
        return width, width // 2

    def forward(self, frames: Tensor, grid: int) -> DenseMaps:
        return self.heads(self.features(standardise(frames)), grid)

    def features(self, standardised: Tensor) -> Features:
        """All that doesn't depend on the grid."""
        first_stage, *levels = self.trunk(standardised)
        return self.detection_features(levels)._replace(reid=self.reid_head(self.reid_branch(first_stage)))

    def detection_features(self, levels: Sequence[Tensor]) -> Features:
        """The same less the ReID map, from the trunk's last three levels."""
        levels = self.neck(levels)
        proposing = [block(level) for block, level in zip(self.proposal_blocks, levels, strict=True)]
        return Features(
            levels=list(levels),
            locations=[layer(level) for layer, level in zip(self.location_heads, proposing, strict=True)],
            edges=[self._edges(layer(level)) for layer, level in zip(self.shape_heads, proposing, strict=True)],
            classes=self.class_branch(levels),
            boxes=self.box_branch(levels),
        )

    def heads(self, features: Features, grid: int) -> DenseMaps:
        """Adds one grid's position-sensitive maps."""
        weight, bias = (
            self.class_heads[f"k{grid}"].get_parameter(name)
            + torch.cat([self.shared_class_head.get_parameter(name)] * grid**2)
            for name in ("weight", "bias")
        )
        classes, boxes = functional.conv2d(features.classes, weight, bias), self.box_heads[f"k{grid}"](features.boxes)
        return DenseMaps(features.locations, features.edges, classes, boxes, features.reid)
