"""The joint loss (equation 2)."""

import torch
from torch import Tensor, nn

from motserve_training.config import NetworkConfig
from motserve_training.data.batches import Batch
from motserve_training.losses.anchors import edge_anchor_loss, guided_anchor_loss
from motserve_training.losses.regions import IdentityLoss, best_proposals, box_loss, class_loss, sample_regions
from motserve_training.network.psmot import DenseMaps
from motserve_training.network.regions import AnchorCells, by_anchor, pool_plain, pool_position_sensitive

# Learned weights bring every task to the same scale. These then say how much each matters.
PRIORITIES = {"anchors": 2.8, "class": 1.0, "box": 0.3, "identity": 3.5}
# Each task's uncertainty starts near the log of its loss in early training, where it would settle.
FIRST_UNCERTAINTIES = (0.0, -0.7, -0.5, 2.0)


class JointLoss(nn.Module):
    """The four tasks' losses, balanced by learned uncertainties."""

    def __init__(self, config: NetworkConfig, identity_count: int) -> None:
        super().__init__()
        self._stride = config.stride
        self._anchor_loss = edge_anchor_loss if config.anchors == "edges" else guided_anchor_loss
        self.identity_loss = IdentityLoss(identity_count, config.embedding_size)
        self.uncertainties = nn.Parameter(torch.tensor(FIRST_UNCERTAINTIES))

    def forward(self, maps: DenseMaps, batch: Batch, grid: int) -> tuple[Tensor, dict[str, float]]:
        """The loss to descend, and each task's own for the log."""
        stride = self._stride
        cells = AnchorCells.of(maps.locations, stride)
        logits, anchors = by_anchor(maps.locations), cells.boxes(maps.edges, stride)
        regions = sample_regions(batch, grid, best_proposals(logits.amax(dim=2), anchors))
        regressed, embedded, identity = regions.regressed(), regions.embedded(), logits.new_zeros(())
        if maps.reid is not None:
            identity = self.identity_loss(pool_plain(maps.reid, embedded.rows, grid, stride), embedded)
        losses = torch.stack(
            [
                self._anchor_loss(logits, anchors, cells, batch, stride),
                class_loss(pool_position_sensitive(maps.classes, regions.rows, grid, stride), regions),
                box_loss(pool_position_sensitive(maps.boxes, regressed.rows, grid, stride), regressed),
                identity,
            ]
        )
        # A task with no example in this batch would otherwise drive its uncertainty down without end.
        priorities = losses.new_tensor(list(PRIORITIES.values())) * (losses > 0)
        joint = priorities @ (losses * torch.exp(-self.uncertainties) + self.uncertainties) / 2
        return joint, dict(zip(PRIORITIES, losses.tolist(), strict=True))
