"""Reading a camera on a thread of its own, so that every frame's age is known and an outage loses none."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from queue import Empty, SimpleQueue

import numpy as np

from motserve_client.frames import PAUSE, Frame
from motserve_client.pacing import MAX_OUTAGE_SECONDS, MAX_WAIT_SECONDS

MAX_BYTES = 64 * 2**20  # 30 s at 17 Mbit/s, or a second or two of a webcam's pixels.
POLL_SECONDS = 0.1
EXIT_SECONDS = 1.0

# Passes a camera's frames to the function until the event is set.
Read = Callable[[Callable[[Frame], None], threading.Event], None]


class FrameBuffer:
    """Holds what a camera gives until it is asked for. Past its limits the oldest frames go, and are counted."""

    def __init__(self) -> None:
        self._frames: deque[Frame] = deque()
        self._bytes = self._missed = 0
        self._error: Exception | None = None
        self._lock = threading.Lock()
        self._wake: SimpleQueue[None] = SimpleQueue()  # A Condition would cost several times as much.
        self._closed = threading.Event()

    def frames(self, read: Read, stopped: threading.Event) -> Iterator[Frame]:
        """Start the camera, and give its frames until `stopped` is set. Its error comes after its last frame."""
        reader = threading.Thread(target=self._fill, args=(read,), name="motserve-camera", daemon=True)
        reader.start()
        try:
            while not stopped.is_set():
                if frame := self._take():
                    yield frame
        finally:
            self._closed.set()
            reader.join(EXIT_SECONDS)

    def _take(self) -> Frame | None:
        if not (self._frames or self._error):
            try:
                self._wake.get(timeout=POLL_SECONDS)
            except Empty:
                return None
        with self._lock:
            if not self._frames:
                if self._error:
                    raise self._error
                return None
            frame = self._pop()
            if self._missed and frame is not PAUSE:
                frame, self._missed = frame.changed(missed=self._missed), 0
            return frame

    def _fill(self, read: Read) -> None:
        try:
            read(self._add, self._closed)
        except Exception as error:
            self._error = error

    def _add(self, frame: Frame) -> None:
        oldest_kept = time.monotonic() - MAX_OUTAGE_SECONDS - MAX_WAIT_SECONDS
        with self._lock:
            while self._frames and (self._bytes > MAX_BYTES or (self._frames[0].captured_at or 0) < oldest_kept):
                self._missed += self._pop() is not PAUSE
            self._frames.append(frame)
            self._bytes += _size(frame)
        if self._wake.empty():
            self._wake.put(None)

    def _pop(self) -> Frame:
        self._bytes -= _size(self._frames[0])
        return self._frames.popleft()


def _size(frame: Frame) -> int:
    if frame.picture:
        return len(frame.picture.packet.data)
    return frame.image.nbytes if isinstance(frame.image, np.ndarray) else 0
