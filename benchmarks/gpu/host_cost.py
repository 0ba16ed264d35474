"""What a frame costs the host of a GPU. It needs Linux, and no GPU.

    python -m benchmarks.gpu.host_cost service VIDEO [--seconds 10]
    python -m benchmarks.gpu.host_cost batch

`service` plays VIDEO's first two seconds to and fro, as 1080p30 H.264 cameras of 4 Mbit/s, to the real server at its
default settings. `stand_in`'s replay takes the place of the networks. `batch` times the GPU path's own Python against
the test doubles, and needs g++. The time inside the real driver's and TensorRT's calls is in neither.
"""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pytest

from benchmarks.gpu import lock_samples, stand_in
from benchmarks.gpu.load import BOUND_MILLISECONDS, CAMERA_FPS
from benchmarks.service_cost import processor_seconds
from motserve.load.footage import mean_bytes, video_clip
from motserve.load.trial import Load, run_trial
from motserve_client import AsyncClient, Frame
from motserve_client.sources import open_source
from motserve_client.video.codecs import as_packet, open_decoder
from motserve_engines import load_detector
from motserve_engines.synthetic import DemoScene
from motserve_kernels.cuda.gpu import CudaStream
from tests.support.gpu.host_kernels import HostKernels
from tests.support.gpu.pretend import pretend_gpu
from tests.support.servers import ServerProcess

MODEL = "psmot-balance"
SIZE, BITS_A_SECOND = (1920, 1080), 4_000_000
CLIP_FRAMES = 61  # To and fro, these are two whole groups of pictures.
COSTED_CAMERAS = 3  # Few enough that two cores drop no frame.
BATCH, BATCHES = 1, 7  # A replica that keeps up mostly detects one frame at a time.


def camera_clip(video: str) -> list[Frame]:
    source = open_source(video)
    start = replace(source, read=lambda stopped: islice(source.read(stopped), CLIP_FRAMES))
    return video_clip(start, SIZE, CAMERA_FPS, BITS_A_SECOND)


def decoding_seconds(clip: list[Frame]) -> float:
    """FFmpeg alone, on one thread."""
    decoder, started = open_decoder("h264", b"", 0), time.thread_time()
    for number, frame in enumerate(clip):
        decoder.decode(as_packet(frame.picture.packet.data, number))
    return (time.thread_time() - started) / len(clip)


@contextmanager
def replaying_server(clip: list[Frame], model: str) -> Iterator[tuple[ServerProcess, IO[bytes]]]:
    """A server whose real network has seen each frame once, and the file of its `lock_samples`."""
    with tempfile.NamedTemporaryFile() as samples, pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOCK_SAMPLES", samples.name)
        with ServerProcess(model, command=stand_in.command("replay"), runtime="cpu") as server:
            with server.client() as client:
                list(client.stream(detect_every=1).track_all(clip))
            yield server, samples


def totals(server: ServerProcess) -> np.ndarray:
    names = ("frame_seconds_count", "detect_seconds_count", "detections_total")
    return np.array([*(server.metric(f"motserve_{name}") for name in names), processor_seconds(server.process.pid)])


def batch_totals(server: ServerProcess) -> np.ndarray:
    return np.array([server.metric(f"motserve_batch_size_{name}") for name in ("sum", "count")])


def service(clip: list[Frame], seconds: float, model: str = MODEL, cameras: int = COSTED_CAMERAS) -> None:
    print(f"{8e-6 * CAMERA_FPS * mean_bytes(clip):.1f} Mbit/s; decoding alone: {1e3 * decoding_seconds(clip):.2f} ms")
    with replaying_server(clip, model) as (server, samples), asyncio.Runner() as runner:
        # Lossless, and with time to finish on a busy machine, so that every frame is paid for in full.
        load = Load(clip, CAMERA_FPS, 2 * seconds, 10 * seconds, {})
        before = totals(server)

        def start_counting() -> None:  # Warming up decodes pictures that are no frames of the trial.
            before[:], _ = totals(server), samples.read()

        runner.run(run_trial(server.client(AsyncClient), load, cameras, start_counting))
        locked, (frames, detected, detections, used) = lock_samples.share(samples.read()), totals(server) - before
        print(f"{frames:.0f} frames, {detected / frames:.0%} detected, with {detections / detected:.0f} boxes each")
        print(f"processor time: {1e3 * used / frames:.2f} ms a frame")
        print(f"under Python's lock: {1e3 * locked * used / frames:.2f} ms a frame", flush=True)
        load = Load(clip, CAMERA_FPS, seconds, BOUND_MILLISECONDS / 1000, {"live": True})
        cores = len(os.sched_getaffinity(0))
        for count in range(int(cores * frames / used / CAMERA_FPS), 0, -1):
            before = batch_totals(server)
            trial = runner.run(run_trial(server.client(AsyncClient), load, count))
            print(f"{count} cameras on {cores} cores: median {trial.p50_ms} ms, p99 {trial.p99_ms} ms", flush=True)
            if trial.held:
                detected, batches = batch_totals(server) - before
                print(f"held at a p99 of {BOUND_MILLISECONDS} ms: {count}; mean batch {detected / batches:.1f}")
                break


def batch() -> None:
    """The doubles do a stream's work only when it is waited for, so leaving out the waits leaves the host's share."""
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
            frames = [detector.prepare(scene.frame(70 + number)[0], keep_maps=False) for number in range(BATCH)]
            for _ in range(BATCHES):
                waits.clear()
                started = time.thread_time()
                detector.detect(frames)
                costs.append((time.thread_time() - started - sum(waits)) / len(frames))
    print(
        f"in batches of {BATCH}: {1e3 * statistics.median(costs):.2f} ms a detected frame, {len(waits)} waits a batch"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parts = parser.add_subparsers(dest="part", required=True)
    parts.add_parser("batch")
    served = parts.add_parser("service")
    served.add_argument("video")
    served.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()
    if arguments.part == "batch":
        batch()
    else:
        service(camera_clip(arguments.video), arguments.seconds)


if __name__ == "__main__":
    main()
