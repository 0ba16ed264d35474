"""What the service itself costs, as processor time in the server for each frame. Linux only.

python -m benchmarks.service_cost [echo] [scaling] [pixels] [start] [--video VIDEO]

`pixels` runs on a synthetic scene under a panning camera, or on the first frames of VIDEO.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import grpc
import numpy as np

from motserve_client import Frame
from motserve_client.connection import SERVICE, TRACK_METHOD, Connection
from motserve_client.sources import open_source
from motserve_client.v1 import tracker_pb2 as pb
from tests.support.footage import encoded, panning_demo, walker_frames
from tests.support.servers import MOTSERVE, ServerProcess
from tests.support.wire import frame_request, open_request

REPEATS = 5
PICTURES = 200
MODEL = "psmot-fast"


async def serve_echo() -> None:
    """The yardstick: a grpc.aio server that parses each request and sends it back."""

    async def echo(requests, _context):  # type: ignore[no-untyped-def]
        async for request in requests:
            yield request

    handler = grpc.stream_stream_rpc_method_handler(echo, pb.TrackRequest.FromString, pb.TrackRequest.SerializeToString)
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler(SERVICE, {"Track": handler})])
    print(server.add_insecure_port("127.0.0.1:0"), flush=True)
    await server.start()
    await server.wait_for_termination()


@contextmanager
def echo_server() -> Iterator[tuple[str, int]]:
    command = [sys.executable, "-m", __spec__.name, "--serve-echo"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield f"127.0.0.1:{int(process.stdout.readline())}", process.pid
        finally:
            process.kill()


def processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def cost(address: str, pid: int, requests: list[bytes], streams: int = 1, **options: object) -> tuple[float, float]:
    """The server's processor time and the elapsed time for each frame, with every stream sent as fast as it goes."""
    opening = open_request(**{"detection_interval_frames": 1} | options)

    async def send() -> None:
        async with Connection(address).dial(grpc.aio) as channel:
            answers = [None async for _ in channel.stream_stream(TRACK_METHOD)(iter([opening, *requests]))]
        if len(answers) != len(requests) + 1:
            raise AssertionError(f"{len(answers) - 1} answers to {len(requests)} frames")

    async def send_all() -> None:
        await asyncio.gather(*(send() for _ in range(streams)))

    before, started, frames = processor_seconds(pid), time.perf_counter(), len(requests) * streams
    asyncio.run(send_all())
    return (processor_seconds(pid) - before) / frames, (time.perf_counter() - started) / frames


def detection_requests(frame_count: int, objects: int) -> list[bytes]:
    return [frame_request(frame) for frame in walker_frames(frame_count, objects)]


@contextmanager
def on_core(rank: int) -> Iterator[None]:
    """Holds this thread, and the threads and processes that it starts, to one of its cores."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [sorted(cores)[rank]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def against_echo() -> None:
    """Both servers have the last core, and their client the first."""
    with ExitStack() as stack:
        with on_core(-1):
            server, echo = stack.enter_context(ServerProcess(matcher="fine-match")), stack.enter_context(echo_server())
        stack.enter_context(on_core(0))
        for streams in (1, 8):
            requests = detection_requests(8000 // streams, 20)
            targets = (echo, (server.address, server.process.pid))
            runs = [[cost(*target, requests, streams) for target in targets] for _ in range(REPEATS)]
            (bare, bare_elapsed), (ours, elapsed) = np.median(runs, axis=0)
            print(
                f"20 detections, {streams} streams: echo {1 / bare_elapsed:.0f}, motserve {1 / elapsed:.0f} frames"
                f" a second, ratio {bare_elapsed / elapsed:.2f}; processor time {bare * 1e6:.0f} and"
                f" {ours * 1e6:.0f} us a frame, ratio {bare / ours:.2f}"
            )


def scaling() -> None:
    with ServerProcess() as server:
        for objects, streams, frames in ((20, 10, 400), (20, 100, 40), (200, 10, 100), (2000, 10, 15)):
            seconds, _ = cost(server.address, server.process.pid, detection_requests(frames, objects), streams)
            print(f"{objects} detections, {streams} streams: {seconds * 1e6:.0f} us a frame")


def against_bare_detector(video: str | None) -> None:
    """Both sides keep every core busy, since a frame costs a few percent more beside another."""
    from motserve.pipeline.images import decode_image
    from motserve_engines import load_detector

    frames = islice(open_source(video), PICTURES) if video else panning_demo(PICTURES)
    pictures = [Frame(encoded(cv2.resize(frame.image, (1920, 1080))), frame.time) for frame in frames]
    requests = [frame_request(picture) for picture in pictures]
    cv2.setNumThreads(1)
    with ServerProcess(MODEL, runtime="cpu") as server, load_detector(MODEL, "cpu") as detector:

        def detect(picture: Frame) -> None:
            prepared = detector.prepare(*decode_image(picture.image, detector.manifest.input_size, 2**30))
            detector.detect([prepared])[0].release()

        def bare_cost() -> float:
            before = time.process_time()
            with ThreadPoolExecutor(detector.workers) as threads:
                list(threads.map(detect, pictures))
            return (time.process_time() - before) / len(pictures)

        served = partial(cost, server.address, server.process.pid, requests)
        runs = [(bare_cost(), served()[0], served(disable_fine_match=True)[0]) for _ in range(REPEATS)]
    bare, default, plain = np.median(runs, axis=0)
    print(f"1080p JPEGs from {video or 'a panning camera'}: decode and detect {bare * 1e3:.1f} ms")
    for name, seconds in (("the service", default), ("with Fine-Match off", plain)):
        print(f"  {name}: {seconds * 1e3:.1f} ms, {seconds / bare - 1:+.0%}")


def start_up() -> None:
    def timed(action: Callable[[], object]) -> float:
        started = time.perf_counter()
        action()
        return time.perf_counter() - started

    seconds = min(timed(lambda: subprocess.run([*MOTSERVE, "--help"], capture_output=True)) for _ in range(REPEATS))
    print(f"motserve --help: {seconds:.2f} s")
    with ServerProcess(MODEL, runtime="cpu") as server, server.client() as client:
        server.stop()
        print(f"{MODEL} is ready in {timed(server.start):.1f} s, at {server.megabytes():.0f} MB")
        images = [encoded(cv2.resize(frame.image, (1920, 1080))) for frame in panning_demo(4)]
        streams, megabytes = [], []
        for _ in range(21):
            streams.append(client.stream())
            list(streams[-1].track_all(images))
            megabytes.append(server.megabytes())
        print(f"one 1080p stream: {megabytes[0]:.0f} MB; each of 20 more: {(megabytes[-1] - megabytes[0]) / 20:.2f} MB")


def main() -> None:
    parts = {
        "echo": against_echo,
        "scaling": scaling,
        "pixels": lambda: against_bare_detector(arguments.video),
        "start": start_up,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--video")
    parser.add_argument("--serve-echo", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve_echo:
        asyncio.run(serve_echo())
    for part in arguments.parts:
        parts[part]()


if __name__ == "__main__":
    main()
