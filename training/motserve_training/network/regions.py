"""From the dense maps to boxes and back, differentiably. N counts anchors, R regions; the rest is as in `psmot`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import ps_roi_align, roi_align

from motserve_kernels.anchors import DELTA_SCALES, MAX_LOG_EDGE
from motserve_kernels.roi.sampling import SAMPLES


@dataclass(frozen=True)
class AnchorCells:
    """Where the anchors of all levels lie, level by level and row by row."""

    cells: Tensor  # (N,) The finest map's cell on which each is centred, as the trunk's strided convolutions have it.
    scales: Tensor  # (N,) Its level's cell, in the finest map's.
    centres: Tensor  # (N, 2) In pixels.

    @classmethod
    def of(cls, levels: Sequence[Tensor], stride: int) -> "AnchorCells":
        """For these maps, finest first."""
        height, width = map(int, levels[0].shape[2:])
        finest = np.arange(height * width).reshape(height, width)
        parts = [finest[:: 2**level, :: 2**level].ravel() for level in range(len(levels))]
        cells, scales = np.concatenate(parts), np.repeat(2 ** np.arange(len(parts)), list(map(len, parts)))
        centres = (np.column_stack([cells % width, cells // width]) + 0.5) * stride
        arrays = cells.astype(np.int32), scales.astype(np.float32), centres.astype(np.float32)
        return cls(*(torch.from_numpy(array).to(levels[0].device) for array in arrays))

    def edges(self, levels: Sequence[Tensor]) -> Tensor:
        """Every anchor's logs of its distances, in the finest map's cells: (B, N, 4)."""
        return by_anchor(levels) + self.scales.log()[:, None]

    def boxes(self, levels: Sequence[Tensor], stride: int) -> Tensor:
        """Every anchor's box: (B, N, 4)."""
        distances = self.edges(levels).clamp(max=MAX_LOG_EDGE).exp() * stride
        return torch.cat([self.centres - distances[..., :2], self.centres + distances[..., 2:]], dim=2)


def by_anchor(levels: Sequence[Tensor]) -> Tensor:
    """Joins maps (B, channels, H, W) into (B, N, channels)."""
    return torch.cat([level.float().flatten(2) for level in levels], dim=2).transpose(1, 2)


def centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """The boxes' (x, y) centres and their (width, height)."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def box_deltas(proposals: Tensor, boxes: Tensor) -> Tensor:
    """The deltas that would turn each proposal into its box: (R, 4)."""
    (start, start_size), (end, end_size) = centres_and_sizes(proposals), centres_and_sizes(boxes)
    deltas = torch.cat([(end - start) / start_size, (end_size / start_size).log()], dim=1)
    return deltas / deltas.new_tensor(DELTA_SCALES)


def pool_position_sensitive(maps: Tensor, regions: Tensor, grid: int, stride: int) -> Tensor:
    """Equation 1. Regions are rows of (frame, box); bins come out row by row: (R, channels, K·K)."""
    channel_by_channel = maps.float().unflatten(1, (grid * grid, -1)).transpose(1, 2).flatten(1, 2)
    return ps_roi_align(channel_by_channel, regions, grid, 1 / stride, SAMPLES).flatten(2)


def pool_plain(maps: Tensor, regions: Tensor, grid: int, stride: int) -> Tensor:
    """The same for the ReID map, whose every bin reads every channel."""
    return roi_align(maps.float(), regions, grid, 1 / stride, SAMPLES, aligned=True).flatten(2)


def threshold_mask(bins: Tensor, threshold: float) -> Tensor:
    """Our rule for equation 11, from class logits (R, C, K·K) to a mask (R, K·K). An empty mask takes every bin."""
    chances = bins.softmax(dim=1)[:, 1:]
    visible = chances[torch.arange(len(bins)), chances.mean(dim=2).argmax(dim=1)] >= threshold
    return (visible | ~visible.any(dim=1, keepdim=True)).float()


def masked_mean(bins: Tensor, mask: Tensor) -> Tensor:
    """Equations 12 to 14: bins (R, channels, K·K), averaged under weights (R, K·K)."""
    return (bins * mask[:, None]).sum(dim=2) / mask.sum(dim=1, keepdim=True).clamp(min=1e-6)
