"""A run's folder: the checkpoint from which training resumes and a model is exported."""

import json
import os
import pickle
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from motserve_training.config import TrainingConfig
from motserve_training.errors import NotACheckpointError, TrainingError
from motserve_training.fine_match.config import FineMatchConfig

CHECKPOINT_FILE = "checkpoint.pt"
FORMAT = 1
# Pictures like those trained on, from which export measures the INT8 ranges.
CALIBRATION_FOLDER = "calibration"

AnyConfig = TrainingConfig | FineMatchConfig


def parse_config(table: dict[str, Any]) -> AnyConfig:
    """A configuration is PSMOT's unless it states another `kind`."""
    return (FineMatchConfig if "kind" in table else TrainingConfig).model_validate(table)


@dataclass(frozen=True)
class Checkpoint:
    """A run after `step` steps. `states` has the state of its network, loss and optimiser, by those names."""

    config: AnyConfig
    step: int
    states: dict[str, Any]

    def write(self, run: Path) -> None:
        """Replaces the run's checkpoint in one move, so that a kill leaves the old one or the new."""
        partial = run / f"{CHECKPOINT_FILE}.part"
        with partial.open("wb") as file:
            torch.save(
                {"format": FORMAT, "config": self.config.model_dump_json(), "step": self.step} | self.states, file
            )
            file.flush()
            os.fsync(file.fileno())
        partial.replace(run / CHECKPOINT_FILE)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Reads a checkpoint, given its file or its run's folder. No code in it is run."""
        if path.is_dir() and not (path / CHECKPOINT_FILE).exists():
            raise NotACheckpointError(f"{path} is a folder with no {CHECKPOINT_FILE}")
        path = path / CHECKPOINT_FILE if path.is_dir() else path
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            try:
                saved = torch.load(file, "cpu", weights_only=True)
                if (version := saved.pop("format")) != FORMAT:
                    raise TrainingError(f"{path} has format {version}, and this version reads format {FORMAT}")
                return cls(parse_config(json.loads(saved.pop("config"))), saved.pop("step"), saved)
            except (pickle.PickleError, EOFError, OSError, RuntimeError, LookupError, TypeError, ValueError) as error:
                raise NotACheckpointError(f"{path} is not a checkpoint of ours, but {_contents(path)}") from error


def _contents(path: Path) -> str:
    try:
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    except (pickle.PickleError, EOFError, OSError, RuntimeError, ValueError):
        return "a damaged file, or one that PyTorch did not write"
    return f"a pickle that would run {', '.join(sorted(names)[-3:])}" if names else "PyTorch data of another layout"
