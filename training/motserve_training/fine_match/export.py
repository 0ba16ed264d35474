"""Turning a Fine-Match checkpoint into a model folder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from motserve_engines.calibration import store_ranges
from motserve_engines.fine_match.crops import CROP_SIDE
from motserve_engines.fine_match.matcher import CROPS, LOGITS, MAPS, QUERIES, SUPPORTS, appearance_fingerprint
from motserve_engines.folders import find_folder
from motserve_engines.manifest import FineMatchManifest
from motserve_training.errors import TrainingError
from motserve_training.fine_match.config import FineMatchConfig
from motserve_training.fine_match.network import MAP_SIDE, FineMatch
from motserve_training.graph import trace
from motserve_training.weights import read_matcher, write_weights

CROPS_PER_RANGE = 8


def export_matcher(
    config: FineMatchConfig, state: dict, provenance: dict[str, str], crops: Sequence[np.ndarray], folder: Path
) -> None:
    """Fills the folder. With `crops` to measure ranges on, the CPU runs the embedding module in INT8."""
    network = FineMatch(config.network)
    network.load_state_dict(state)
    manifest = FineMatchManifest(
        name="fine-match",
        provenance=provenance,
        cpu_precision="int8" if crops else "float",
        fingerprint=_kept_fingerprint(config.start_from, state) if config.relation_only else None,
    )
    folder.mkdir(parents=True, exist_ok=True)
    manifest.write(folder)
    write_weights(network, folder / manifest.tensors)

    embedding = trace(network, {CROPS: torch.zeros(1, CROP_SIDE, CROP_SIDE, 3, dtype=torch.uint8)}, [MAPS])
    (folder / manifest.embedding_graph).write_bytes(embedding.SerializeToString())
    maps = {name: torch.ones(1, config.network.channels, MAP_SIDE, MAP_SIDE) for name in (SUPPORTS, QUERIES)}
    relation = trace(network.relation, maps, [LOGITS], lambda name: f"relation.{name}")
    (folder / manifest.relation_graph).write_bytes(relation.SerializeToString())
    if crops:
        # One small crop seldom reaches an activation's extremes, so ranges are taken over several.
        rows = [
            {CROPS: np.stack(crops[start : start + CROPS_PER_RANGE])} for start in range(0, len(crops), CROPS_PER_RANGE)
        ]
        store_ranges(folder / manifest.embedding_graph, folder / manifest.tensors, rows, folder)


def _kept_fingerprint(start: str, state: dict) -> str:
    weights = read_matcher(start).named_parameters()
    if not all(torch.equal(value, state[name].cpu()) for name, value in weights if not name.startswith("relation.")):
        raise TrainingError(f"the run has relation_only, but its embedding module is no longer that of {start}")
    return appearance_fingerprint(find_folder(start))
