"""Where frames' class maps wait for the association's second RoI pass: numbered slots, beside the operators."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from motserve_engines.errors import EngineError
from motserve_engines.runtimes.gpu_lane import GpuLane
from motserve_engines.runtimes.network import Lane, Network
from motserve_kernels.cuda.gpu import DeviceArray, Stream
from motserve_kernels.roi.layout import RoiLayout
from motserve_kernels.roi.operators import CpuRoiOperators, CudaRoiOperators, RoiOperators

SCORED_BOXES_A_PASS = 512


class MapStore(ABC):
    """The slots, and the operators for the memory that they are in."""

    @abstractmethod
    def operators(self, lane: Lane) -> RoiOperators[Any]:
        """The operators for a lane's outputs, for the thread that holds the lane."""

    @abstractmethod
    def keep(self, lane: Lane, class_maps: Any, slots: Mapping[int, int]) -> None:
        """Copy maps out of the lane's buffer. `slots` has the slot for each frame of the batch that keeps them."""

    @abstractmethod
    def score(self, rois: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
        """Score RoIs whose frame numbers are slots, from any thread."""

    @abstractmethod
    def close(self) -> None:
        """Stop reading memory that the network is about to free."""


class HostMapStore(MapStore):
    """A slot costs no memory until its first use."""

    def __init__(self, layout: RoiLayout, slots: np.ndarray) -> None:
        self._operators = CpuRoiOperators(layout)
        self._slots = slots

    def operators(self, lane: Lane) -> CpuRoiOperators:
        return self._operators

    def keep(self, lane: Lane, class_maps: np.ndarray, slots: Mapping[int, int]) -> None:
        for frame, slot in slots.items():
            self._slots[slot] = class_maps[frame]

    def score(self, rois: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
        return self._operators.score(self._slots, rois, class_ids)

    def close(self) -> None:
        """The slots are this object's own, and last as long as any result that uses them."""


class DeviceMapStore(MapStore):
    """The second pass has a stream of its own, so that it doesn't queue behind a later batch's network."""

    def __init__(self, layout: RoiLayout, slots: DeviceArray, network: Network, proposals: int) -> None:
        assert network.gpu is not None
        self._network, self._slots = network, slots
        self._scoring_lock = threading.Lock()
        self._closed = False
        with network.on_device():
            self._scoring = CudaRoiOperators(layout, Stream(network.gpu), SCORED_BOXES_A_PASS)
            streams = [cast(GpuLane, lane).stream for lane in network.lanes]
            self._operators = {s: CudaRoiOperators(layout, s, network.max_batch * proposals) for s in streams}

    def operators(self, lane: Lane) -> CudaRoiOperators:
        return self._operators[cast(GpuLane, lane).stream]

    def keep(self, lane: Lane, class_maps: Any, slots: Mapping[int, int]) -> None:
        stream = cast(GpuLane, lane).stream
        for frame, slot in slots.items():
            stream.copy(self._slots[slot : slot + 1], class_maps[frame : frame + 1])
        stream.wait()  # Another stream will read the slots.

    def score(self, rois: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
        with self._scoring_lock:
            if self._closed:
                raise EngineError("the model was closed")
            with self._network.on_device():
                return self._scoring.score(self._slots, rois, class_ids)

    def close(self) -> None:
        with self._scoring_lock:
            self._closed = True


def make_stores(
    layouts: Sequence[RoiLayout], networks: Sequence[Network], capacity: int, proposals: int
) -> list[MapStore]:
    """A store for each network, in the memory where it leaves its maps.

    They share their slots, since the maps of a portrait graph take as many bytes as the usual ones.
    """
    shapes = [(capacity, layout.map_height, layout.map_width, layout.bins * layout.classes) for layout in layouts]
    if networks[0].gpu is None:
        memory = np.empty(shapes[0], np.float32)
        return [HostMapStore(layout, memory.reshape(shape)) for layout, shape in zip(layouts, shapes, strict=True)]
    with networks[0].on_device():
        slots = networks[0].gpu.allocate(shapes[0], np.float32)
    return [
        DeviceMapStore(layout, replace(slots, shape=shape), network, proposals)
        for layout, shape, network in zip(layouts, shapes, networks, strict=True)
    ]
