"""How far a network's features are from its teacher's. Cells count most where there are objects."""

import torch
from torch import Tensor
from torch.nn import functional

from motserve_training.data.batches import Batch
from motserve_training.network.pyramid import Features

# Every cell's features teach something, where few cells hold an object, so the features make for the steadier gradient.
WEIGHTS = {"neck": 4.0, "locations": 0.3, "edges": 1.0, "class": 0.7, "box": 0.4, "reid": 0.6}
BACKGROUND_WEIGHT = 0.15
# Added to the weight of a batch's objects, so that a batch with hardly any doesn't count as much as a full one.
LEAST_MASS = 8


def residuals(student: Features, teacher: Features, batch: Batch) -> dict[str, list[Tensor]]:
    """For each part of the network, the weighted differences whose squares add up to its loss."""
    stride = batch.layers.shape[1] // student.classes.shape[2]
    covered = (batch.layers[:, None, stride // 2 :: stride, stride // 2 :: stride] > 0).float()
    parts: dict[str, list[Tensor]] = {name: [] for name in WEIGHTS}

    def add(name: str, ours: Tensor, theirs: Tensor, weights: Tensor) -> None:
        parts[name].append((ours.float() - theirs) * (WEIGHTS[name] * weights).sqrt())

    def add_relative(name: str, ours: Tensor, theirs: Tensor, weights: Tensor) -> None:
        energy = theirs.float().square().sum(dim=1).mean() * (weights.sum() + LEAST_MASS)
        add(name, ours, theirs, weights / energy.clamp(min=1e-6))

    for level, logits in enumerate(teacher.locations):
        chances = logits.float().sigmoid()
        found = chances.amax(dim=1, keepdim=True)
        near = functional.max_pool2d(found, 3, 1, 1)
        add_relative("neck", student.levels[level], teacher.levels[level], BACKGROUND_WEIGHT + near)
        # A phantom of the student's counts as much as an object of the teacher's.
        either = torch.maximum(chances, student.locations[level].detach().float().sigmoid())
        add("locations", student.locations[level], logits, either**1.5 / (found.square().sum() + LEAST_MASS))
        add("edges", student.edges[level], teacher.edges[level], found**3 / (found.pow(3).sum() + LEAST_MASS))
    add_relative("class", student.classes, teacher.classes, BACKGROUND_WEIGHT + covered)
    add_relative("box", student.boxes, teacher.boxes, covered)
    assert student.reid is not None and teacher.reid is not None
    add_relative("reid", student.reid, teacher.reid, covered)
    return parts
