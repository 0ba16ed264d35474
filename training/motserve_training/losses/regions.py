"""The second stage's losses (equations 5 to 7), with each bin's visibility supervised. R counts the regions."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou, nms

from motserve_training.data.batches import Batch
from motserve_training.data.canvas import NO_IDENTITY
from motserve_training.network.regions import box_deltas, centres_and_sizes, masked_mean

PROPOSALS_CONSIDERED, PROPOSALS_PER_CROP, PROPOSAL_NMS = 200, 36, 0.7
# The spread of each shaken copy of a labelled box, as a share of its size. They stand in for MOTDT's predicted boxes.
SHAKES = (0.05, 0.18)
# A region turns from background into its object as their IoU rises over this range.
BACKGROUND_IOU, OBJECT_IOU = 0.42, 0.75
REGRESSED_IOU, EMBEDDED_IOU = 0.5, 0.65
SMALLEST_EMBEDDED_HEIGHT = 36
HARD_SHARE = 0.6
COSINE_SCALE, COSINE_MARGIN = 16.0, 0.1
CLEAR_SHARE, NEW_VIEW_WEIGHT = 0.6, 0.5


@dataclass(frozen=True)
class Regions:
    """Sampled regions, each with the object that it overlaps most."""

    rows: Tensor  # (R, 5): frame and box
    overlaps: Tensor  # (R,)
    boxes: Tensor  # (R, 4)
    class_ids: Tensor  # (R,)
    identities: Tensor  # (R,)
    visibility: Tensor  # (R, K·K)
    labelled: Tensor  # (R, classes): those whose every object has a box there
    proposed: Tensor  # (R,): whether the first stage gave it, or it is a shaken label

    def __getitem__(self, chosen: Tensor) -> "Regions":
        return Regions(*(value[chosen] for value in vars(self).values()))

    def regressed(self) -> "Regions":
        """The proposals that are close enough to their object to be moved onto it.

        A shaken label's error is plain to see and a proposal's is not, so shaken ones would teach it to move too far.
        """
        return self[self.proposed & (self.overlaps >= REGRESSED_IOU)]

    def embedded(self) -> "Regions":
        """Those that show enough of a known identity."""
        tall = self.boxes[:, 3] - self.boxes[:, 1] >= SMALLEST_EMBEDDED_HEIGHT
        known = (self.identities != NO_IDENTITY) & (self.visibility.amax(dim=1) > 0.5)
        return self[tall & known & (self.overlaps >= EMBEDDED_IOU)]


@torch.no_grad()
def best_proposals(logits: Tensor, anchors: Tensor) -> list[Tensor]:
    """The first stage's best boxes in each crop."""
    scores, cells = logits.topk(min(PROPOSALS_CONSIDERED, logits.shape[1]))
    candidates = anchors.take_along_dim(cells[..., None], dim=1)
    return [
        boxes[nms(boxes, beliefs, PROPOSAL_NMS)[:PROPOSALS_PER_CROP]]
        for boxes, beliefs in zip(candidates, scores, strict=True)
    ]


@torch.no_grad()
def sample_regions(batch: Batch, grid: int, proposals: Sequence[Tensor], shakes: Sequence[float] = SHAKES) -> Regions:
    """Each crop's proposals and shaken copies of its labels, less those on regions that teach nothing."""
    rows, matches, proposed = [], [], []
    for frame, present in enumerate(batch.present):
        labels = batch.boxes[frame, present]
        sizes = centres_and_sizes(labels)[1].repeat(1, 2)
        shaken = (labels + sizes * shake * torch.randn_like(labels).clamp(-2, 2) for shake in shakes)
        boxes = torch.cat([proposals[frame], *shaken])
        rows.append(functional.pad(boxes, (1, 0), value=frame))
        proposed.append(torch.arange(len(boxes), device=boxes.device) < len(proposals[frame]))
        matches.append(box_iou(boxes, batch.boxes[frame]).max(dim=1))
    regions = torch.cat(rows)
    overlaps, objects = (torch.cat(part) for part in zip(*matches, strict=True))
    frames, boxes = regions[:, 0].long(), regions[:, 1:]
    x, y = batch.pixels(centres_and_sizes(boxes)[0])
    labelled = batch.labelled[batch.certainty[frames, y, x].long()]
    taught = (overlaps > BACKGROUND_IOU) | labelled.any(dim=1)
    matched, visibility = (frames, objects), batch.bin_visibility(boxes, frames, objects, grid)
    return Regions(
        regions,
        overlaps,
        batch.boxes[matched],
        batch.class_ids[matched],
        batch.identities[matched],
        visibility,
        labelled,
        torch.cat(proposed),
    )[taught]


def class_loss(bins: Tensor, regions: Regions) -> Tensor:
    """Cross-entropy in every bin (R, C, K·K): a bin holds its region's object only where that shows.

    A region on no object may hold a class that its set leaves unlabelled. Of those regions, only the hardest count.
    """
    match = ((regions.overlaps - BACKGROUND_IOU) / (OBJECT_IOU - BACKGROUND_IOU)).clamp(0, 1)
    shown = match[:, None] * regions.visibility
    logs = bins.log_softmax(dim=1)
    own = logs[torch.arange(len(logs)), regions.class_ids + 1]
    allowed = functional.pad(~regions.labelled & (match == 0)[:, None], (1, 0), value=True)
    other = logs.masked_fill(~allowed[..., None], -torch.inf).logsumexp(dim=1)
    losses = -(shown * own + (1 - shown) * other).mean(dim=1)
    background = losses[match == 0]
    mined = torch.cat([losses[match > 0], background.topk(round(HARD_SHARE * len(background))).values])
    return mined.sum() / max(len(mined), 1)


def box_loss(bins: Tensor, regions: Regions) -> Tensor:
    """Smooth L1 on each bin's deltas (R, 4, K·K), since the mask that is served may keep any few of the bins."""
    wanted = box_deltas(regions.rows[:, 1:], regions.boxes)[..., None].expand_as(bins)
    return functional.smooth_l1_loss(bins, wanted, reduction="sum", beta=0.3) / max(bins.numel(), 1)


def cosine_softmax_loss(embeddings: Tensor, prototypes: Tensor, identities: Tensor) -> Tensor:
    """Equation 7 on unit vectors, with a margin."""
    cosines = embeddings @ prototypes.T
    margins = torch.zeros_like(cosines).scatter_(1, identities[:, None], COSINE_MARGIN)
    loss = functional.cross_entropy(COSINE_SCALE * (cosines - margins), identities, reduction="sum")
    return loss / max(len(embeddings), 1)


class IdentityLoss(nn.Module):
    """Classifies the masked embedding among the training identities, by cosine.

    An identity's prototype is the running mean of its clear views. Each comes up too rarely for one to be learned.
    """

    prototypes: Tensor

    def __init__(self, identity_count: int, embedding_size: int) -> None:
        super().__init__()
        self.register_buffer("prototypes", torch.zeros(max(identity_count, 1), embedding_size))

    def forward(self, bins: Tensor, regions: Regions) -> Tensor:
        """Takes pooled embeddings (R, E, K·K)."""
        embeddings = functional.normalize(masked_mean(bins, regions.visibility))
        loss = cosine_softmax_loss(embeddings, self.prototypes, regions.identities)
        clear = regions.visibility.mean(dim=1) > CLEAR_SHARE
        views = torch.zeros_like(self.prototypes).index_add_(0, regions.identities[clear], embeddings.detach()[clear])
        self.prototypes = functional.normalize(self.prototypes + NEW_VIEW_WEIGHT * functional.normalize(views))
        return loss
