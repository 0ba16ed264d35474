"""Our neck and branches, on three levels at strides 8, 16 and 32. Each level proposes the objects of its own size."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from motserve_training.network.blocks import conv_block, projection

POOLS, POOL_SIZE = 3, 5


def _doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2)


class PyramidNeck(nn.Module):
    """Spatial pyramid pooling at the coarsest level, then a top-down and a bottom-up path."""

    def __init__(self, level_widths: list[int], widths: tuple[int, int, int]) -> None:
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

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        fine, middle, coarse = (lateral(level) for lateral, level in zip(self.laterals, levels, strict=True))
        pooled = [coarse.relu()]
        for _ in range(POOLS):
            pooled.append(functional.max_pool2d(pooled[-1], POOL_SIZE, 1, POOL_SIZE // 2))
        coarse = pooled[0] + self.context(torch.cat(pooled, dim=1))
        middle = self.top_down[1]((middle + _doubled(self.to_middle(coarse))).relu())
        fine = self.top_down[0]((fine + self.to_fine(middle)).relu())
        middle = self.bottom_up[0](middle + self.from_fine(fine))
        return [fine, middle, self.bottom_up[1](coarse + self.from_middle(middle))]


class PyramidBranch(nn.Module):
    """Task-specific disentanglement (section 3.1.2) on every level, summed into one map at the finest stride."""

    def __init__(self, widths: tuple[int, int, int], width: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(conv_block(inputs, width)[:2] for inputs in widths)

    def forward(self, levels: list[Tensor]) -> Tensor:
        fine, middle, coarse = (block(level) for block, level in zip(self.blocks, levels, strict=True))
        return (fine + _doubled(middle + _doubled(coarse))).relu()
