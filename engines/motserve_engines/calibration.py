"""Measuring the ranges that a model's INT8 graph is derived from, and what that graph loses."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from motserve_engines.cores import usable_cores
from motserve_engines.detector import FRAMES, FrameResult
from motserve_engines.errors import ModelError, one_line
from motserve_engines.folders import RANGES_FILE
from motserve_engines.graphs import folding, int8, loading
from motserve_engines.graphs.editing import serialise
from motserve_engines.loader import load_detector
from motserve_engines.manifest import PsmotManifest, read_manifest
from motserve_engines.placement import place_for
from motserve_engines.reference import cpu_session
from motserve_kernels.boxes import iou_matrix

INT8_OPSET = 13  # The first with a scale for each channel.
CHECKED_EVERY = 5
HIGH_SCORE = 0.5
# A high-scoring box is kept if the other precision has one that overlaps it this much, and scores enough to be tracked.
KEPT_OVERLAP, KEPT_SCORE = 0.7, 0.3
LEAST_KEPT_SHARE = 0.8
FEWEST_BOXES_TO_JUDGE = 10


def switch_to_int8(folder: Path, images: Iterable[np.ndarray]) -> tuple[int, int]:
    """Calibrate a folder's detector on most of these BGR images, turn INT8 on, and check it on the others.

    Return how many of the float model's high-scoring boxes it keeps, and their number.
    If it loses or adds too many, raise ModelError.
    """
    manifest = read_manifest(folder)
    placed = [place_for(manifest, image).pixels for image in images]
    _raise_opset(folder / manifest.graph)
    calibrate(folder, [image for number, image in enumerate(placed) if number % CHECKED_EVERY] or placed)
    manifest.model_copy(update={"cpu_precision": "int8"}).write(folder)

    def detect(full_precision: bool) -> list[FrameResult]:
        with load_detector(folder, "cpu", workers=1, full_precision=full_precision) as detector:
            return detector.detect([detector.prepare(image, keep_maps=False) for image in placed[::CHECKED_EVERY]])

    exact, rounded = detect(True), detect(False)
    (kept, total), (real, given) = _count_shared(exact, rounded), _count_shared(rounded, exact)
    if total >= FEWEST_BOXES_TO_JUDGE and kept < LEAST_KEPT_SHARE * total:
        raise ModelError(f"in INT8 this detector finds only {kept} of its {total} high-scoring boxes: run it in float")
    if given >= FEWEST_BOXES_TO_JUDGE and real < LEAST_KEPT_SHARE * given:
        raise ModelError(
            f"in INT8 this detector makes up {given - real} of {given} high-scoring boxes: run it in float"
        )
    return kept, total


def _count_shared(results: list[FrameResult], others: list[FrameResult]) -> tuple[int, int]:
    """How many of the results' high-scoring boxes the others have too, and their number."""
    shared: list[bool] = []
    for result, other in zip(results, others, strict=True):
        overlaps = iou_matrix(result.boxes[result.scores >= HIGH_SCORE], other.boxes[other.scores >= KEPT_SCORE])
        shared += [bool(row.any()) for row in overlaps >= KEPT_OVERLAP]
    return sum(shared), len(shared)


def _raise_opset(graph: Path) -> None:
    model = loading.parse_model(graph)
    if (opset := loading.opset_of(model)) < INT8_OPSET:
        try:
            graph.write_bytes(onnx.version_converter.convert_version(model, INT8_OPSET).SerializeToString())
        except (RuntimeError, onnx.version_converter.ConvertError) as error:
            problem = f"INT8 needs opset {INT8_OPSET} or later, and the detector's opset {opset} can't be converted"
            raise ModelError(f"{problem}: {one_line(error)}") from error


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
    if not activations:
        raise ModelError("the network has no convolution with float weights, so there is nothing to turn into INT8")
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
