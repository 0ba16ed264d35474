"""The first stage's loss (equation 3): which cells hold an object, and each one's shape.

B is the batch, N the anchors, G the objects of a crop, L the locations of a cell: one, or one for each class.
"""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss, sigmoid_focal_loss

from motserve_training.data.batches import Batch
from motserve_training.data.canvas import IGNORE
from motserve_training.network.regions import AnchorCells, centres_and_sizes

CELLS_PER_OBJECT = 8
GIOU_WEIGHT = 3.5
# In a set with missing labels, a cell that scores above this is taken for one of them.
PROBABLY_UNLABELLED = 0.25
# A level that has a coarser one takes objects whose longer side is up to this many of its cells.
LONGEST_SIDE_IN_CELLS = 12
# Guided Anchoring's figures: the central shares of a box that are positive and ignored, and the shape loss's weight.
POSITIVE_SHARE, IGNORED_SHARE, SHAPE_WEIGHT = 0.2, 0.5, 0.1


def _offsets_from_centres(batch: Batch, centres: Tensor, least_size: float) -> Tensor:
    """How far each cell is from each object's centre along x and y, where 1 is the box's edge: (B, G, N, 2)."""
    middles, sizes = centres_and_sizes(batch.boxes)
    return 2 * (centres - middles[:, :, None]).abs() / sizes.clamp(min=least_size)[:, :, None]


def _teaching_cells(batch: Batch, centres: Tensor, scores: Tensor) -> Tensor:
    """The cells that may be taught as background: (B, N, L)."""
    certainty = batch.certainty[:, centres[:, 1].long(), centres[:, 0].long()]
    labelled = batch.labelled[certainty.long()]
    labelled = labelled if scores.shape[2] > 1 else labelled.all(dim=2, keepdim=True)
    return (certainty != IGNORE)[..., None] & (labelled | (scores <= PROBABLY_UNLABELLED))


def _own_locations(batch: Batch, logits: Tensor) -> Tensor:
    """Which of a cell's locations answers for each object, as one-hot rows: (B, G, L)."""
    return functional.one_hot(batch.class_ids.clamp(max=logits.shape[2] - 1), logits.shape[2]).float()


def _fitting_levels(batch: Batch, cells: AnchorCells, stride: int) -> Tensor:
    """The anchors whose level is coarse enough for each object: (B, G, N)."""
    longest = centres_and_sizes(batch.boxes)[1].amax(dim=2, keepdim=True)
    return (longest <= LONGEST_SIDE_IN_CELLS * stride * cells.scales) | (cells.scales == cells.scales[-1])


def _matched_boxes(batch: Batch, owners: Tensor, positive: Tensor) -> Tensor:
    return batch.boxes[positive.nonzero()[:, 0], owners[positive]]


def edge_anchor_loss(logits: Tensor, anchors: Tensor, cells: AnchorCells, batch: Batch, stride: int) -> Tensor:
    """Our loss. An object's positives are its best cells among those where it shows; a score learns its box's IoU."""
    with torch.no_grad():
        scores, centres, own = logits.sigmoid(), cells.centres, _own_locations(batch, logits)
        overlaps = torch.stack([box_iou(*pair) for pair in zip(batch.boxes, anchors, strict=True)])
        offsets = _offsets_from_centres(batch, centres, least_size=stride)
        frames, objects = torch.meshgrid(
            *(torch.arange(n).to(logits.device) for n in overlaps.shape[:2]), indexing="ij"
        )
        eligible = (offsets <= 1).all(dim=3) & batch.shows(centres, frames, objects) & batch.present[..., None]
        eligible &= _fitting_levels(batch, cells, stride)
        beliefs = own @ scores.pow(0.3).transpose(1, 2)
        merit = eligible * (overlaps + 0.01) ** 3 * beliefs * torch.exp(-offsets.square().sum(dim=3))
        chosen = eligible & (merit >= merit.topk(CELLS_PER_OBJECT, dim=2).values[..., -1:])
        quality, owners = (overlaps * chosen).max(dim=1)
        positive = quality > 0
        targets = quality[..., None] * own.take_along_dim(owners[..., None], dim=1)
        taught = (targets > 0) | _teaching_cells(batch, centres, scores)
        # Early on every overlap is poor, and the floor keeps the shapes learning at full speed.
        weights = quality[positive].clamp(min=0.3)

    cross_entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    location = (cross_entropy * (logits.sigmoid() - targets).square())[taught].sum()
    shape = generalized_box_iou_loss(anchors[positive], _matched_boxes(batch, owners, positive)) @ weights
    return (location + GIOU_WEIGHT * shape) / weights.sum().clamp(min=1)


def guided_anchor_loss(logits: Tensor, anchors: Tensor, cells: AnchorCells, batch: Batch, stride: int) -> Tensor:
    """The paper's loss: focal on each object's central cells, and the bounded IoU of equation 4 on their shapes."""
    # The least size makes the positive region a cell wide, so that no object goes without one.
    offsets = _offsets_from_centres(batch, cells.centres, least_size=stride / POSITIVE_SHARE).amax(dim=3)
    nearest, owners = offsets.masked_fill(~batch.present[..., None], torch.inf).min(dim=1)
    positive = nearest <= POSITIVE_SHARE
    targets = positive[..., None] * _own_locations(batch, logits).take_along_dim(owners[..., None], dim=1)
    background = (nearest > IGNORED_SHARE)[..., None] & _teaching_cells(batch, cells.centres, logits.sigmoid())
    location = sigmoid_focal_loss(logits, targets)[(targets > 0) | background].sum()
    ratios = centres_and_sizes(anchors[positive])[1] / centres_and_sizes(_matched_boxes(batch, owners, positive))[1]
    shape = functional.smooth_l1_loss(torch.minimum(ratios, 1 / ratios), torch.ones_like(ratios), reduction="sum")
    return (location + SHAPE_WEIGHT * shape) / positive.sum().clamp(min=1)
