"""From the dense maps to boxes and back, differentiably. N counts cells, R regions; the rest is as in `psmot`."""

import torch
from torch import Tensor
from torchvision.ops import ps_roi_align, roi_align

from motserve_kernels.anchors import DELTA_SCALES, MAX_LOG_EDGE
from motserve_kernels.roi.sampling import SAMPLES


def cell_centres(maps: Tensor, stride: int) -> Tensor:
    """The (x, y) pixel position of every cell, row by row: (N, 2)."""
    rows, columns = (torch.arange(side, device=maps.device) for side in maps.shape[2:])
    return (torch.cartesian_prod(rows, columns).flip(1) + 0.5) * stride


def anchor_boxes(edges: Tensor, stride: int) -> Tensor:
    """Every cell's anchor: (B, N, 4)."""
    centres = cell_centres(edges, stride)
    distances = edges.flatten(2).transpose(1, 2).clamp(max=MAX_LOG_EDGE).exp() * stride
    return torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], dim=2)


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
    channel_by_channel = maps.unflatten(1, (grid * grid, -1)).transpose(1, 2).flatten(1, 2)
    return ps_roi_align(channel_by_channel, regions, grid, 1 / stride, SAMPLES).flatten(2)


def pool_plain(maps: Tensor, regions: Tensor, grid: int, stride: int) -> Tensor:
    """The same for the ReID map, whose every bin reads every channel."""
    return roi_align(maps, regions, grid, 1 / stride, SAMPLES, aligned=True).flatten(2)


def masked_mean(bins: Tensor, mask: Tensor) -> Tensor:
    """Equations 12 to 14: bins (R, channels, K·K), averaged under weights (R, K·K)."""
    return (bins * mask[:, None]).sum(dim=2) / mask.sum(dim=1, keepdim=True).clamp(min=1e-6)
