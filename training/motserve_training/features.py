"""A frozen trunk's features, computed once in INT8 as a CPU serves them, and stored for the run's later passes.

On a CPU the trunk costs more than all the rest of a step.
"""

import io
import os
from pathlib import Path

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
from motserve_training.data.batches import Batch, Batches
from motserve_training.graph import to_onnx
from motserve_training.network.blocks import standardise

LEVELS = ("stride_8", "stride_16", "stride_32")
CALIBRATION_BATCHES = 4
BYTE_STEPS = 255


class _Levels(nn.Module):
    def __init__(self, trunk: nn.Module) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, frames: Tensor) -> list[Tensor]:
        return [level.permute(0, 2, 3, 1) for level in self.trunk(standardise(frames))[-len(LEVELS) :]]


class StoredFeatures(Dataset[Batch]):
    """A run's batches with the trunk's levels in place of their frames. Step `count` starts the second pass."""

    def __init__(self, batches: Batches, trunk: nn.Module, count: int, folder: Path) -> None:
        self._batches, self._levels, self._count, self._folder = batches, _Levels(trunk), count, folder
        self._networks: dict[tuple[int, ...], Network] = {}
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / RANGES_FILE).exists():
            frames = [frame[None].numpy() for step in range(CALIBRATION_BATCHES) for frame in batches[step].frames]
            rows = [{"frames": frame} for frame in frames if frame.shape == frames[0].shape]
            store_ranges(self._graph_file(frames[0]), None, rows, folder)

    def __getitem__(self, step: int) -> Batch:
        number, cache = step % self._count, Cache(self._folder)
        stored = cache.read(f"{number}.batch") or cache.store(f"{number}.batch", self._compute(number))
        fields = torch.load(io.BytesIO(zstandard.decompress(stored)), weights_only=True)
        levels = zip(fields.pop("levels"), fields.pop("scales"), strict=True)
        return Batch(**fields, levels=tuple(level.float().mul_(scale).permute(0, 3, 1, 2) for level, scale in levels))

    def _compute(self, number: int) -> bytes:
        batch = self._batches[number]
        outputs = self._network_for(batch.frames[:1].numpy()).run({"frames": batch.frames.numpy()})
        levels = [torch.from_numpy(outputs[name]) for name in LEVELS]
        scales = [level.max().clamp(min=1e-6) / BYTE_STEPS for level in levels]
        levels = [level.div_(scale).round_().byte() for level, scale in zip(levels, scales, strict=True)]
        file = io.BytesIO()
        torch.save(vars(batch) | {"frames": torch.empty(0), "levels": levels, "scales": scales}, file)
        return zstandard.compress(file.getbuffer(), 1)

    def _network_for(self, frame: np.ndarray) -> Network:
        """Each loader's process opens its own, with one thread, for each shape of crop."""
        if frame.shape not in self._networks:
            ranges = self._folder / RANGES_FILE
            graph = Graph(self._graph_file(frame), {"frames": frame}, Cache(self._folder), ranges=ranges)
            self._networks[frame.shape] = open_network(graph, RuntimeOptions(workers=usable_cores()))
        return self._networks[frame.shape]

    def _graph_file(self, frame: np.ndarray) -> Path:
        file = self._folder / f"trunk-{frame.shape[2]}x{frame.shape[1]}.onnx"
        if not file.exists():
            partial = file.with_suffix(f".{os.getpid()}")
            onnx.save(to_onnx(self._levels, {"frames": torch.from_numpy(frame)}, LEVELS), partial, "protobuf")
            partial.replace(file)
        return file
