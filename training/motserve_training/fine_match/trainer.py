"""Episodic training. E is a batch's episodes, V the views of an object and W the objects of an episode."""

from pathlib import Path

import torch
from torch import Tensor, nn

from motserve_engines.fine_match.crops import CROP_SIDE
from motserve_training.errors import TrainingError
from motserve_training.fine_match.config import FineMatchConfig
from motserve_training.fine_match.episodes import EpisodeMaker, Episodes
from motserve_training.fine_match.network import FineMatch, summarise
from motserve_training.loop import TrainingLoop, find_checkpoint, write_calibration_pictures
from motserve_training.losses.embedding import contrastive_loss
from motserve_training.precision import mixed_precision
from motserve_training.weights import read_matcher

RELATION_WEIGHT = 4.0


def relation_loss(similarities: Tensor, same: Tensor) -> Tensor:
    """The paper's squared error. Matches weigh as much as all the others, so 0.5 means "no evidence either way"."""
    errors = (similarities - same.float()) ** 2
    return (errors[same].mean() + errors[~same].mean()) / 2


class FineMatchTrainer(TrainingLoop):
    """One run of Fine-Match."""

    _network: FineMatch

    def __init__(self, config: FineMatchConfig, data: Path, run: Path, device: torch.device) -> None:
        resumed = find_checkpoint(run)
        maker = EpisodeMaker(config, data, scratch=run / "frames")
        torch.manual_seed(config.schedule.seed)
        network = FineMatch(config.network, pretrained=not resumed and config.start_from == "imagenet")
        if not resumed and config.start_from not in ("imagenet", "scratch"):
            network = read_matcher(config.start_from)
            if network.config != config.network:
                raise TrainingError("the model to start from has another [network] than the configuration")
        elif config.relation_only and not resumed:
            raise TrainingError("relation_only needs a trained model to start from")
        self._relation_only = config.relation_only
        super().__init__(config, run, device, maker, network, nn.Module(), resumed)
        write_calibration_pictures(run, lambda number: maker[number].crops[0, 0, 0].numpy())

    def _freeze(self) -> None:
        super()._freeze()
        if self._relation_only:
            self._network.requires_grad_(False).eval()
            self._network.relation.requires_grad_(True).train()

    def _measure(self, batch: Episodes) -> tuple[Tensor, dict[str, float]]:
        episodes, views, ways = batch.crops.shape[:3]
        with mixed_precision(self._device):
            maps = self._network(batch.crops.reshape(-1, CROP_SIDE, CROP_SIDE, 3))
        contrast = contrastive_loss(summarise(maps), batch.identities.repeat(1, views).flatten())

        # A one-shot and a two-shot task from each episode, since a track's map is first one view and then a blend.
        first, second, third = maps.unflatten(0, (episodes, views, ways)).unbind(dim=1)
        supports, queries = torch.cat([first, (first + second) / 2]), torch.cat([second, third])
        rows = torch.arange(2 * episodes * ways, device=maps.device)
        pairs = (rows[:, None] // ways == rows // ways).nonzero().T
        with mixed_precision(self._device):
            logits = self._network.relation(supports.flatten(0, 1), queries.flatten(0, 1), pairs).float().flatten()
        relation = relation_loss(logits.sigmoid(), pairs[0] == pairs[1])

        picked = logits.view(-1, ways, ways).argmax(dim=1) == rows[:ways]
        report = {"contrast": contrast, "relation": relation, "accuracy": picked.float().mean()}
        return contrast + RELATION_WEIGHT * relation, {name: value.item() for name, value in report.items()}
