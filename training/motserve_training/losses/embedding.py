"""The losses of an embedding that learns alone."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from motserve_training.losses.regions import Regions, cosine_softmax_loss
from motserve_training.network.regions import masked_mean

TEMPERATURE = 0.08


def contrastive_loss(embeddings: Tensor, identities: Tensor) -> Tensor:
    """Each unit embedding must pick its identity's other views, if it has any, out of the whole batch."""
    itself = torch.eye(len(embeddings), dtype=torch.bool, device=embeddings.device)
    same = (identities[:, None] == identities) & ~itself
    choices = functional.log_softmax((embeddings @ embeddings.T / TEMPERATURE).masked_fill(itself, -1e4), dim=1)
    views = same.sum(dim=1)
    return -((choices * same).sum(dim=1) / views.clamp(min=1)).sum() / views.count_nonzero().clamp(min=1)


class EmbeddingLoss(nn.Module):
    """Line-ups show each identity often enough for its class weights to be learned, as the paper has them."""

    def __init__(self, identity_count: int, embedding_size: int) -> None:
        super().__init__()
        self.classes = nn.Parameter(0.03 * torch.randn(max(identity_count, 1), embedding_size))

    def forward(self, bins: Tensor, regions: Regions) -> tuple[Tensor, dict[str, float]]:
        """Takes pooled embeddings (R, E, K·K). Returns the loss to descend, and its parts for the log."""
        embeddings = functional.normalize(masked_mean(bins, regions.visibility))
        identity = cosine_softmax_loss(embeddings, functional.normalize(self.classes), regions.identities)
        contrast = contrastive_loss(embeddings, regions.identities)
        return identity + contrast, {"identity": identity.item(), "contrast": contrast.item()}


class ImitationLoss(nn.Module):
    """Distillation: each bin must equal the teacher's, and each region's embedding must point the same way."""

    def forward(self, bins: Tensor, taught: Tensor, regions: Regions) -> tuple[Tensor, dict[str, float]]:
        """Takes the network's and the teacher's pooled embeddings (R, E, K·K). Returns as `EmbeddingLoss` does."""
        error = (bins - taught).square().sum() / taught.square().sum().clamp(min=1e-6)
        ours, theirs = masked_mean(bins, regions.visibility), masked_mean(taught, regions.visibility)
        cosines = functional.cosine_similarity(ours, theirs)
        angle = (1 - cosines).sum() / max(len(cosines), 1)
        return error + 2 * angle, {"bins": error.item(), "angle": angle.item()}
