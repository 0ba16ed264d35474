"""What a camera costs while nothing in its picture moves, and whether its vehicles keep their IDs when they pull out.

    python -m benchmarks.at_rest VIDEO [--frame 100] [--seconds 20] [--height 1080] [--model psmot-balance]

One frame of VIDEO is held, with a sensor's noise, as H.264 at 30 frames a second. The video then plays on, and takes
two seconds to reach its own pace. It is sent in real time. The cost is the processor time of the server and the client
from the fifth second to the end of the rest, less that of decoding the same frames at the same pace. Linux only.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.service_cost import processor_seconds
from motserve_client.sources import open_source
from motserve_kernels.boxes import iou_matrix
from tests.support.servers import ServerProcess

FPS = 30
SETTLING_SECONDS = 5
PULLING_OUT_SECONDS = 2
NOISE_LEVELS = 3
ENCODING = {"preset": "superfast", "tune": "zerolatency", "b": "4M", "g": str(2 * FPS)}


def pictures(video: Path, first: int, seconds: int, height: int) -> Iterator[np.ndarray]:
    """The frames, each as its three planes."""
    with av.open(str(video)) as container:
        stream, place = container.streams.video[0], -1
        frames, width = (
            islice(container.decode(stream), first, None),
            2 * round(height * stream.width / stream.height / 2),
        )
        noise = np.random.default_rng(0).normal(0, NOISE_LEVELS, (height + FPS * FPS, width)).astype(np.int8)
        for number in range((seconds + PULLING_OUT_SECONDS) * FPS):
            played = max(number / FPS - seconds, 0) ** 2 / (2 * PULLING_OUT_SECONDS)
            while place < int(played * stream.average_rate):
                planes, place = next(frames).to_ndarray(width=width, height=height, format="yuv420p"), place + 1
            noisy, row = planes.copy(), 7 * number % (FPS * FPS)
            noisy[:height] = cv2.add(planes[:height], noise[row : row + height], dtype=cv2.CV_8U)
            yield noisy


def write(path: Path, frames: Iterator[np.ndarray]) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", FPS, options=ENCODING)
        for number, planes in enumerate(frames):
            picture = av.VideoFrame.from_ndarray(planes, format="yuv420p")
            if not number:
                stream.width, stream.height = picture.width, picture.height
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))


def decoding_share(path: Path, frames: int) -> float:
    """Of a core, with one thread as in the server."""
    with av.open(str(path)) as container:
        container.streams.video[0].thread_count = 1
        packets, started = list(islice(container.demux(video=0), frames)), time.process_time()
        for packet in packets:
            packet.decode()
            time.sleep(1 / FPS)
        return (time.process_time() - started) * FPS / frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path)
    parser.add_argument("--frame", type=int, default=100)
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--height", type=int, default=1080)
    parser.add_argument("--model", default="psmot-balance")
    arguments = parser.parse_args()
    first, last, results, spent = SETTLING_SECONDS * FPS, arguments.seconds * FPS, [], []
    with tempfile.TemporaryDirectory() as folder, ServerProcess(arguments.model) as server, server.client() as client:
        path = Path(folder, "rest.mp4")
        write(path, pictures(arguments.video, arguments.frame, arguments.seconds, arguments.height))
        for result in client.stream().track_all(open_source(path).in_real_time()):
            results.append((result.detected, result.ids, result.boxes))
            if result.sequence in (first, last):
                spent.append((processor_seconds(server.process.pid), time.process_time()))
        decoding = decoding_share(path, 4 * FPS)
    in_server, in_client = np.subtract(*spent[::-1]) * FPS / (last - first)
    looks = sum(detected for detected, *_ in results[first:last]) * FPS / (last - first)
    (_, parked, places), (_, ids, boxes) = results[first], results[-1]
    stayed = set(parked).intersection(*(each for _, each, _ in results[first:last]))
    _, rows, later = np.intersect1d(parked, ids, return_indices=True)
    moved = (iou_matrix(places[rows], boxes[later]).diagonal() < 0.5).sum()
    print("| Share of a core: decoding | The server beyond that | The client | Detections a second | IDs |")
    print("|---" * 5 + "|")
    print(
        f"| {decoding:.1%} | {in_server - decoding:.1%} | {in_client:.1%} | {looks:.1f} | Of {len(parked)}, "
        f"{len(stayed)} lasted the rest, and {len(rows)} two seconds more, of which {moved} had left their places |"
    )


if __name__ == "__main__":
    main()
