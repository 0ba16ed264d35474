"""The processor time that a frame costs the host of a GPU. It needs g++, and no GPU.

    python -m benchmarks.gpu.host_cost VIDEO

The GPU path's own Python runs against the test doubles. They do a stream's work only when it is waited for, so leaving
out the waits leaves the host's share. The rest of the server runs with VIDEO's detections replayed, and no Fine-Match.
The time inside the real driver's and TensorRT's calls is in neither.
"""

import statistics
import sys
import tempfile
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

import cv2
import pytest

from benchmarks.gpu import stand_in
from benchmarks.service_cost import cost
from motserve.pipeline.images import decode_image
from motserve_client import Frame
from motserve_client.sources import open_source
from motserve_engines import load_detector
from motserve_engines.folders import find_folder
from motserve_engines.manifest import read_manifest
from motserve_engines.placement import place_for
from motserve_engines.synthetic import DemoScene
from motserve_kernels.cuda.gpu import CudaStream
from tests.support.footage import encoded
from tests.support.gpu.host_kernels import HostKernels
from tests.support.gpu.pretend import pretend_gpu
from tests.support.servers import ServerProcess
from tests.support.wire import frame_request

MODEL = "psmot-balance"
BATCHES = 5
FRAMES, STREAMS = 40, 25
SIZES = ((1920, 1080), (960, 540))


def gpu_path() -> None:
    waits: list[float] = []
    wait = CudaStream.wait

    def timed_wait(stream: CudaStream) -> None:
        started = time.thread_time()
        wait(stream)
        waits.append(time.thread_time() - started)

    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(HostKernels(Path(scratch))) as kernels,
        pytest.MonkeyPatch.context() as patch,
    ):
        pretend_gpu(patch, kernels)
        patch.setattr(CudaStream, "wait", timed_wait)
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


def rest_of_the_server(video: str) -> None:
    """Decoding and resizing release the interpreter's lock. What is left bounds the time for which a frame holds it."""
    images, manifest = [frame.image for frame in islice(open_source(video), FRAMES)], read_manifest(find_folder(MODEL))
    cv2.setNumThreads(1)
    with ServerProcess(MODEL, command=stand_in.command("replay"), runtime="cpu", matcher="none") as server:
        for size in SIZES:
            jpegs = [encoded(cv2.resize(image, size), ".jpg", cv2.IMWRITE_JPEG_QUALITY, 90) for image in images]
            requests = [frame_request(Frame(jpeg)) for jpeg in jpegs]
            cost(server.address, server.process.pid, requests)
            served, _ = cost(server.address, server.process.pid, requests, STREAMS)
            started = time.process_time()
            for jpeg in jpegs:
                place_for(manifest, *decode_image(jpeg, manifest.input_size, 2**30))
            decoding = (time.process_time() - started) / len(jpegs)
            print(
                f"{size[0]}x{size[1]} JPEG of {len(jpegs[0]) / 1000:.0f} kB: {1e3 * served:.2f} ms a frame,"
                f" of which {1e3 * decoding:.2f} decoding and resizing, and {1e3 * (served - decoding):.2f} the rest"
            )


if __name__ == "__main__":
    gpu_path()
    rest_of_the_server(sys.argv[1])
