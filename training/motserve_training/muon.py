"""Muon (Jordan et al. 2024) for convolutions. PyTorch's own takes only matrices, and always works in bfloat16."""

import math
from typing import Any

import torch
from torch import Tensor

from motserve_training.precision import mixed_precision

MOMENTUM = 0.95
NEWTON_SCHULZ_STEPS, NEWTON_SCHULZ_COEFFICIENTS = 5, (3.4445, -4.775, 2.0315)
ADAM_UPDATE_SIZE = 0.2  # Updates are scaled to about AdamW's root mean square, so that one rate serves both.
USUAL_WEIGHT_SIZE = 0.05  # A tensor of this root mean square takes the same steps, relative or not.


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with every singular value brought near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-12)
    with mixed_precision(matrix.device):
        for _ in range(NEWTON_SCHULZ_STEPS):
            gram = matrix @ matrix.T
            matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix


class MuonAdamW(torch.optim.AdamW):
    """Muon for the parameter groups that are marked "muon", and AdamW for the others.

    Without batch normalisation a tensor's size matters, so Muon's steps can be made `relative` to it.
    """

    def __init__(self, groups: list[dict[str, Any]], relative: bool = False, **options: Any) -> None:
        super().__init__(groups, **options)
        self._relative = relative

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in (group for group in self.param_groups if group.get("muon")):
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                state = self.state[weight]
                if not state:  # AdamW expects a step in every state that it loads.
                    state.update(step=torch.tensor(0.0), momentum=torch.zeros_like(weight))
                state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
                update = orthogonalised(weight.grad.lerp(state["momentum"], MOMENTUM).flatten(1))
                size = group["lr"] * ADAM_UPDATE_SIZE * math.sqrt(max(update.shape))
                if self._relative:
                    size *= float(weight.norm()) / math.sqrt(weight.numel()) / USUAL_WEIGHT_SIZE
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.reshape(weight.shape), alpha=size)
                weight.grad = None
        return super().step(closure)
