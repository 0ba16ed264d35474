"""PSMOT's part of the self-check: its outputs against the reference, and the CUDA kernels against their twins."""

import numpy as np

from motserve_engines.graphs.graph import Arrays, Graph
from motserve_engines.psmot.contract import MAPS
from motserve_engines.psmot.roi_stage import RoiStage
from motserve_engines.runtimes.network import Network
from motserve_engines.self_check import Finding, compare_outputs, distinct_rows, relative_error, required
from motserve_kernels.roi.layout import RoiLayout, make_rois
from motserve_kernels.roi.operators import CpuRoiOperators

KERNEL_TOLERANCE = 1e-3  # Both sides read the same maps in fp32. Only the order of the sums differs.
MASK_TOLERANCE = 0.1  # The share of masks that may differ, where a bin sits right on the limit.
BEST_ANCHORS = 20
FIXED_BOXES = 16


def compare_dense(actual: Arrays, expected: Arrays) -> dict[str, float]:
    """Rounding reorders anchors of near-equal score, so their shapes are compared cell by cell."""
    errors = compare_outputs(actual, {name: expected[name] for name in sorted(MAPS)})
    # Which weak anchors make the list is down to rounding too, and their logits may lie very close together.
    chances = [0.5 + 0.5 * np.tanh(outputs["anchor_logits"] / 2) for outputs in (actual, expected)]
    errors["anchor_logits"] = float(np.sqrt(np.mean((chances[0] - chances[1])[0, :BEST_ANCHORS] ** 2)))
    best_cells = expected["anchor_cells"][0, :BEST_ANCHORS]  # The edges of the background were never trained.
    same_cell = best_cells[:, None] == actual["anchor_cells"][0]
    # The edges are logarithms, so their difference is already relative.
    squares = np.mean((expected["anchor_edges"][0, :BEST_ANCHORS, None] - actual["anchor_edges"][0]) ** 2, axis=2)
    # A cell has an anchor on each level of a pyramid, so the closest one is the counterpart. Rounding may have
    # dropped that one from the list and left another level's, which the median overlooks.
    closest = np.where(same_cell, squares, np.inf).min(axis=1)[same_cell.any(axis=1)]
    errors["anchor_edges"] = float(np.sqrt(np.median(closest))) if len(closest) else np.inf
    return errors


def check_kernels(network: Network, graph: Graph, layout: RoiLayout, stage: RoiStage, note: str) -> list[Finding]:
    """Run each operator on fixed boxes, which also compiles it. On a GPU, hold the results to the CPU twins'."""
    size = np.array([layout.map_width, layout.map_height]) * layout.stride
    random = np.random.default_rng(0)
    corners = random.uniform(-0.1, 0.9, (FIXED_BOXES, 2)) * size  # Some boxes cross the border.
    boxes = np.hstack([corners, corners + random.uniform(0.02, 0.4, corners.shape) * size])
    last = network.max_batch - 1  # The boxes are in this frame, so a kernel that reads another's maps is found out.
    rois = make_rois(last, boxes)
    class_ids = 1 + np.arange(FIXED_BOXES, dtype=np.int32) % (layout.classes - 1)
    with network.borrow() as worker:
        outputs = worker.run(distinct_rows(graph.example, network.max_batch))
        predictions = stage.classify(outputs, rois, slots={last: 0})
        embeddings = stage.embed(outputs, rois, predictions["mask"])
        maps = outputs.read()
    scores = stage.score(make_rois(0, boxes), class_ids)
    if network.gpu is None:
        return []

    twins = CpuRoiOperators(layout)
    expected = twins.classify(maps["class_maps"], maps["box_maps"], rois)
    same = (predictions["mask"] == expected["mask"]) & (predictions["class_id"] == expected["class_id"])
    pairs = {
        "probabilities": (predictions["masked_probability"][same], expected["masked_probability"][same]),
        "box deltas": (predictions["deltas"][same], expected["deltas"][same]),
        "embeddings": (embeddings, twins.embed(maps["reid_map"], rois, predictions["mask"])),
        "second-pass scores": (scores, twins.score(maps["class_maps"], rois, class_ids)),
    }
    findings = [Finding(f"the kernels' masks{note}", 1 - float(same.mean()), MASK_TOLERANCE)]
    findings += [
        Finding(f"the kernels' {name}{note}", relative_error(*pair), KERNEL_TOLERANCE) for name, pair in pairs.items()
    ]
    return required(findings)
