"""The tensor file of a model folder, which the runtimes serve and PyTorch fine-tunes."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn

from motserve_engines.errors import ModelError
from motserve_engines.folders import find_folder
from motserve_engines.manifest import FineMatchManifest, PsmotManifest, read_any_manifest
from motserve_engines.tensor_file import read_tensors, write_tensors
from motserve_training.config import NetworkConfig
from motserve_training.errors import TrainingError
from motserve_training.fine_match.config import MatcherConfig
from motserve_training.fine_match.network import FineMatch
from motserve_training.network.choice import build_psmot
from motserve_training.network.psmot import Psmot

Network = TypeVar("Network", Psmot, FineMatch)
RIDGE = 1e-3


def write_weights(network: Psmot | FineMatch, path: Path, as_bytes: bool = False) -> None:
    """Saves the tensors, with the architecture as the file's metadata. `as_bytes` rounds them as INT8 does anyway."""
    tensors = {name: value.numpy() for name, value in network.state_dict().items() if value.is_floating_point()}
    try:
        write_tensors(path, tensors, {"network": network.config.model_dump_json()}, as_bytes=as_bytes)
    except ModelError as error:
        raise TrainingError(str(error)) from error


def read_network(model: str | Path) -> Psmot:
    """The network of a preset or a model folder, ready to run."""
    return _read(model, "PSMOT", PsmotManifest, lambda text: build_psmot(NetworkConfig.model_validate_json(text)))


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
        tensors, metadata = read_tensors(folder / manifest.tensors)
        network = build(metadata["network"])
        network.load_state_dict({name: torch.from_numpy(value) for name, value in tensors.items()})
    except (ModelError, KeyError, TypeError, ValueError, RuntimeError) as error:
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
        if name.startswith(("class_heads.", "shared_class_head.")):
            state[name] = value.unflatten(0, (-1, len(known)))[:, rows].flatten(0, 1)
        elif name.startswith("location_heads."):
            state[name] = value[[row - 1 for row in rows[1:]]]
    if target.config.reid_trunk != source.config.reid_trunk:
        state = {name: (own if name.startswith("reid_") else state[name]) for name, own in target.state_dict().items()}
    target.load_state_dict(state)


@torch.no_grad()
def adopt_embedding(source: Psmot, target: Psmot, frames: Tensor) -> None:
    """Gives a network another's ReID branch. An adapter that only the target has is fitted on these frames."""
    try:
        target.reid_branch.load_state_dict(target.reid_branch.state_dict() | source.reid_branch.state_dict())
        target.reid_head.load_state_dict(source.reid_head.state_dict())
    except RuntimeError as error:
        raise TrainingError("embedding_teacher needs network.reid_trunk, with blocks like this network's") from error
    if target.config.reid_backbone and not source.config.reid_backbone:
        stages = (network.eval().first_stage(frames).permute(0, 2, 3, 1).flatten(0, 2) for network in (target, source))
        _fit_adapter(target.get_submodule("reid_branch.adapter"), *stages)


def _fit_adapter(adapter: nn.Module, given: Tensor, wanted: Tensor) -> None:
    """Sets a convolution and its batch normalisation to the ridge regression of the rows `wanted` on `given`."""
    convolution, norm, _ = adapter.children()
    centred = given - given.mean(dim=0)
    gram = centred.T @ centred
    weights = torch.linalg.solve(gram + RIDGE * gram.diag().mean() * torch.eye(len(gram)), centred.T @ wanted)
    spread, mean = torch.std_mean(given @ weights, dim=0)
    convolution.load_state_dict({"weight": weights.T[..., None, None]})
    fitted = {"weight": spread, "bias": wanted.mean(dim=0), "running_mean": mean, "running_var": spread.square()}
    norm.load_state_dict(norm.state_dict() | fitted)
