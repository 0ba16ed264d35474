"""The fp16 tensor file of a model folder, which the runtimes serve and PyTorch fine-tunes."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from motserve_engines.folders import find_folder
from motserve_engines.manifest import FineMatchManifest, PsmotManifest, read_any_manifest
from motserve_training.config import NetworkConfig
from motserve_training.errors import TrainingError
from motserve_training.fine_match.config import MatcherConfig
from motserve_training.fine_match.network import FineMatch
from motserve_training.network.psmot import Psmot

Network = TypeVar("Network", Psmot, FineMatch)


def write_weights(network: Psmot | FineMatch, path: Path) -> None:
    """Saves the tensors, with the architecture as the file's metadata."""
    state = network.state_dict()
    tensors = {name: value.half().contiguous() for name, value in state.items() if value.is_floating_point()}
    if broken := [name for name, value in tensors.items() if not value.isfinite().all()]:
        raise TrainingError(f"the tensor {broken[0]} doesn't fit in fp16: the run has diverged")
    path.write_bytes(save(tensors, metadata={"network": network.config.model_dump_json()}))


def read_network(model: str | Path) -> Psmot:
    """The network of a preset or a model folder, ready to run."""
    return _read(model, "PSMOT", PsmotManifest, lambda text: Psmot(NetworkConfig.model_validate_json(text)))


def read_matcher(model: str | Path) -> FineMatch:
    """The same for Fine-Match."""
    return _read(
        model, "Fine-Match", FineMatchManifest, lambda text: FineMatch(MatcherConfig.model_validate_json(text))
    )


def _read(
    model: str | Path, name: str, kind: type[PsmotManifest | FineMatchManifest], build: Callable[[str], Network]
) -> Network:
    folder = find_folder(model)
    manifest = read_any_manifest(folder)
    if not isinstance(manifest, kind):
        raise TrainingError(f"{model} is not a {name} model")
    try:
        with safe_open(folder / manifest.tensors, "pt") as file:
            network = build(file.metadata()["network"])
            network.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise TrainingError(f"{folder / manifest.tensors} is not a {name} tensor file: {error}") from error
    return network.eval()


@torch.no_grad()
def transfer(source: Psmot, target: Psmot) -> None:
    """Starts a network from another that differs at most in its classes and its kind of ReID branch.

    Classes that both know keep their heads.
    """
    free = ("classes", "reid_trunk")
    differing = [name for name, value in target.config if value != getattr(source.config, name) and name not in free]
    if differing:
        raise TrainingError(f"the model to start from has another network.{differing[0]} than the configuration")
    known = (None, *source.config.classes)
    # A new class starts as a copy of the first one, which at least knows an object from the background.
    rows = [known.index(name) if name in known else 1 for name in (None, *target.config.classes)]
    state = source.state_dict()
    for name, value in state.items():
        if name.startswith("class_heads."):
            state[name] = value.unflatten(0, (-1, len(known)))[:, rows].flatten(0, 1)
    if target.config.reid_trunk != source.config.reid_trunk:
        state = {name: (own if name.startswith("reid_") else state[name]) for name, own in target.state_dict().items()}
    target.load_state_dict(state)
