"""Running the networks that don't learn in the loader, in INT8 as a CPU serves them.

On a CPU, a large trunk in PyTorch costs more than all the rest of a step.
"""

import io
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import zstandard
from torch import Tensor, nn
from torch.utils.data import Dataset

from motserve_engines.cache import Cache
from motserve_engines.calibration import store_ranges
from motserve_engines.folders import RANGES_FILE
from motserve_engines.graphs.graph import Graph
from motserve_engines.runtimes.network import Network, RuntimeOptions, usable_cores
from motserve_engines.runtimes.open_vino import open_network
from motserve_training.data.batches import Batch
from motserve_training.graph import to_onnx
from motserve_training.network.blocks import standardise
from motserve_training.network.pyramid import LEVELS

FEATURE_FOLDER = "features"
CALIBRATION_BATCHES = 4
BYTE_STEPS = 255

MapsOf = Callable[[Any, Tensor], list[Tensor]]


class _Part(nn.Module):
    """Takes frames, and gives maps with their channels last."""

    def __init__(self, network: nn.Module, maps_of: MapsOf) -> None:
        super().__init__()
        self.network, self._maps_of = network, maps_of

    def forward(self, frames: Tensor) -> list[Tensor]:
        return [maps.permute(0, 2, 3, 1) for maps in self._maps_of(self.network, standardise(frames))]


def last_levels(trunk: nn.Module, standardised: Tensor) -> list[Tensor]:
    return trunk(standardised)[-LEVELS:]


class _Int8:
    """A part's INT8 graphs, which are calibrated on a run's first batches and kept in a folder."""

    def __init__(self, part: _Part, batches: Dataset[Batch], folder: Path) -> None:
        self._part, self._folder = part, folder
        self._networks: dict[tuple[int, ...], Network] = {}
        with torch.no_grad():
            self._outputs = [f"maps_{n}" for n in range(len(part.eval()(torch.zeros(1, 64, 64, 3, dtype=torch.uint8))))]
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / RANGES_FILE).exists():
            frames = [frame[None].numpy() for step in range(CALIBRATION_BATCHES) for frame in batches[step].frames]
            rows = [{"frames": frame} for frame in frames if frame.shape == frames[0].shape]
            store_ranges(self._graph_file(frames[0]), None, rows, folder)

    def __call__(self, frames: Tensor) -> list[Tensor]:
        outputs = self._network_for(frames[:1].numpy()).run({"frames": frames.numpy()})
        return [torch.from_numpy(outputs[name]) for name in self._outputs]

    def _network_for(self, frame: np.ndarray) -> Network:
        """Each loader's process opens its own, with one thread, for each shape of crop."""
        if frame.shape not in self._networks:
            ranges = self._folder / RANGES_FILE
            graph = Graph(self._graph_file(frame), {"frames": frame}, Cache(self._folder), ranges=ranges)
            self._networks[frame.shape] = open_network(graph, RuntimeOptions(workers=usable_cores()))
        return self._networks[frame.shape]

    def _graph_file(self, frame: np.ndarray) -> Path:
        file = self._folder / f"{frame.shape[2]}x{frame.shape[1]}.onnx"
        if not file.exists():
            partial = file.with_suffix(f".{os.getpid()}")
            onnx.save(to_onnx(self._part, {"frames": torch.from_numpy(frame)}, self._outputs), partial, "protobuf")
            partial.replace(file)
        return file


class BatchesWithFeatures(Dataset[Batch]):
    """A run's batches, with what `maps_of` makes of the network and their standardised frames."""

    def __init__(self, batches: Dataset[Batch], network: nn.Module, maps_of: MapsOf, folder: Path) -> None:
        self._batches, self._int8 = batches, _Int8(_Part(network, maps_of), batches, folder)

    def __getitem__(self, step: int) -> Batch:
        batch = self._batches[step]
        return replace(batch, features=tuple(maps.permute(0, 3, 1, 2) for maps in self._int8(batch.frames)))


class StoredFeatures(Dataset[Batch]):
    """A run's batches with the trunk's levels in place of their frames. Step `count` starts the second pass."""

    def __init__(self, batches: Dataset[Batch], trunk: nn.Module, count: int, folder: Path) -> None:
        self._batches, self._count, self._folder = batches, count, folder
        self._trunk = _Int8(_Part(trunk, last_levels), batches, folder)

    def __getitem__(self, step: int) -> Batch:
        number, cache = step % self._count, Cache(self._folder)
        stored = cache.read(f"{number}.batch") or cache.store(f"{number}.batch", self._compute(number))
        fields = torch.load(io.BytesIO(zstandard.decompress(stored)), weights_only=True)
        levels = zip(fields.pop("levels"), fields.pop("scales"), strict=True)
        return Batch(**fields, features=tuple(level.float().mul_(scale).permute(0, 3, 1, 2) for level, scale in levels))

    def _compute(self, number: int) -> bytes:
        batch = self._batches[number]
        levels = self._trunk(batch.frames)
        scales = [level.max().clamp(min=1e-6) / BYTE_STEPS for level in levels]
        levels = [level.div_(scale).round_().byte() for level, scale in zip(levels, scales, strict=True)]
        fields = {name: value for name, value in vars(batch).items() if name != "features"}
        file = io.BytesIO()
        torch.save(fields | {"frames": torch.empty(0), "levels": levels, "scales": scales}, file)
        return zstandard.compress(file.getbuffer(), 1)
