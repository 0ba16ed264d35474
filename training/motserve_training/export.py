"""Turning a run's checkpoint into model folders."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from motserve_engines.calibration import calibrate
from motserve_engines.manifest import PsmotManifest, SmallerGraph
from motserve_training.checkpoints import CALIBRATION_FOLDER, Checkpoint
from motserve_training.config import Preset
from motserve_training.data.pictures import read_picture
from motserve_training.errors import TrainingError
from motserve_training.fine_match.config import FineMatchConfig
from motserve_training.fine_match.export import export_matcher
from motserve_training.graph import export_graph
from motserve_training.network.choice import build_psmot
from motserve_training.network.psmot import Psmot
from motserve_training.weights import write_weights

TENSOR_FILE = "psmot.safetensors"
PORTRAIT_GRAPH = "portrait.onnx"
EVERY_PRESET = "all"
#: A preset also gets a graph for each of these sizes that has at most half of its own input's pixels.
SMALLER_SIZES = ((640, 384), (384, 640), (448, 256), (288, 192), (192, 192))


def export_run(source: Path, output: Path, preset: str | None = None) -> None:
    """Fills `output` as the model folder of one of the run's presets, by default its first.

    With EVERY_PRESET it gets a model folder for each, and they share one tensor file. Fine-Match has no presets.
    """
    checkpoint = Checkpoint.read(source)
    config, state = checkpoint.config, checkpoint.states["network"]
    paths = ((source if source.is_dir() else source.parent) / CALIBRATION_FOLDER).glob("*.jpg")
    pictures = [read_picture(path) for path in sorted(paths)]
    if isinstance(config, FineMatchConfig):
        if preset:
            raise TrainingError("a run of Fine-Match has no presets")
        export_matcher(config, state, _provenance(checkpoint, "episodes"), pictures, output)
        return
    presets = {item.name: item for item in config.presets}
    if preset == EVERY_PRESET:
        folders = {name: output / name for name in presets}
    elif preset is None or preset in presets:
        folders = {preset or next(iter(presets)): output}
    else:
        raise TrainingError(f"the run has no preset {preset!r}: choose from {', '.join([*presets, EVERY_PRESET])}")
    network = build_psmot(config.network)
    network.load_state_dict(state)
    output.mkdir(parents=True, exist_ok=True)
    write_weights(network, output / TENSOR_FILE, all(presets[name].cpu_precision == "int8" for name in folders))
    for name, folder in folders.items():
        _write_folder(folder, network, presets[name], output / TENSOR_FILE, checkpoint, pictures)


def _provenance(checkpoint: Checkpoint, unit: str) -> dict[str, str]:
    config = checkpoint.config
    return {
        "backbone": config.network.backbone,
        "started from": Path(config.start_from).name,
        "training": f"{checkpoint.step} steps of {config.schedule.batch_size} {unit}",
    }


def _smaller_graphs(preset: Preset, stride: int) -> tuple[SmallerGraph, ...]:
    """An input must have a cell for each of the preset's proposals."""
    least, most = preset.proposals * stride**2, math.prod(preset.input_size) // 2
    return tuple(
        SmallerGraph(graph=f"{width}x{height}.onnx", input_size=(width, height))
        for width, height in SMALLER_SIZES
        if least <= width * height <= most
    )


def _write_folder(
    folder: Path, network: Psmot, preset: Preset, tensors: Path, checkpoint: Checkpoint, pictures: Sequence[np.ndarray]
) -> None:
    width, height = preset.input_size
    groups = (tuple(name for name in group if name in network.config.classes) for group in preset.class_groups)
    manifest = PsmotManifest(
        **preset.model_dump(exclude={"class_groups"}),
        class_groups=tuple(group for group in groups if len(group) > 1),
        portrait_graph=PORTRAIT_GRAPH if width > height else None,
        smaller_graphs=_smaller_graphs(preset, network.config.stride),
        tensors=Path(os.path.relpath(tensors, folder)).as_posix(),
        classes=network.config.classes,
        stride=network.config.stride,
        embedding_size=network.config.embedding_size,
        provenance=_provenance(checkpoint, "crops"),
    )
    folder.mkdir(exist_ok=True)
    for size, name in manifest.graphs.items():
        (folder / name).write_bytes(export_graph(network, preset, size).SerializeToString())
    manifest.write(folder)
    if preset.cpu_precision == "int8":
        if not pictures:
            raise TrainingError(f"{preset.name} is INT8, and needs the run's {CALIBRATION_FOLDER} folder")
        calibrate(folder, pictures)
