"""The PSMOT detector (section 3.2.1): anchors, the RoI operators, NMS, and embeddings for the survivors only."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from motserve_engines.detector import FRAMES, Detector, FrameResult
from motserve_engines.errors import EngineError
from motserve_engines.graphs.graph import Graph
from motserve_engines.manifest import PsmotManifest
from motserve_engines.placement import Prepared
from motserve_engines.pool import Pool
from motserve_engines.psmot.checks import check_kernels, compare_dense
from motserve_engines.psmot.contract import require_outputs, roi_layout
from motserve_engines.psmot.maps import make_store
from motserve_engines.runtimes.network import Network
from motserve_engines.self_check import check_network
from motserve_kernels.anchors import decode_anchors, refine_boxes
from motserve_kernels.roi.layout import make_rois, unpack_masks


def final_score(anchor_probabilities: np.ndarray, verdicts: np.ndarray) -> np.ndarray:
    """A detection's score: the geometric mean of the two stages' beliefs."""
    return np.sqrt(anchor_probabilities * verdicts["masked_probability"])


class PsmotDetector(Detector):
    """The same host code drives the CPU's twins and the GPU's kernels."""

    manifest: PsmotManifest

    def __init__(self, manifest: PsmotManifest, graph: Graph, network: Network) -> None:
        super().__init__(manifest, graph, network)
        require_outputs(manifest, graph)
        self._layout = roi_layout(manifest)
        self._store = make_store(self._layout, network, self.capacity, manifest.proposals)
        self.description += ", with the CUDA kernels" if network.gpu else ", with the kernels' CPU twins"
        self._slots = Pool(reversed(range(self.capacity)))
        self.findings = check_network(network, graph, compare_dense)
        self.findings += check_kernels(network, graph, self._layout, self._store)

    def close(self) -> None:
        self._store.close()
        super().close()

    def _detect_batch(self, frames: Sequence[Prepared], wide: bool) -> list[FrameResult]:
        slots = self._slots.take_now(len(frames))
        if slots is None:
            raise EngineError(f"at most {self.capacity} results can hold their maps at once: release the earlier ones")
        try:
            return self._detect_into(frames, slots, wide)
        except BaseException:
            for slot in slots:
                self._slots.give_back(slot)
            raise

    def _detect_into(self, frames: Sequence[Prepared], slots: list[int], wide: bool) -> list[FrameResult]:
        layout = self._layout
        with self._network.lane(wide) as lane:
            outputs = lane.run({FRAMES: [frame.pixels for frame in frames]})
            operators = self._store.operators(lane)
            anchors = (outputs["anchor_logits"], outputs["anchor_cells"], outputs["anchor_edges"])
            rois, beliefs = decode_anchors(*anchors, layout.map_width, layout.stride, self.manifest.thresholds.proposal)
            verdicts = operators.classify(outputs["class_maps"], outputs["box_maps"], rois)
            boxes, scores, class_ids = (
                refine_boxes(rois, verdicts),
                final_score(beliefs, verdicts),
                verdicts["class_id"] - 1,
            )

            starts = np.searchsorted(rois[:, 0], np.arange(len(frames) + 1))
            kept_by_frame = [
                start + self._select(frame, boxes[start:end], scores[start:end], class_ids[start:end])
                for frame, (start, end) in zip(frames, pairwise(starts), strict=True)
            ]
            kept = np.concatenate(kept_by_frame)
            masks = verdicts["mask"][kept]
            embeddings = operators.embed(outputs["reid_map"], rois[kept], masks)
            self._store.keep(lane, outputs["class_maps"], slots)

        visibility = unpack_masks(masks, layout.grid)
        shares = verdicts["visible_bins"].astype(np.float32) / layout.bins
        results, start = [], 0
        for frame, slot, rows in zip(frames, slots, kept_by_frame, strict=True):
            survivors = slice(start, start + len(rows))
            start = survivors.stop
            result = FrameResult(
                frame.to_source(boxes[rows]),
                scores[rows],
                class_ids[rows],
                embeddings[survivors],
                visibility[survivors],
                shares[rows],
                score_boxes=partial(self._score_boxes, slot, frame),
                on_release=partial(self._slots.give_back, slot),
            )
            results.append(result)
        return results

    def _score_boxes(self, slot: int, frame: Prepared, boxes: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
        rois = make_rois(slot, frame.to_input(boxes))
        class_ids = np.asarray(class_ids, np.int64)
        if class_ids.shape != (len(rois),):
            raise ValueError(f"{len(rois)} boxes need as many classes, not an array of shape {class_ids.shape}")
        # A track restored from another model's checkpoint may have a class that this one lacks: it scores 0.
        known = (class_ids >= 0) & (class_ids < len(self.manifest.classes))
        return self._store.score(rois, np.where(known, class_ids + 1, 0)) * known
