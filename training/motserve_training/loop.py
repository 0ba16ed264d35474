"""The training loop that every network shares. It carries on from its run's last checkpoint."""

import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from motserve_training.checkpoints import CALIBRATION_FOLDER, CHECKPOINT_FILE, AnyConfig, Checkpoint
from motserve_training.config import ScheduleConfig
from motserve_training.errors import TrainingError
from motserve_training.muon import MuonAdamW

LARGEST_GRADIENT_NORM = 10.0
CALIBRATION_PICTURES = 32


def rate_share(step: int, schedule: ScheduleConfig) -> float:
    """The share of the full learning rate at a step."""
    return min((step + 1) / schedule.warm_up_steps, 1, (1 - step / schedule.steps) / schedule.decay_share)


def choose_device(name: str) -> torch.device:
    """The named device; "auto" is the GPU if there is one."""
    try:
        return torch.empty(0, device=name.replace("auto", "cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError) as error:
        raise TrainingError(f"cannot train on the device {name!r}: {str(error).splitlines()[0]}") from error


def find_checkpoint(run: Path) -> Checkpoint | None:
    """The checkpoint to resume from, if the run's folder has one."""
    return Checkpoint.read(run) if (run / CHECKPOINT_FILE).exists() else None


def starting_point(run: Path, asked: str | None) -> str | None:
    """What a run starts from. One that is resumed keeps its own, which a pruning run still needs as its teacher."""
    resumed = find_checkpoint(run)
    if resumed and asked not in (None, resumed.config.start_from):
        raise TrainingError(f"{run} holds a run from {resumed.config.start_from}, not {asked}: choose another folder")
    return resumed.config.start_from if resumed else asked


def write_calibration_pictures(run: Path, make_picture: Callable[[int], np.ndarray]) -> None:
    """Saves the pictures from which export measures the INT8 ranges."""
    folder = run / CALIBRATION_FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(CALIBRATION_PICTURES):
        cv2.imwrite(str(folder / f"{number}.jpg"), make_picture(number))


class TrainingLoop(ABC):
    """One run: its data, its network and how far it has come. `loss` holds what learns but is not served."""

    def __init__(
        self,
        config: AnyConfig,
        run: Path,
        device: torch.device,
        batches: Dataset,
        network: nn.Module,
        loss: nn.Module,
        resumed: Checkpoint | None,
    ) -> None:
        self._config, self._run, self._device, self._batches = config, run, device, batches
        self._network, self._loss = network, loss.to(device)
        self._make_ready()
        self.step = 0
        if resumed:
            self._resume(resumed)

    def run(self, workers: int = 0) -> Iterator[dict[str, float]]:
        """Trains to the schedule's end, yielding each step's losses. `workers` processes compose the crops."""
        saved_at = time.monotonic()
        steps = range(self.step, self._config.schedule.steps)
        for batch in DataLoader(self._batches, batch_size=None, sampler=steps, num_workers=workers):
            losses = self._learn(batch.to(self._device))
            self.step += 1
            if self.step == steps.stop or time.monotonic() - saved_at > self._config.checkpoint_seconds:
                self.save()
                saved_at = time.monotonic()
            yield losses

    def save(self) -> None:
        """Writes the checkpoint."""
        states = {name: part.state_dict() for name, part in self._parts().items()}
        Checkpoint(self._config, self.step, states).write(self._run)

    def _make_ready(self) -> None:
        """Readies the network's present layers for learning, with a new optimiser."""
        self._network.to(self._device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self._freeze()
        normalised = any(isinstance(module, nn.BatchNorm2d) for module in self._network.modules())
        self._optimiser = MuonAdamW(self._parameter_groups(), relative=not normalised, betas=(0.9, 0.99), fused=True)

    def _parts(self) -> dict[str, torch.nn.Module | torch.optim.Optimizer]:
        return {"network": self._network, "loss": self._loss, "optimiser": self._optimiser}

    def _resume(self, checkpoint: Checkpoint) -> None:
        if checkpoint.config.network != self._config.network:
            raise TrainingError(f"{self._run} holds a run of another network or other classes: choose another folder")
        if checkpoint.step > self._config.schedule.steps:
            raise TrainingError(f"{self._run} has taken {checkpoint.step} steps: give --steps at least that")
        try:
            for name, part in self._parts().items():
                part.load_state_dict(checkpoint.states[name])
        except (RuntimeError, ValueError) as error:
            raise TrainingError(f"{self._run} holds a run on other data or layers: choose another folder") from error
        self.step = checkpoint.step

    def _freeze(self) -> None:
        modules = dict(self._network.get_submodule("trunk").named_children())
        frozen = self._config.schedule.frozen
        for name in self._frozen_by_default() if frozen is None else frozen:
            if name not in modules:
                raise TrainingError(f"schedule.frozen names {name!r}, but the trunk has: {', '.join(modules)}")
            modules[name].requires_grad_(False).eval()

    def _frozen_by_default(self) -> Iterable[str]:
        """Freezing these saves a quarter of a step."""
        return "conv1", "bn1", "layer1"

    def _parameter_groups(self) -> list[dict[str, object]]:
        """The trunk learns at its own rate, only convolutions' weights decay, and Muon takes no head's."""
        groups, schedule = defaultdict(list), self._config.schedule
        for name, parameter in (*self._network.named_parameters(), *self._loss.named_parameters()):
            if parameter.requires_grad:
                muon = schedule.optimiser == "muon" and parameter.ndim == 4 and "head" not in name.partition(".")[0]
                groups[name.startswith("trunk."), parameter.ndim == 4, muon].append(parameter)
        return [
            {"params": members, "in_trunk": in_trunk, "weight_decay": schedule.weight_decay * decays, "muon": muon}
            for (in_trunk, decays, muon), members in groups.items()
        ]

    @abstractmethod
    def _measure(self, batch: Any) -> tuple[Tensor, dict[str, float]]:
        """The loss to descend, and the figures to report."""

    def _learn(self, batch: Any) -> dict[str, float]:
        schedule = self._config.schedule
        torch.manual_seed(schedule.seed + self.step)
        for group in self._optimiser.param_groups:
            full_rate = schedule.trunk_rate if group["in_trunk"] else schedule.head_rate
            group["lr"] = full_rate * rate_share(self.step, schedule)
        joint, losses = self._measure(batch)
        self._optimiser.zero_grad()
        joint.backward()
        if not torch.nn.utils.clip_grad_norm_(self._network.parameters(), LARGEST_GRADIENT_NORM).isfinite():
            raise TrainingError(f"training diverged at step {self.step}: lower the schedule's rates and run it again")
        self._optimiser.step()
        return losses
