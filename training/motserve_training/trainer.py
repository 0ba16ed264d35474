"""The training loop, which carries on from its run's last checkpoint."""

import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader

from motserve_training.checkpoints import CALIBRATION_FOLDER, CHECKPOINT_FILE, Checkpoint
from motserve_training.config import ScheduleConfig, TrainingConfig
from motserve_training.data.batches import Batch, Batches
from motserve_training.data.crops import CropMaker
from motserve_training.errors import TrainingError
from motserve_training.losses.joint import JointLoss
from motserve_training.network.psmot import Psmot
from motserve_training.weights import read_network, transfer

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


class Trainer:
    """One run: its data, its network and how far it has come."""

    def __init__(self, config: TrainingConfig, data: Path, run: Path, device: torch.device) -> None:
        self._config, self._run, self._device = config, run, device
        resumed = Checkpoint.read(run) if (run / CHECKPOINT_FILE).exists() else None
        if resumed and resumed.config.network != config.network:
            raise TrainingError(f"{run} holds a run of another network or other classes: choose another folder")
        maker = CropMaker(config, data, scratch=run / "frames")
        self._batches = Batches(maker, config.schedule)
        self._write_calibration_pictures(maker)

        torch.manual_seed(config.schedule.seed)
        self._network = Psmot(config.network, pretrained=not resumed and config.start_from == "imagenet")
        if not resumed and config.start_from not in ("imagenet", "scratch"):
            transfer(read_network(config.start_from), self._network)
        self._network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self._freeze()
        self._loss = JointLoss(config.network, len(maker.identities)).to(device)
        self._optimiser = torch.optim.AdamW(self._parameter_groups(), betas=(0.9, 0.99), fused=True)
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

    def _parts(self) -> dict[str, torch.nn.Module | torch.optim.Optimizer]:
        return {"network": self._network, "loss": self._loss, "optimiser": self._optimiser}

    def _resume(self, checkpoint: Checkpoint) -> None:
        try:
            for name, part in self._parts().items():
                part.load_state_dict(checkpoint.states[name])
        except (RuntimeError, ValueError) as error:
            raise TrainingError(f"{self._run} holds a run on other data or layers: choose another folder") from error
        self.step = checkpoint.step

    def _freeze(self) -> None:
        modules = dict(self._network.trunk.named_children())
        for name in self._config.schedule.frozen:
            if name not in modules:
                raise TrainingError(f"schedule.frozen names {name!r}, but the trunk has: {', '.join(modules)}")
            modules[name].requires_grad_(False).eval()

    def _parameter_groups(self) -> list[dict[str, object]]:
        """The trunk learns at its own rate, and only convolutions' weights decay."""
        groups = defaultdict(list)
        for name, parameter in (*self._network.named_parameters(), *self._loss.named_parameters()):
            if parameter.requires_grad:
                groups[name.startswith("trunk."), parameter.ndim == 4].append(parameter)
        return [
            {"params": members, "in_trunk": in_trunk, "weight_decay": self._config.schedule.weight_decay * decays}
            for (in_trunk, decays), members in groups.items()
        ]

    def _write_calibration_pictures(self, maker: CropMaker) -> None:
        folder, random = self._run / CALIBRATION_FOLDER, np.random.default_rng(0)
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(CALIBRATION_PICTURES):
            # Two crops side by side are about the shape of a camera's frame.
            cv2.imwrite(str(folder / f"{number}.jpg"), np.hstack([maker.make(random).image for _ in range(2)]))

    def _learn(self, batch: Batch) -> dict[str, float]:
        schedule, grids = self._config.schedule, self._config.network.grids
        torch.manual_seed(schedule.seed + self.step)
        for group in self._optimiser.param_groups:
            full_rate = schedule.trunk_rate if group["in_trunk"] else schedule.head_rate
            group["lr"] = full_rate * rate_share(self.step, schedule)
        # The grids take turns: their heads are single layers, and everything under them learns at every step.
        grid = grids[self.step % len(grids)]
        with torch.autocast(self._device.type, torch.bfloat16, enabled=_has_fast_bfloat16(self._device)):
            maps = self._network(batch.frames, grid)
        joint, losses = self._loss(maps, batch, grid)
        self._optimiser.zero_grad()
        joint.backward()
        if not torch.nn.utils.clip_grad_norm_(self._network.parameters(), LARGEST_GRADIENT_NORM).isfinite():
            raise TrainingError(f"training diverged at step {self.step}: lower the schedule's rates and run it again")
        self._optimiser.step()
        return losses


def _has_fast_bfloat16(device: torch.device) -> bool:
    """Where the hardware lacks it, bfloat16 is emulated and far slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
