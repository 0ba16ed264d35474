"""The RoI operators, in the memory where a network leaves its maps.

A frame's class maps can outlast their batch in a numbered slot, where they wait for MOTDT's second RoI pass.
"""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from motserve_engines.errors import EngineError
from motserve_engines.runtimes.gpu_worker import GpuWorker
from motserve_engines.runtimes.network import Network, Outputs
from motserve_kernels.cuda.gpu import CudaStream, DeviceArray
from motserve_kernels.roi.layout import RoiLayout
from motserve_kernels.roi.operators import CpuRoiOperators, CudaRoiOperators

SCORED_BOXES_A_PASS = 512
# A slot grows with the classes, to over 100 MB, so the slots are limited by their memory as well as by their number.
HOST_SLOT_BYTES = 2**30
SLOTS_SHARE_OF_GPU = 1 / 128


class RoiStage(ABC):
    """The operators for one network. Only the thread that holds a worker may pass that worker's outputs."""

    @abstractmethod
    def classify(self, outputs: Outputs, rois: np.ndarray, slots: Mapping[int, int]) -> np.ndarray:
        """Return a PREDICTION row for each RoI. `slots` has the slot for each frame that keeps its class maps."""

    @abstractmethod
    def embed(self, outputs: Outputs, rois: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Return a unit embedding for each RoI."""

    @abstractmethod
    def score(self, rois: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
        """Score RoIs whose frame numbers are slots, from any thread."""

    @abstractmethod
    def close(self) -> None:
        """Stop reading memory that the network is about to free."""


class HostRoiStage(RoiStage):
    """A slot costs no memory until its first use."""

    def __init__(self, layout: RoiLayout, slots: np.ndarray) -> None:
        self._operators, self._slots = CpuRoiOperators(layout), slots

    def classify(self, outputs: Outputs, rois: np.ndarray, slots: Mapping[int, int]) -> np.ndarray:
        for frame, slot in slots.items():
            self._slots[slot] = outputs.host["class_maps"][frame]
        return self._operators.classify(outputs.host["class_maps"], outputs.host["box_maps"], rois)

    def embed(self, outputs: Outputs, rois: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return self._operators.embed(outputs.host["reid_map"], rois, masks)

    def score(self, rois: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
        return self._operators.score(self._slots, rois, class_ids)

    def close(self) -> None:
        """The slots are this object's own, and last as long as any result that uses them."""


class DeviceRoiStage(RoiStage):
    """The second pass has a CUDA stream of its own, so that it doesn't queue behind a later batch's network."""

    def __init__(self, layout: RoiLayout, slots: DeviceArray, network: Network, proposals: int) -> None:
        assert network.gpu is not None
        self._network, self._slots = network, slots
        self._scoring_lock = threading.Lock()
        self._closed = False
        with network.on_device():
            self._scoring = CudaRoiOperators(layout, CudaStream(network.gpu), SCORED_BOXES_A_PASS)
            self._operators: dict[CudaStream | None, CudaRoiOperators] = {
                worker.stream: CudaRoiOperators(layout, worker.stream, network.max_batch * proposals)
                for worker in network.workers
                if isinstance(worker, GpuWorker)
            }

    def classify(self, outputs: Outputs, rois: np.ndarray, slots: Mapping[int, int]) -> np.ndarray:
        assert outputs.stream is not None
        class_maps = outputs.device["class_maps"]
        for frame, slot in slots.items():
            outputs.stream.copy(self._slots[slot : slot + 1], class_maps[frame : frame + 1])
        # Another CUDA stream will read the slots. The wait for the predictions covers the copies, if there is one.
        if slots and not len(rois):
            outputs.stream.wait()
        return self._operators[outputs.stream].classify(class_maps, outputs.device["box_maps"], rois)

    def embed(self, outputs: Outputs, rois: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return self._operators[outputs.stream].embed(outputs.device["reid_map"], rois, masks)

    def score(self, rois: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
        with self._scoring_lock:
            if self._closed:
                raise EngineError("the model was closed")
            with self._network.on_device():
                return self._scoring.score(self._slots, rois, class_ids)

    def close(self) -> None:
        with self._scoring_lock:
            self._closed = True


def _slot_size(layout: RoiLayout) -> int:
    return math.prod(layout.class_map_shape)


def own_slot(slot: int, first: RoiLayout, layout: RoiLayout) -> int:
    """The slot of this layout that lies within a slot of the first. It is as large as that, or at most half."""
    return -(-slot * _slot_size(first) // _slot_size(layout))


def affordable_slots(layout: RoiLayout, network: Network) -> int:
    """As many slots as their share of the memory holds, and at least one for each worker."""
    budget = network.gpu.memory_bytes * SLOTS_SHARE_OF_GPU if network.gpu else HOST_SLOT_BYTES
    slot_bytes = _slot_size(layout) * np.dtype(np.float32).itemsize
    return max(int(budget // slot_bytes), len(network.workers))


def make_stages(
    layouts: Sequence[RoiLayout], networks: Sequence[Network], capacity: int, proposals: int
) -> list[RoiStage]:
    """A stage for each network. They share the memory of the first one's slots, which `own_slot` divides."""
    shapes = [(capacity * _slot_size(layouts[0]) // _slot_size(layout), *layout.class_map_shape) for layout in layouts]
    if networks[0].gpu is None:
        memory = np.empty(math.prod(shapes[0]), np.float32)
        views = (memory[: math.prod(shape)].reshape(shape) for shape in shapes)
        return list(map(HostRoiStage, layouts, views))
    with networks[0].on_device():
        slots = networks[0].gpu.allocate(shapes[0], np.float32)
    return [
        DeviceRoiStage(layout, replace(slots, shape=shape), network, proposals)
        for layout, shape, network in zip(layouts, shapes, networks, strict=True)
    ]
