"""The processor time that the GPU path's own Python takes for a frame. It needs g++, and no GPU.

    python -m benchmarks.gpu.host_cost

The test doubles do a stream's work only when it is waited for, so leaving out the waits leaves the host's share.
The time inside the real driver's and TensorRT's calls is not in it.
"""

import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from motserve_engines import load_detector
from motserve_engines.synthetic import DemoScene
from motserve_kernels.cuda.gpu import Stream
from tests.support.gpu.host_kernels import HostKernels
from tests.support.gpu.pretend import pretend_gpu

MODEL = "psmot-balance"
BATCHES = 5


def main() -> None:
    waits: list[float] = []
    wait = Stream.wait

    def timed_wait(stream: Stream) -> None:
        started = time.thread_time()
        wait(stream)
        waits.append(time.thread_time() - started)

    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(HostKernels(Path(scratch))) as kernels,
        pytest.MonkeyPatch.context() as patch,
    ):
        pretend_gpu(patch, kernels)
        patch.setattr(Stream, "wait", timed_wait)
        with load_detector(MODEL, "tensorrt", workers=1, cache_dir=Path(scratch)) as detector:
            scene, costs = DemoScene(), []
            frames = [detector.prepare(scene.frame(70 + number)[0]) for number in range(detector.max_batch)]
            for _ in range(BATCHES):
                waits.clear()
                started = time.thread_time()
                for result in detector.detect(frames):
                    result.release()
                costs.append((time.thread_time() - started - sum(waits)) / len(frames))
    microseconds = 1e6 * statistics.median(costs)
    print(f"{MODEL}, {len(frames)} frames a batch: {microseconds:.0f} µs a frame, {len(waits)} waits a batch")


if __name__ == "__main__":
    main()
