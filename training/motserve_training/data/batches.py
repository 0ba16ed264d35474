"""Crops as tensors. B is the batch, H and W a crop's size, G the most objects in any crop, C the classes."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from motserve_training.config import ScheduleConfig
from motserve_training.data.canvas import Canvas
from motserve_training.data.crops import CropMaker

# An object that shows less than this is not asked for.
LEAST_VISIBLE_SHARE = 0.2
SAMPLES_PER_BIN_SIDE = 3


@dataclass(frozen=True)
class Batch:
    """Crops and their objects. Each crop's objects are padded to G with boxes of no area."""

    frames: Tensor  # (B, H, W, 3) uint8 BGR
    layers: Tensor  # (B, H, W)
    certainty: Tensor  # (B, H, W)
    labelled: Tensor  # For each value of `certainty`, the classes whose every object has a box: (values, C)
    boxes: Tensor  # (B, G, 4)
    windows: Tensor  # (B, G, 4)
    object_layers: Tensor  # (B, G)
    class_ids: Tensor  # (B, G)
    identities: Tensor  # (B, G)
    features: tuple[Tensor, ...] = ()  # What a frozen network made of the frames, if the loader ran one.

    def to(self, device: torch.device) -> "Batch":
        """The same batch on a device."""
        tensors = {name: value.to(device) for name, value in vars(self).items() if name != "features"}
        return Batch(**tensors, features=tuple(item.to(device) for item in self.features))

    def pixels(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The column and the row of the pixel that is nearest to each (x, y) point."""
        x, y = points.long().unbind(dim=-1)
        return x.clamp(0, self.layers.shape[2] - 1), y.clamp(0, self.layers.shape[1] - 1)

    def shows(self, points: Tensor, frames: Tensor, objects: Tensor) -> Tensor:
        """Whether nothing hides an object at each (x, y) point (..., P, 2). `frames` and `objects` (...) say which."""
        windows = self.windows[frames, objects].unsqueeze(-2)
        inside = ((points >= windows[..., :2]) & (points < windows[..., 2:])).all(dim=-1)
        x, y = self.pixels(points)
        return inside & (self.layers[frames.unsqueeze(-1), y, x] <= self.object_layers[frames, objects].unsqueeze(-1))

    def bin_visibility(self, boxes: Tensor, frames: Tensor, objects: Tensor, grid: int) -> Tensor:
        """For boxes (R, 4), the share of each bin in which nothing hides the box's object: (R, K·K)."""
        side = grid * SAMPLES_PER_BIN_SIDE
        steps = (torch.arange(side, device=boxes.device) + 0.5) / side
        points = (
            boxes[:, None, :2] + torch.cartesian_prod(steps, steps).flip(1) * (boxes[:, 2:] - boxes[:, :2])[:, None]
        )
        shown = self.shows(points, frames, objects).view(-1, grid, SAMPLES_PER_BIN_SIDE, grid, SAMPLES_PER_BIN_SIDE)
        return shown.float().mean(dim=(2, 4)).flatten(1)

    @property
    def present(self) -> Tensor:
        """Which of the G places hold an object: (B, G)."""
        return self.boxes[..., 2] > self.boxes[..., 0]


def collate(crops: list[Canvas], labelled: np.ndarray) -> Batch:
    """Stacks crops, and blanks the objects that are all but hidden."""

    def stacked(name: str) -> Tensor:
        return torch.from_numpy(np.stack([getattr(crop, name) for crop in crops]))

    def padded(name: str, blank: Tensor) -> Tensor:
        values = (torch.from_numpy(np.array([getattr(item, name) for item in crop.objects])) for crop in crops)
        # The blank row keeps G above zero in a batch with no object.
        rows = [torch.cat([value.to(blank.dtype).view(-1, *blank.shape[1:]), blank]) for value in values]
        return pad_sequence(rows, batch_first=True)

    no_box, no_number = torch.zeros(1, 4), torch.zeros(1, dtype=torch.long)
    batch = Batch(
        frames=stacked("image"),
        layers=stacked("layers"),
        certainty=stacked("certainty"),
        labelled=torch.from_numpy(labelled),
        boxes=padded("box", no_box),
        windows=padded("window", no_box),
        object_layers=padded("layer", no_number),
        class_ids=padded("class_id", no_number),
        identities=padded("identity", no_number),
    )
    frames, objects = batch.present.nonzero(as_tuple=True)
    hidden = batch.bin_visibility(batch.boxes[frames, objects], frames, objects, 3).mean(dim=1) < LEAST_VISIBLE_SHARE
    batch.boxes[frames[hidden], objects[hidden]] = 0
    return batch


class Batches(Dataset[Batch]):
    """A run's batches. Each depends only on the seed and its step, so a resumed run sees the same ones."""

    def __init__(self, maker: CropMaker, schedule: ScheduleConfig) -> None:
        self._maker, self._schedule = maker, schedule

    def __getitem__(self, step: int) -> Batch:
        random = np.random.default_rng((self._schedule.seed, step))
        return collate(self._maker.make(self._schedule.batch_size, random), self._maker.labelled)
