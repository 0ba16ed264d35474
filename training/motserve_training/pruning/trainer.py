"""A run that prunes its starting network in rounds, while what is left learns from it and from the labels."""

from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor

from motserve_engines.cache import digest
from motserve_training.config import PruningConfig, TrainingConfig
from motserve_training.data.batches import Batch
from motserve_training.errors import TrainingError
from motserve_training.features import FEATURE_FOLDER, BatchesWithFeatures
from motserve_training.losses.distillation import residuals
from motserve_training.network.blocks import standardise
from motserve_training.network.channels import Channels
from motserve_training.network.pyramid import Features, PyramidPsmot
from motserve_training.precision import mixed_precision
from motserve_training.pruning.selection import prune
from motserve_training.trainer import Trainer
from motserve_training.weights import read_network


def rounds_of(pruning: PruningConfig, steps: int) -> list[tuple[int, float]]:
    """Each round's step, and the share of the cost that it leaves.

    Every round removes the same share. The first come in quick succession, since they lose little and steps are dear.
    """
    last = pruning.rounds - 1
    return [
        (
            int(pruning.step_share * (steps - 1) * (number / max(last, 1)) ** 3),
            pruning.cost_share ** ((number + 1) / (last + 1)),
        )
        for number in range(pruning.rounds)
    ]


def _all_features(network: PyramidPsmot, standardised: Tensor) -> list[Tensor]:
    return network.features(standardised).flat()


class PruningTrainer(Trainer):
    """The model that the run starts from is its teacher."""

    _network: PyramidPsmot
    _config: TrainingConfig

    def __init__(self, config: TrainingConfig, data: Path, run: Path, device: torch.device) -> None:
        teacher = read_network(config.start_from)
        if not isinstance(teacher, PyramidPsmot):
            raise TrainingError(f"pruning needs a network with pyramid_widths, and {config.start_from} has none")
        if teacher.config.classes != config.network.classes:
            raise TrainingError(f"pruning keeps the classes of {config.start_from}: {','.join(teacher.config.classes)}")
        super().__init__(config, data, run, device)
        assert config.pruning
        self._pruning, self._crops = config.pruning, self._batches
        self._full_cost = Channels(teacher).cost({})
        self._whole = teacher.requires_grad_(False).to(device)
        if device.type == "cpu":
            weights = digest(*(value.numpy().tobytes() for value in teacher.state_dict().values()))
            self._batches = BatchesWithFeatures(self._crops, teacher, _all_features, run / FEATURE_FOLDER / weights)

    def _frozen_by_default(self) -> Iterable[str]:
        return ()

    def _learn(self, batch: Batch) -> dict[str, float]:
        for step, share in rounds_of(self._pruning, self._config.schedule.steps):
            if step == self.step:
                self._prune(share * self._full_cost)
        return super()._learn(batch)

    def _prune(self, cost: float) -> None:
        torch.manual_seed(self._config.schedule.seed + self.step)
        channels = Channels(self._network.requires_grad_())
        batches = (self._crops[self.step + number] for number in range(self._pruning.measured_batches))
        prune(channels, cost, (partial(self._own_residuals, batch.to(self._device)) for batch in batches))
        self._network.config = self._network.config.model_copy(update={"widths": channels.widths})
        self._config = self._config.model_copy(update={"network": self._network.config})
        self._make_ready()

    def _own_residuals(self, batch: Batch) -> Iterable[Tensor]:
        features = self._features_of(self._network, batch)
        return chain(*residuals(features, Features.of([item.detach() for item in features.flat()]), batch).values())

    def _features_of(self, network: PyramidPsmot, batch: Batch) -> Features:
        with mixed_precision(self._device):
            return network.features(standardise(batch.frames))

    def _measure(self, batch: Batch) -> tuple[Tensor, dict[str, float]]:
        features, grid = self._features_of(self._network, batch), self._grid
        taught = Features.of(batch.features) if batch.features else self._features_of(self._whole, batch)
        parts = residuals(features, taught, batch).values()
        distance = torch.stack([item.square().sum() for item in chain(*parts)]).sum()
        with mixed_precision(self._device):
            maps = self._network.heads(features._replace(reid=None), grid)
        joint, losses = self._loss(maps, batch, grid)
        del losses["identity"]
        return distance + self._pruning.label_weight * joint, {"teacher": distance.item()} | losses
