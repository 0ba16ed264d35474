"""Real RTSP cameras, from mediamtx on loopback: bandwidth, the client's cost, and the age of results.

python -m benchmarks.cameras bandwidth|forwarding|age [--cameras 50] [--seconds 10]
"""

import argparse
import asyncio
import multiprocessing
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

import av
import cv2
import grpc
import numpy as np
import uvloop

from benchmarks.service_cost import on_core
from motserve_client import AsyncClient, Client, Detections, Result
from motserve_client.connection import SERVICE
from motserve_client.sources import Source, open_source
from motserve_client.v1 import tracker_pb2 as pb
from motserve_engines.synthetic import DemoScene
from tests.support.cameras import Camera, Recording
from tests.support.footage import walkers
from tests.support.links import Link
from tests.support.servers import ServerProcess, free_port

FPS, CLIP_FRAMES, TRACKS, EMBEDDING_SIZE = 30, 60, 20, 64
SETTLING_SECONDS = 4  # Opening the cameras leaves a backlog, which lasts until a key frame.


@contextmanager
def camera_of(size: tuple[int, int], bits_a_second: int) -> Iterator[tuple[str, float]]:
    """The URL of a camera with a key frame every two seconds, and the bit rate that its encoder reached."""
    scene, noise = DemoScene(), np.random.default_rng(0).integers(0, 24, (size[1] + CLIP_FRAMES, size[0], 3), np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        path, total = Path(folder, "camera.mp4"), 0
        with av.open(str(path), "w") as file:
            rate = {"b": str(bits_a_second), "maxrate": str(bits_a_second), "bufsize": str(bits_a_second // 2)}
            video = file.add_stream("h264", FPS, options={"preset": "ultrafast", "g": str(CLIP_FRAMES)} | rate)
            video.codec_context.width, video.codec_context.height = size
            for index in range(CLIP_FRAMES + 1):
                image = cv2.add(cv2.resize(scene.frame(index)[0], size), noise[index : index + size[1]])
                for packet in video.encode(av.VideoFrame.from_ndarray(image, "bgr24") if index < CLIP_FRAMES else None):
                    total += packet.size
                    file.mux(packet)
        with closing(Camera(Path(folder), recording=Recording(path))) as camera:
            yield camera.url, 8 * total * FPS / CLIP_FRAMES


def watch(address: str, source: Source, seconds: float, work_seconds: float = 0) -> list[Result]:
    results: list[Result] = []
    with Client(address) as client, client.stream() as stream:
        for result in stream.track_all(source):
            results.append(result)
            time.sleep(work_seconds)
            if result.frame.time - results[0].frame.time >= seconds:
                source.stop()  # The frames that have been sent still get their results.
    return results


def with_walkers(source: Source) -> Source:
    """Twenty tracks with embeddings of PSMOT's size, whatever a detector would make of the picture."""

    def read(stopped: threading.Event) -> Iterator:
        for index, frame in enumerate(source.read(stopped)):
            found = walkers(index, TRACKS)
            yield frame.changed(
                detections=Detections(found.boxes / 3, found.scores, None, np.eye(TRACKS, EMBEDDING_SIZE))
            )

    return replace(source, read=read)


def bandwidth(seconds: float, model: str) -> None:
    with camera_of((640, 360), 2_000_000) as (url, bits_a_second), ServerProcess(model) as server:
        for name, source in (("upload", open_source(url)), ("answers", with_walkers(open_source(url)))):
            with closing(Link(server.settings["port"])) as link:
                results = watch(link.address, source, seconds)
            tracked = [result for result in results if not result.dropped]
            if name == "upload":
                ratio = link.uploaded / sum(len(result.frame.picture.packet.data) for result in results)
                print(f"upload: {ratio:.3f} times the bytes of a camera of {bits_a_second / 1e6:.2f} Mbit/s")
            else:
                rate = 8 * link.downloaded / (len(results) / FPS) / 1e6
                print(
                    f"answers: {rate:.2f} Mbit/s at {len(tracked[-1].tracks)} tracks,",
                    f"{len(tracked)} of {len(results)} frames tracked",
                )


def answer_without_decoding(port: int) -> None:
    """Stands in for servers, since no two cores decode fifty cameras. Its answers are of the real size."""
    ones = dict.fromkeys(("scores", "class_ids", "predicted", "detection_indices", "visible_shares"), [1] * TRACKS)
    answer = pb.Answer(
        tracks=pb.Tracks(ids=range(TRACKS), boxes_pixels=[1] * 4 * TRACKS, **ones),
        source_size={"width_pixels": 1920, "height_pixels": 1080},
        times=dict.fromkeys(pb.StageTimes.DESCRIPTOR.fields_by_name, 0.01),
    )

    async def track(_requests: object, context: grpc.aio.ServicerContext) -> None:
        await context.read()
        opened = pb.Opened(epoch="e", limits={"max_frame_bytes": 2**26}, video_codecs=[pb.VIDEO_CODEC_H264])
        await context.write(pb.TrackResponse(opened=opened))
        while (request := await context.read()) is not grpc.aio.EOF:
            if sequence := request.frame.sequence:
                answer.sequence, answer.checkpoint = sequence, b"" if sequence % 8 else bytes(12_000)
                await context.write(pb.TrackResponse(answer=answer))

    async def serve() -> None:
        codecs = pb.TrackRequest.FromString, pb.TrackResponse.SerializeToString
        methods = {"Track": grpc.stream_stream_rpc_method_handler(track, *codecs)}
        server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler(SERVICE, methods)])
        server.add_insecure_port(f"127.0.0.1:{port}")
        await server.start()
        await server.wait_for_termination()

    uvloop.run(serve())


def by_threads(address: str, sources: list[Source], count: Callable[[int, Result], None]) -> None:
    def run(number: int) -> None:
        for result in client.stream().track_all(sources[number]):
            count(number, result)

    with Client(address, connect_timeout=60) as client, ThreadPoolExecutor(len(sources)) as pool:
        list(pool.map(run, range(len(sources))))


def by_asyncio(address: str, sources: list[Source], count: Callable[[int, Result], None]) -> None:
    async def run(client: AsyncClient, number: int) -> None:
        async for result in client.stream().track_all(sources[number]):
            count(number, result)

    async def run_all() -> None:
        async with AsyncClient(address, connect_timeout=60) as client:
            await asyncio.gather(*(run(client, number) for number in range(len(sources))))

    asyncio.run(run_all())


CLIENTS = {"Client": by_threads, "AsyncClient": by_asyncio}


def forward(client: str, url: str, port: int, cameras: int, seconds: float) -> None:
    """Runs in a process of its own, so that its processor time is the client's alone."""
    counts, skips, ages = [0] * cameras, [0] * cameras, [0.0] * cameras
    sources = [open_source(url) for _ in range(cameras)]

    def count(number: int, result: Result) -> None:
        counts[number] += 1
        skips[number] += result.skipped
        ages[number] = result.age_seconds

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(CLIENTS[client], f"127.0.0.1:{port}", sources, count)
        while not (all(counts) or running.done()):
            time.sleep(0.1)
        time.sleep(SETTLING_SECONDS)
        before = np.array([time.process_time(), sum(counts), sum(skips)])
        time.sleep(seconds)
        used, frames, skipped = np.array([time.process_time(), sum(counts), sum(skips)]) - before
        oldest = max(ages)
        for source in sources:
            source.stop()
    running.result()
    print(
        f"{client}, {cameras} cameras: {frames / seconds:.0f} of {cameras * FPS} frames a second,",
        f"{skipped:.0f} skipped, {oldest:.2f} s old at the end;",
        f"{used / seconds:.2f} cores, {1e6 * used / frames:.0f} us a frame",
    )


def forwarding(cameras: int, seconds: float) -> None:
    """The client has the last core. The camera and the server have the first."""
    spawn, port = multiprocessing.get_context("spawn"), free_port()
    server = spawn.Process(target=answer_without_decoding, args=(port,), daemon=True)
    with ExitStack() as stack:
        with on_core(0):
            server.start()
            stack.callback(server.kill)
            url, bits_a_second = stack.enter_context(camera_of((1920, 1080), 4_000_000))
        print(f"1080p{FPS} at {bits_a_second / 1e6:.1f} Mbit/s", flush=True)
        for name in CLIENTS:
            client = spawn.Process(target=forward, args=(name, url, port, cameras, seconds))
            with on_core(-1):
                client.start()
            client.join()


def age(seconds: float, model: str) -> None:
    with camera_of((640, 360), 2_000_000) as (url, bits_a_second), ServerProcess(model) as server:
        cases = {"a link that carries half": (bits_a_second / 16, 0), "70 ms of work a result": (None, 0.07)}
        for name, (bytes_a_second, work_seconds) in cases.items():
            with closing(Link(server.settings["port"], bytes_a_second)) as link:
                results = watch(link.address, open_source(url), seconds, work_seconds)
            ages, skipped = [result.age_seconds for result in results], sum(result.skipped for result in results)
            print(f"{name}: median age {np.median(ages):.2f} s, worst {max(ages):.2f} s;", end=" ")
            print(f"{len(results)} results and {skipped} reported as skipped, of {results[-1].sequence} frames")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=("bandwidth", "forwarding", "age"))
    parser.add_argument("--cameras", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--model", default="psmot-fast")
    arguments = parser.parse_args()
    if arguments.case == "forwarding":
        forwarding(arguments.cameras, arguments.seconds)
    else:
        {"bandwidth": bandwidth, "age": age}[arguments.case](arguments.seconds, arguments.model)


if __name__ == "__main__":
    main()
