"""Frames a second through each interface, from small inputs to large. It prints tables in Markdown.

    python -m benchmarks.interfaces VIDEO [pixels] [objects] [streams] [--model psmot-fast]

VIDEO is any source of `motserve track` with people in it; its first frames are resized to each size. The client
shares the server's cores. Every interface detects at the automatic rate.
"""

import argparse
import asyncio
import re
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from time import perf_counter

import cv2
import numpy as np

from benchmarks.service_cost import cost
from motserve import Tracker
from motserve_client import AsyncClient, Frame
from motserve_client.sources import open_source
from tests.support.footage import FPS, encoded, walker_frames, write_video
from tests.support.servers import ServerProcess, run_motserve
from tests.support.wire import frame_request

SIZES = {"VGA": (640, 480), "1080p": (1920, 1080), "4K": (3840, 2160)}
OBJECTS, STREAMS = (1, 20, 100, 500), (1, 8, 64)
PICTURES, DETECTION_FRAMES = 48, 512
INTERFACES = ("Bare gRPC", "`track_all`", "asyncio `track_all`", "`track`", "`motserve track`")
RUNNER = asyncio.Runner()  # gRPC logs errors about every event loop that has been closed.


def rate(frames: Sequence[Frame], consume: Callable[[Sequence[Frame]], object]) -> float:
    started = perf_counter()
    consume(frames)
    return len(frames) / (perf_counter() - started)


def through_asyncio(server: ServerProcess, frames: Sequence[Frame], streams: int = 1) -> None:
    """Each stream sends its share of the frames."""

    async def send(client: AsyncClient, share: Sequence[Frame]) -> None:
        async with client.stream() as stream:
            async for result in stream.track_all(share):
                assert result.error is None and result.tracks is not None

    async def send_all() -> None:
        async with server.client(AsyncClient) as client:
            await asyncio.gather(*(send(client, frames[: len(frames) // streams]) for _ in range(streams)))

    RUNNER.run(send_all())


def through_clients(server: ServerProcess, frames: Sequence[Frame]) -> list[float]:
    """The rates of all the interfaces but the command."""
    requests = [frame_request(frame) for frame in frames]
    with server.client() as client, client.stream() as pipelined, client.stream() as singly:
        return [
            1 / cost(server.address, server.process.pid, requests, detection_interval_frames=None)[1],
            rate(frames, lambda frames: sum(len(result.tracks) for result in pipelined.track_all(frames))),
            rate(frames, partial(through_asyncio, server)),
            rate(frames, lambda frames: sum(len(singly.track(frame).tracks) for frame in frames)),
        ]


def through_command(server: ServerProcess, folder: Path, *arguments: object) -> float:
    """The rate that `motserve track` reports while it writes MOTChallenge rows."""
    finished = run_motserve("track", *arguments, "--server", server.address, "--output", folder / "tracks.txt")
    return float(re.findall(r"at ([\d.]+) fps", finished.stdout)[0])


def print_row(*cells: object) -> None:
    print("| " + " | ".join(f"{cell:,.0f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |")


def print_heading(*cells: object) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def timed_frames(images: Sequence[np.ndarray | bytes]) -> list[Frame]:
    return [Frame(image, number / FPS) for number, image in enumerate(images)]


def pixels(server: ServerProcess, originals: list[np.ndarray], folder: Path) -> None:
    print_heading("Input", *INTERFACES)
    for name, size in SIZES.items():
        images = [cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in originals]
        jpegs = [encoded(image) for image in images]
        for number, jpeg in enumerate(jpegs):
            (folder / f"{number}.jpg").write_bytes(jpeg)
        rates = through_clients(server, timed_frames(jpegs))
        print_row(f"{name} JPEG", *rates, through_command(server, folder, folder))
        rates, video = through_clients(server, timed_frames(images)), write_video(folder / "clip.mp4", images)
        print_row(f"{name} raw or H.264", *rates, through_command(server, folder, video))


def objects(server: ServerProcess, _originals: list[np.ndarray], folder: Path) -> None:
    print_heading("Detections", "`Tracker`", *INTERFACES)
    (folder / "seqinfo.ini").write_text(f"[Sequence]\nframeRate={FPS}\nseqLength={DETECTION_FRAMES}\n")

    def in_process(frames: Sequence[Frame]) -> None:
        tracker = Tracker()
        for frame in frames:
            tracker.update(frame.detections.boxes, frame.detections.scores, frame.time)

    for count in OBJECTS:
        frames = list(walker_frames(DETECTION_FRAMES, count))
        rows = [
            (number, -1, *box[:2], *(box[2:] - box[:2]), 0.9)
            for number, frame in enumerate(frames, 1)
            for box in frame.detections.boxes
        ]
        np.savetxt(folder / "det.txt", rows, "%g", ",")
        in_process(frames[:9])
        command = through_command(server, folder, folder, "--detections", folder / "det.txt")
        print_row(count, rate(frames, in_process), *through_clients(server, frames), command)


def streams(server: ServerProcess, originals: list[np.ndarray], _folder: Path) -> None:
    print_heading("Streams, by the asyncio client", *STREAMS)
    jpegs = [encoded(cv2.resize(image, (1280, 720))) for image in originals]
    inputs = {"720p JPEG": timed_frames(4 * jpegs), "20 detections": list(walker_frames(4 * DETECTION_FRAMES))}
    for name, frames in inputs.items():
        print_row(name, *(rate(frames, partial(through_asyncio, server, streams=count)) for count in STREAMS))


def main() -> None:
    parts = {part.__name__: part for part in (pixels, objects, streams)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video")
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--model", default="psmot-fast")
    arguments = parser.parse_args()
    originals = [frame.image for frame in islice(open_source(arguments.video), PICTURES)]
    with ServerProcess(arguments.model, runtime="cpu") as server:
        for part in arguments.parts:
            with tempfile.TemporaryDirectory() as folder:
                parts[part](server, originals, Path(folder))


if __name__ == "__main__":
    main()
