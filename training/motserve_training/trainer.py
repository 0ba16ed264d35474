"""Training PSMOT."""

from pathlib import Path

import numpy as np
import torch

from motserve_training.config import TrainingConfig
from motserve_training.data.batches import Batch, Batches
from motserve_training.data.crops import CropMaker
from motserve_training.loop import TrainingLoop, find_checkpoint, write_calibration_pictures
from motserve_training.losses.joint import JointLoss
from motserve_training.network.psmot import Psmot
from motserve_training.weights import read_network, transfer


class Trainer(TrainingLoop):
    """One run of PSMOT."""

    def __init__(self, config: TrainingConfig, data: Path, run: Path, device: torch.device) -> None:
        resumed = find_checkpoint(run, config)
        maker, random = CropMaker(config, data, scratch=run / "frames"), np.random.default_rng(0)
        # Two crops side by side are about the shape of a camera's frame.
        write_calibration_pictures(run, lambda _: np.hstack([maker.make(random).image for _ in range(2)]))

        torch.manual_seed(config.schedule.seed)
        network = Psmot(config.network, pretrained=not resumed and config.start_from == "imagenet")
        if not resumed and config.start_from not in ("imagenet", "scratch"):
            transfer(read_network(config.start_from), network)
        self._grids = config.network.grids
        loss = JointLoss(config.network, len(maker.identities))
        super().__init__(config, run, device, Batches(maker, config.schedule), network, loss, resumed)

    def _measure(self, batch: Batch) -> tuple[torch.Tensor, dict[str, float]]:
        # The grids take turns: their heads are single layers, and everything under them learns at every step.
        grid = self._grids[self.step % len(self._grids)]
        with self._mixed_precision():
            maps = self._network(batch.frames, grid)
        return self._loss(maps, batch, grid)
