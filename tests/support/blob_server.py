"""The real server, with a detector whose results are known exactly: it finds the bright rectangles of a dark frame.

A frame's top left corner can make it slow, or make it fail. See `footage.blob_image`.
"""

import os
import random
import threading
import time
from pathlib import Path

import cv2
import numpy as np

import motserve_engines
from motserve.cli import main
from motserve_engines import Detector, DeviceError, EngineError, FrameResult
from motserve_engines.manifest import DetectorManifest
from tests.support.footage import BUG, DEVICE_LOST, SLOW, SLOW_SECONDS


class BlobDetector(Detector):
    """Two workers and few buffers, so that frames finish out of order and the pool runs dry."""

    manifest = DetectorManifest(name="blobs", input_size=(320, 320), classes=("tall", "wide"))
    runtime_name = runtime_reason = precision = "test"
    max_batch, workers, capacity, has_wide_worker = 3, 2, 5, False

    def __init__(self, *_arguments, **_options):
        self.fingerprint = os.environ.get("MOTSERVE_BLOB_WEIGHTS", "first")
        self._seconds = float(os.environ.get("MOTSERVE_BLOB_SECONDS", 0))
        self._buffers = threading.Semaphore(self.capacity)
        while (gate := os.environ.get("MOTSERVE_BLOB_GATE")) and not Path(gate).exists():
            time.sleep(0.02)

    def _detect_batch(self, frames, wide):
        orders = [tuple(frame.pixels[0, 0]) for frame in frames]
        if DEVICE_LOST in orders:
            raise DeviceError("the device fell off the bus")
        if BUG in orders:
            raise KeyError("an internal detail")
        time.sleep(self._seconds + SLOW_SECONDS * orders.count(SLOW) + random.uniform(0, 0.002))
        return [self._find(frame) for frame in frames]

    def _find(self, frame):
        if frame.keep_maps and not self._buffers.acquire(blocking=False):
            raise EngineError("more results are held than the detector has buffers")
        bright = (frame.pixels.min(axis=2) > 160).astype(np.uint8)
        left, top, width, height, _area = cv2.connectedComponentsWithStats(bright)[2][1:].T
        boxes = frame.to_source(np.stack([left, top, left + width, top + height], axis=1).astype(np.float32))
        count = len(boxes)
        visibility = np.tile(np.array([[True, False], [True, True]]), (count, 1, 1))
        return FrameResult(
            boxes,
            np.full(count, 0.9, np.float32),
            (width > height).astype(np.int32),
            np.tile(np.float32([0.6, 0.8]), (count, 1)),
            visibility,
            np.full(count, 0.75, np.float32),
            on_release=self._buffers.release if frame.keep_maps else None,
        )

    def close(self):
        pass


if __name__ == "__main__":
    os.environ["MOTSERVE_MODEL"] = "psmot-fast"  # The command checks the name, and the blob detector ignores it.
    motserve_engines.load_detector = BlobDetector
    main()
