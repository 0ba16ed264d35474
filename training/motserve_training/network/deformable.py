"""Feature adaptation (section 3.1.3): a 3×3 deformable convolution that follows each anchor's shape."""

import torch
from torch import Tensor, nn
from torch.nn import functional

TAPS = 9


class DeformableConvolution(nn.Module):
    """Written as one grid sample and a 1×1 convolution, because TensorRT builds those without a plugin."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(width * TAPS, width, 1)

    def forward(self, features: Tensor, offsets: Tensor) -> Tensor:
        """Takes features (B, C, H, W) and offsets (B, 18, H, W): a (y, x) pair in cells for each tap, row by row."""
        channels, height, width = map(int, features.shape[1:])
        taps = torch.arange(TAPS, device=features.device).view(TAPS, 1, 1)
        rows = torch.arange(height, device=features.device).view(height, 1) + taps // 3 - 1
        columns = torch.arange(width, device=features.device) + taps % 3 - 1
        pairs = offsets.float().reshape(-1, TAPS, 2, height, width)
        y = (2 * (rows + pairs[:, :, 0]) + 1) / height - 1
        x = (2 * (columns + pairs[:, :, 1]) + 1) / width - 1
        grid = torch.stack([x, y], dim=4).reshape(-1, TAPS * height, width, 2)
        samples = functional.grid_sample(features.float(), grid, align_corners=False)
        return self.mix(samples.reshape(-1, channels * TAPS, height, width))
