"""Measuring the ranges that a model's INT8 graph is derived from."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from motserve_engines.cores import usable_cores
from motserve_engines.detector import FRAMES
from motserve_engines.errors import ModelError
from motserve_engines.folders import RANGES_FILE
from motserve_engines.graphs import folding, int8, loading
from motserve_engines.graphs.editing import serialise
from motserve_engines.manifest import PsmotManifest, read_manifest
from motserve_engines.placement import place_for
from motserve_engines.reference import cpu_session


def calibrate(folder: Path, images: Iterable[np.ndarray]) -> None:
    """Run BGR images of any size through a folder's graph in fp32, and store each activation's range beside it.

    A few dozen images that look like the model's work are enough. The manifest's `cpu_precision` turns INT8 on.
    """
    manifest = read_manifest(folder)
    tensors = folder / manifest.tensors if isinstance(manifest, PsmotManifest) else None
    rows = [{FRAMES: place_for(manifest, image, input_size=manifest.input_size).pixels[None]} for image in images]
    store_ranges(folder / manifest.graph, tensors, rows, folder)


def store_ranges(graph: Path, tensors: Path | None, rows: Sequence[Mapping[str, np.ndarray]], folder: Path) -> None:
    """The same for any graph, given batches of its inputs."""
    if not rows:
        raise ModelError("INT8 calibration needs at least one image")
    model = loading.load_model(graph, tensors, rows[0])
    folding.fold(model)
    activations = {str(value.name): value for value in int8.quantised_tensors(model.graph).values()}
    names = sorted(activations)
    model.graph.outputs.clear()
    for value in activations.values():
        value.dtype = ir.DataType.FLOAT
        model.graph.outputs.append(value)
    session = cpu_session(serialise(model), usable_cores())

    extremes = [[(values.min(), values.max()) for values in session.run(names, row)] for row in rows]
    # The mean of each image's extremes, so that one freak value doesn't coarsen every step.
    ranges = np.array(extremes, np.float64).mean(axis=0).round(6).tolist()
    lines = (f"  {json.dumps(name)}: {json.dumps(limits)}" for name, limits in zip(names, ranges, strict=True))
    (folder / RANGES_FILE).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
