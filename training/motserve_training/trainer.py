"""Training PSMOT: all of it, or its embedding alone."""

from pathlib import Path

import numpy as np
import torch
from pydantic import ValidationError

from motserve_engines.errors import first_problem
from motserve_training.config import NetworkConfig, TrainingConfig
from motserve_training.data.batches import Batch, Batches
from motserve_training.data.crops import CropMaker
from motserve_training.errors import TrainingError
from motserve_training.loop import TrainingLoop, find_checkpoint, write_calibration_pictures
from motserve_training.losses.embedding import EmbeddingLoss
from motserve_training.losses.joint import JointLoss
from motserve_training.losses.regions import SHAKES, sample_regions
from motserve_training.network.psmot import Psmot
from motserve_training.network.regions import pool_plain
from motserve_training.weights import read_network, transfer


class Trainer(TrainingLoop):
    """One run of PSMOT."""

    _network: Psmot

    def __init__(self, config: TrainingConfig, data: Path, run: Path, device: torch.device) -> None:
        resumed = find_checkpoint(run)
        source = None if resumed or config.start_from in ("imagenet", "scratch") else read_network(config.start_from)
        config = _inheriting(config, resumed.config.network if resumed else source and source.config)
        if config.embedding_only and not config.network.reid_trunk:
            raise TrainingError("embedding_only needs network.reid_trunk")
        maker, random = CropMaker(config, data, scratch=run / "frames"), np.random.default_rng(0)

        torch.manual_seed(config.schedule.seed)
        gains_a_trunk = source is not None and config.network.reid_trunk and not source.config.reid_trunk
        network = Psmot(config.network, pretrained=not resumed and (config.start_from == "imagenet" or gains_a_trunk))
        if source:
            transfer(source, network)
        self._embedding_only, count, shape = config.embedding_only, len(maker.identities), config.network
        loss = EmbeddingLoss(count, shape.embedding_size) if config.embedding_only else JointLoss(shape, count)
        super().__init__(config, run, device, Batches(maker, config.schedule), network, loss, resumed)
        # Two crops side by side are about the shape of a camera's frame.
        write_calibration_pictures(run, lambda _: np.hstack([crop.image for crop in maker.make(2, random)]))

    def _freeze(self) -> None:
        super()._freeze()
        for name, module in self._network.named_children():
            if self._embedding_only and not name.startswith("reid_"):
                module.requires_grad_(False).eval()

    def _measure(self, batch: Batch) -> tuple[torch.Tensor, dict[str, float]]:
        network = self._network
        # The grids take turns: their heads are single layers, and everything under them learns at every step.
        grid = network.config.grids[self.step % len(network.config.grids)]
        with self._mixed_precision():
            maps = network.embed(batch.frames) if self._embedding_only else network(batch.frames, grid)
        if not self._embedding_only:
            return self._loss(maps, batch, grid)
        regions = sample_regions(batch, grid, list(batch.boxes[:, :0]), SHAKES[:1]).embedded()
        return self._loss(pool_plain(maps.float(), regions.rows, grid, network.config.stride), regions)


def _inheriting(config: TrainingConfig, earlier: object) -> TrainingConfig:
    """What a recipe leaves unsaid about the network is as in the model or the run that it carries on from."""
    if not isinstance(earlier, NetworkConfig):
        return config
    network = earlier.model_dump() | config.network.model_dump(exclude_unset=True)
    try:
        return TrainingConfig.model_validate(dict(config) | {"network": network})
    except ValidationError as error:
        raise TrainingError(f"the recipe does not fit its starting network: {first_problem(error)}") from error
