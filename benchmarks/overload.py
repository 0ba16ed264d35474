"""The overload scenarios at full size, with the real model and with timings.

python -m benchmarks.overload [live] [neighbours] [refusals] [churn] [--seconds 60] [--model psmot-fast]
"""

import argparse
import itertools
import time
from collections.abc import Iterator

import grpc
import numpy as np

from motserve_client import Frame, Stream
from tests.support.footage import blob_image, encoded, jpeg_claiming, panning_demo, walkers
from tests.support.servers import ServerProcess, wait_until
from tests.support.wire import RawCall, frame_request

SAMPLES = 60
CHURNED_STREAMS = 10_000


def spread(seconds: list[float]) -> str:
    median, worst = np.percentile(seconds, (50, 99)) * 1000
    return f"median {median:.1f} ms, p99 {worst:.1f} ms"


def demo_jpegs() -> list[bytes]:
    return [encoded(frame.image) for frame in panning_demo(SAMPLES)]


def latencies(stream: Stream, frames: list[bytes] | list[Frame]) -> list[float]:
    return [stream.track(frame).latency_seconds for frame in frames]


def live_at_twice_capacity(server: ServerProcess, seconds: float) -> None:
    images = demo_jpegs()
    with server.client() as client:
        stream, started = client.stream(), time.monotonic()
        count = len(list(stream.track_all(images)))
        interval = (time.monotonic() - started) / count / 2
        started = time.monotonic()

        def camera() -> Iterator[Frame]:
            for index, image in zip(range(round(seconds / interval)), itertools.cycle(images)):
                due = started + index * interval
                time.sleep(max(0, due - time.monotonic()))
                yield Frame(image, due)

        results = client.stream(live=True, detect_every=1).track_all(camera())
        ages = [None if result.dropped else time.monotonic() - result.frame.time for result in results]
    counted = server.metric("motserve_frames_total", outcome="dropped")
    print(f"live at {1 / interval:.0f} fps: {ages.count(None)} of {len(ages)} dropped, {counted:.0f} in the metrics")
    for name, part in (("first", ages[: len(ages) // 4]), ("last", ages[-len(ages) // 4 :])):
        print(f"  age of the answers in the {name} quarter: {spread([age for age in part if age])}")


def neighbours(server: ServerProcess, _seconds: float) -> None:
    images = demo_jpegs()
    backlogs = {"silent": [], "broken": [images[0][:5000]], "greedy": images * 100}
    with server.client() as client:
        print(f"a stream alone: {spread(latencies(client.stream(), images))}")
        for kind, backlog in backlogs.items():
            with RawCall(server.address) as other:
                other.open()
                for image in backlog:
                    other.send(frame_request(Frame(image)))
                print(f"  beside a {kind} one: {spread(latencies(client.stream(), images))}")


def refusals(server: ServerProcess, _seconds: float) -> None:
    frames = {
        "a JPEG that claims 30,000 px a side": Frame(jpeg_claiming(30_000)),
        "50,000 detections": Frame(detections=walkers(0, 50_000)),
        "10 MB that is no image": Frame(b"\xff\xd8" + b"\xff" * 10_000_000),
    }
    with server.client() as client, RawCall(server.address) as call:
        latencies(client.stream(), [encoded(blob_image(0, (1920, 1080)))] * 5)
        call.open()
        server.cap_memory(spare_megabytes=300)
        for name, frame in frames.items():
            request, seconds = frame_request(frame), []
            for _ in range(10):
                started, answer = time.perf_counter(), call.ask(request)
                seconds.append(time.perf_counter() - started)
            print(f"{name}: {spread(seconds)}: {answer.error.message}")


def churn(server: ServerProcess, count: int) -> None:
    """Open streams with ever new names, and cancel each with a frame under way."""
    with grpc.insecure_channel(server.address) as channel:
        for number in range(count):
            with RawCall(None, channel) as call:
                try:
                    call.open(name=f"camera {number}")
                except grpc.RpcError as error:  # Full: the server may not yet have noticed that the last two left.
                    if error.code() != grpc.StatusCode.RESOURCE_EXHAUSTED:
                        raise
                call.send(frame_request(Frame(blob_image(number))))
                while call.taken < 2 and not call.has_ended:
                    time.sleep(0)
    wait_until(lambda: server.metric("motserve_streams") == 0)


def churned_streams(server: ServerProcess, _seconds: float) -> None:
    for done, count in ((0, CHURNED_STREAMS // 10), (CHURNED_STREAMS // 10, CHURNED_STREAMS * 9 // 10)):
        churn(server, count)
        print(f"after {done + count} cancelled streams: {server.megabytes():.1f} MB, {len(server.samples())} series")
    with server.client() as client:
        print("  errors of two new streams:", [client.stream().track(blob_image(0)).error for _ in range(2)])


def main() -> None:
    parts = {"live": live_at_twice_capacity, "neighbours": neighbours, "refusals": refusals, "churn": churned_streams}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seconds", type=float, default=60, help="how long the live stream runs")
    parser.add_argument("--model", default="psmot-fast")
    arguments = parser.parse_args()
    for part in arguments.parts:
        with ServerProcess(arguments.model, **{"max_streams": 2} if part == "churn" else {}) as server:
            parts[part](server, arguments.seconds)


if __name__ == "__main__":
    main()
