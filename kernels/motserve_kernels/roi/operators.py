"""The three things that PSMOT asks of its maps, on the CPU and on the GPU.

RoIs and results are host arrays on both; the maps stay where the network left them. The operators trust frame and
class numbers to be in range. Boxes may hold anything.
"""

from collections.abc import Iterator

import numpy as np

from motserve_kernels.cuda.gpu import CudaStream, DeviceArray, StagedArray
from motserve_kernels.roi.embedding import launch_masked_embedding, masked_embedding
from motserve_kernels.roi.layout import DELTAS, PREDICTION, ROI_COLUMNS, RoiLayout
from motserve_kernels.roi.ps_roi_align import launch_ps_roi_align, ps_roi_align
from motserve_kernels.roi.visibility import aggregate, class_probability, launch_aggregate, launch_class_probability


class CpuRoiOperators:
    """The compiled twins. They keep no state and release the GIL, so threads can share one object."""

    def __init__(self, layout: RoiLayout) -> None:
        self._layout = layout

    def classify(self, class_maps: np.ndarray, box_maps: np.ndarray, rois: np.ndarray) -> np.ndarray:
        """Return a PREDICTION row for each RoI."""
        return aggregate(self._layout, self._pool(class_maps, rois), self._pool(box_maps, rois), rois)

    def embed(self, reid_map: np.ndarray, rois: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Return a unit embedding for each RoI, over its mask's bins."""
        return masked_embedding(reid_map, rois, np.array(masks, np.uint64), self._layout.grid, self._layout.scale)

    def score(self, class_maps: np.ndarray, rois: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
        """Return each RoI's mean probability of its given class, where 0 is the background."""
        return class_probability(self._pool(class_maps, rois), np.array(class_ids, np.int32))

    def _pool(self, maps: np.ndarray, rois: np.ndarray) -> np.ndarray:
        return ps_roi_align(maps, rois, self._layout.grid, self._layout.scale)


class CudaRoiOperators:
    """The same on one CUDA stream, for one thread at a time, which must have the GPU's context current.

    Every buffer is made here, for `capacity` RoIs. A longer list takes several passes.
    """

    def __init__(self, layout: RoiLayout, stream: CudaStream, capacity: int) -> None:
        gpu = stream.gpu
        self._layout, self._stream, self._capacity = layout, stream, capacity
        self._logits = gpu.allocate((capacity, layout.bins, layout.classes), np.float32)
        self._deltas = gpu.allocate((capacity, layout.bins, DELTAS), np.float32)
        self._rois = gpu.allocate_staged((capacity, ROI_COLUMNS), np.float32)
        self._masks = gpu.allocate_staged((capacity,), np.uint64)
        self._class_ids = gpu.allocate_staged((capacity,), np.int32)
        self._predictions = gpu.allocate_staged((capacity,), PREDICTION)
        self._embeddings = gpu.allocate_staged((capacity, layout.embedding_size), np.float32)
        self._scores = gpu.allocate_staged((capacity,), np.float32)

    def classify(self, class_maps: DeviceArray, box_maps: DeviceArray, rois: np.ndarray) -> np.ndarray:
        stream, layout = self._stream, self._layout
        predictions = np.empty(len(rois), PREDICTION)
        for _, device_rois in self._passes(rois, self._predictions, predictions):
            launch_ps_roi_align(stream, layout, class_maps, device_rois, self._logits)
            launch_ps_roi_align(stream, layout, box_maps, device_rois, self._deltas)
            launch_aggregate(stream, layout, self._logits, self._deltas, device_rois, self._predictions.device)
        return predictions

    def embed(self, reid_map: DeviceArray, rois: np.ndarray, masks: np.ndarray) -> np.ndarray:
        stream, layout = self._stream, self._layout
        embeddings = np.empty((len(rois), layout.embedding_size), np.float32)
        for rows, device_rois in self._passes(rois, self._embeddings, embeddings):
            device_masks = stream.upload(self._masks, masks[rows])
            launch_masked_embedding(stream, layout, reid_map, device_rois, device_masks, self._embeddings.device)
        return embeddings

    def score(self, class_maps: DeviceArray, rois: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
        stream, layout = self._stream, self._layout
        scores = np.empty(len(rois), np.float32)
        for rows, device_rois in self._passes(rois, self._scores, scores):
            device_class_ids = stream.upload(self._class_ids, class_ids[rows])
            launch_ps_roi_align(stream, layout, class_maps, device_rois, self._logits)
            launch_class_probability(stream, layout, self._logits, device_class_ids, self._scores.device)
        return scores

    def _passes(
        self, rois: np.ndarray, output: StagedArray, results: np.ndarray
    ) -> Iterator[tuple[slice, DeviceArray]]:
        """Upload RoIs a bufferful at a time, and after the caller's launches copy `output` into `results`."""
        for start in range(0, len(rois), self._capacity):
            rows = slice(start, start + self._capacity)
            device_rois = self._stream.upload(self._rois, rois[rows])
            yield rows, device_rois
            arrived = self._stream.download(output, len(device_rois))
            self._stream.wait()
            results[rows] = arrived
