"""The PSMOT detector (section 3.2.1): anchors, the RoI operators, NMS, and embeddings for the survivors only."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from motserve_engines.detector import FRAMES, Detector, FrameResult
from motserve_engines.errors import EngineError
from motserve_engines.graphs.graph import Graph
from motserve_engines.manifest import PsmotManifest, Size
from motserve_engines.placement import Prepared
from motserve_engines.pool import Pool
from motserve_engines.psmot.checks import check_kernels, compare_dense
from motserve_engines.psmot.contract import require_outputs, roi_layout
from motserve_engines.psmot.roi_stage import RoiStage, affordable_slots, make_stages, own_slot
from motserve_engines.psmot.scores import final_score
from motserve_engines.runtimes.network import Network
from motserve_engines.self_check import check_network
from motserve_kernels.anchors import decode_anchors, refine_boxes
from motserve_kernels.roi.layout import RoiLayout, make_rois, unpack_masks


def _note(size: Size, usual: Size) -> str:
    """What tells the self-check's findings for this input size from the others."""
    return "" if size == usual else " (portrait)" if size == usual[::-1] else f" ({size[0]}x{size[1]})"


class _Input(NamedTuple):
    """What serves the frames of one input size."""

    network: Network
    layout: RoiLayout
    stage: RoiStage


class PsmotDetector(Detector):
    """The same host code drives the CPU's twins and the GPU's kernels."""

    manifest: PsmotManifest

    def __init__(self, manifest: PsmotManifest, graphs: Sequence[Graph], networks: Sequence[Network]) -> None:
        """`graphs` and their `networks` are in the order of `manifest.graphs`."""
        super().__init__(manifest, graphs[0], networks[0])
        self.description += ", with the CUDA kernels" if networks[0].gpu else ", with the kernels' CPU twins"
        layouts = [roi_layout(manifest, size) for size in manifest.graphs]
        self.capacity = min(self.capacity, affordable_slots(layouts[0], networks[0]))
        stages = make_stages(layouts, networks, self.capacity, manifest.proposals)
        self._inputs = dict(zip(manifest.graphs, map(_Input, networks, layouts, stages), strict=True))
        self._slots = Pool(reversed(range(self.capacity)))
        self.findings = []
        for graph, (size, (network, layout, stage)) in zip(graphs, self._inputs.items(), strict=True):
            require_outputs(manifest, layout, graph)
            note = _note(size, manifest.input_size)
            self.findings += check_network(network, graph, compare_dense, note)
            self.findings += check_kernels(network, graph, layout, stage, note)

    def close(self) -> None:
        # In reverse, since the first network owns the slots that all use.
        for network, _, stage in reversed(self._inputs.values()):
            stage.close()
            network.close()

    def _detect_batch(self, frames: Sequence[Prepared], wide: bool) -> list[FrameResult]:
        keepers = [number for number, frame in enumerate(frames) if frame.keep_maps]
        slots = self._slots.take_now(len(keepers))
        if slots is None:
            raise EngineError(f"at most {self.capacity} results can hold their maps at once: release the earlier ones")
        try:
            return self._detect_into(frames, dict(zip(keepers, slots, strict=True)), wide)
        except BaseException:
            for slot in slots:
                self._slots.give_back(slot)
            raise

    def _detect_into(self, frames: Sequence[Prepared], slots: dict[int, int], wide: bool) -> list[FrameResult]:
        network, layout, stage = self._inputs[frames[0].input_size]
        first = self._inputs[self.manifest.input_size].layout
        own_slots = {number: own_slot(slot, first, layout) for number, slot in slots.items()}
        with network.borrow(wide) as worker:
            outputs = worker.run({FRAMES: [frame.pixels for frame in frames]})
            logits, cells, edges = (outputs.host[name] for name in ("anchor_logits", "anchor_cells", "anchor_edges"))
            threshold = self.manifest.thresholds.proposal
            rois, probabilities = decode_anchors(logits, cells, edges, layout.map_width, layout.stride, threshold)
            predictions = stage.classify(outputs, rois, own_slots)
            boxes, scores, class_ids = (
                refine_boxes(rois, predictions),
                final_score(probabilities, predictions, self.manifest.score_weights),
                predictions["class_id"] - 1,
            )

            starts = np.searchsorted(rois[:, 0], np.arange(len(frames) + 1))
            kept_by_frame = [
                start + self._select(frame, boxes[start:end], scores[start:end], class_ids[start:end])
                for frame, (start, end) in zip(frames, pairwise(starts), strict=True)
            ]
            kept = np.concatenate(kept_by_frame)
            masks = predictions["mask"][kept]
            embeddings = stage.embed(outputs, rois[kept], masks)

        visibility = unpack_masks(masks, layout.grid)
        shares = predictions["visible_bins"].astype(np.float32) / layout.bins
        results, start = [], 0
        for number, (frame, rows) in enumerate(zip(frames, kept_by_frame, strict=True)):
            survivors = slice(start, start + len(rows))
            start = survivors.stop
            result = FrameResult(
                frame.to_source(boxes[rows]),
                scores[rows],
                class_ids[rows],
                embeddings[survivors],
                visibility[survivors],
                shares[rows],
            )
            if number in slots:
                result.score_boxes = partial(self._score_boxes, own_slots[number], frame)
                result.on_release = partial(self._slots.give_back, slots[number])
            results.append(result)
        return results

    def _score_boxes(self, slot: int, frame: Prepared, boxes: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
        rois = make_rois(slot, frame.to_input(boxes))
        class_ids = np.asarray(class_ids, np.int64)
        if class_ids.shape != (len(rois),):
            raise ValueError(f"{len(rois)} boxes need as many classes, not an array of shape {class_ids.shape}")
        # A track restored from another model's checkpoint may have a class that this one lacks: it scores 0.
        known = (class_ids >= 0) & (class_ids < len(self.manifest.classes))
        stage = self._inputs[frame.input_size].stage
        return stage.score(rois, np.where(known, class_ids + 1, 0)) * known
