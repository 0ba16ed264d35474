"""A small network that labels the silhouette in an identity crop, which comes with no mask.

Pasted as rectangles, such crops would teach the detector to look for rectangles.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from motserve_training.network.blocks import bgr_trunk, conv_block, standardise
from motserve_training.precision import mixed_precision

CROP_SIZE = (64, 128)
WIDTH = 32
BATCH_SIZE = 16


class SilhouetteNet(nn.Module):
    """BGR crops (B, 128, 64, 3) in, the main person's mask logits (B, 128, 64) out."""

    def __init__(self, backbone: str, pretrained: bool = True) -> None:
        super().__init__()
        self.trunk, level_widths = bgr_trunk(backbone, (0, 1, 2, 3), pretrained)
        self.laterals = nn.ModuleList(nn.Conv2d(count, WIDTH, 1) for count in level_widths)
        self.blocks = nn.ModuleList(conv_block(WIDTH, WIDTH) for _ in self.laterals)
        self.logits = nn.Conv2d(WIDTH, 1, 1)

    def forward(self, crops: Tensor) -> Tensor:
        with mixed_precision(crops.device):
            merged = None
            levels = zip(self.trunk(standardise(crops)), self.laterals, self.blocks, strict=True)
            for level, lateral, block in reversed(list(levels)):
                merged = block(lateral(level) + (0 if merged is None else _doubled(merged)))
            return _doubled(self.logits(merged).float())[:, 0]


def _doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2, mode="bilinear")


def _as_identity_crop(example: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Frames a BGRA picture as the identity sets do: loosely, off centre and blurred."""
    x, y, width, height = cv2.boundingRect(example[..., 3])
    scale_y = CROP_SIZE[1] / (height * random.uniform(0.92, 1.3))
    scale_x = scale_y * random.uniform(1.0, 1.5) * random.choice((-1, 1))
    centre = np.multiply(CROP_SIZE, 0.5 + random.normal(0, (0.07, 0.03)))
    warp = np.array(
        [[scale_x, 0, centre[0] - scale_x * (x + width / 2)], [0, scale_y, centre[1] - scale_y * (y + height / 2)]]
    )
    crop = cv2.warpAffine(example, warp, CROP_SIZE, borderMode=cv2.BORDER_REPLICATE)
    colours = cv2.GaussianBlur(crop[..., random.permutation(3)], (0, 0), random.uniform(0.3, 1.2))
    crop[..., :3] = cv2.convertScaleAbs(colours, alpha=random.uniform(0.5, 1.2), beta=random.uniform(0, 40))
    return crop


def train_silhouettes(network: SilhouetteNet, groups: Sequence[Sequence[np.ndarray]], steps: int) -> None:
    """Trains on BGRA pictures that keep their background, drawing equally from each group."""
    random = np.random.default_rng(0)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=steps, pct_start=0.1)
    network.train()
    for _ in range(steps):
        drawn = (groups[slot % len(groups)] for slot in range(BATCH_SIZE))
        crops = [_as_identity_crop(group[int(random.integers(len(group)))], random) for group in drawn]
        batch = torch.from_numpy(np.stack(crops))
        loss = functional.binary_cross_entropy_with_logits(network(batch[..., :3]), batch[..., 3] / 255)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    network.eval()


@torch.no_grad()
def label_silhouettes(network: SilhouetteNet, crops: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each crop's silhouette as an alpha channel of the crop's own size."""
    batch = torch.from_numpy(np.stack([cv2.resize(crop, CROP_SIZE) for crop in crops]))
    # A steeper slope than the sigmoid's, so that no faint halo of the old background is pasted.
    alphas = (255 * torch.sigmoid(3 * network(batch))).byte().numpy()
    return [cv2.resize(alpha, crop.shape[1::-1]) for alpha, crop in zip(alphas, crops, strict=True)]
