"""Many streams that come and go, for a long time: do the server's memory and latency stay flat?

    python -m benchmarks.soak [--frames 1000000] [--streams 50] [--image-streams 1]

Each stream sends its next frame when the last is answered. It ends cleanly, or is cut off with a frame in flight,
and half the time the next one resumes it. Most frames carry detections, so that a million fit in minutes.
The number of streams that send images is constant, or the p99 would follow their comings and goings.
"""

import argparse
import asyncio
import random
import sys
import time
from dataclasses import dataclass, field

import grpc
import numpy as np

from motserve_client import Detections, Frame
from motserve_client.connection import TRACK_METHOD, Connection
from motserve_client.v1 import tracker_pb2 as pb
from tests.support.footage import encoded, panning_demo, walkers
from tests.support.servers import ServerProcess
from tests.support.wire import frame_request, open_request

PERIODS = 10
WARM_PERIOD = 1
MAX_GROWTH = 1.05
MAX_SLOWDOWN = 1.5
STREAM_FRAMES = (20, 1000)
LOOP_FRAMES = 500


@dataclass
class Soak:
    """The load, and for each tenth of it the server's resident megabytes and the p99 of the round trips."""

    server: ServerProcess
    frame_count: int
    image_streams: int
    longest_stream: int = STREAM_FRAMES[1]
    periods: list[tuple[float, float]] = field(default_factory=list)
    streams_opened: int = 0
    _latencies: list[float] = field(default_factory=list)

    async def run(self, stream_count: int) -> None:
        self._images = [frame_request(Frame(encoded(frame.image))) for frame in panning_demo(10)]
        self._detections = [frame_request(Frame(detections=coming_and_going(index))) for index in range(LOOP_FRAMES)]
        await asyncio.gather(*(self._keep_a_stream_open(seed) for seed in range(stream_count)))

    async def _keep_a_stream_open(self, seed: int) -> None:
        chance, checkpoint = random.Random(seed), b""
        requests = self._images if seed < self.image_streams else self._detections
        while len(self.periods) < PERIODS:
            self.streams_opened += 1
            async with Connection(self.server.address).dial(grpc.aio) as channel:
                call = channel.stream_stream(TRACK_METHOD, None, pb.TrackResponse.FromString)()
                await call.write(open_request(name=f"camera {self.streams_opened}", checkpoint=checkpoint))
                await call.read()
                for index in range(chance.randint(STREAM_FRAMES[0], self.longest_stream)):
                    checkpoint = await self._exchange(call, requests[index % len(requests)])
                    if len(self.periods) >= PERIODS:
                        break
                await (call.write(requests[0]) if chance.random() < 0.5 else call.done_writing())
            checkpoint = checkpoint if chance.random() < 0.5 else b""

    async def _exchange(self, call: grpc.aio.StreamStreamCall, request: bytes) -> bytes:
        started = time.perf_counter()
        await call.write(request)
        answer = (await call.read()).answer
        if not answer.HasField("tracks"):
            raise AssertionError(f"a frame was not tracked: {answer}")
        self._latencies.append(time.perf_counter() - started)
        if len(self._latencies) * PERIODS >= self.frame_count:
            self.periods.append((self.server.megabytes(), float(np.percentile(self._latencies, 99))))
            self._latencies.clear()
        return answer.checkpoint

    @property
    def growth(self) -> float:
        """The highest memory after warming up, over the warm level."""
        return max(megabytes for megabytes, _ in self.periods[WARM_PERIOD:]) / self.periods[WARM_PERIOD][0]

    @property
    def slowdown(self) -> float:
        """The p99 of the last three periods, over that of the first three warm ones."""
        worst = [p99 for _, p99 in self.periods[WARM_PERIOD:]]
        return float(np.median(worst[-3:]) / np.median(worst[:3]))


def coming_and_going(index: int) -> Detections:
    """Twenty objects of a row of forty, so that tracks are born and end all the time."""
    everyone = walkers(index, 40)
    shown = (np.arange(20) + index * 40 // LOOP_FRAMES) % 40
    return Detections(everyone.boxes[shown], everyone.scores[shown])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1_000_000)
    parser.add_argument("--streams", type=int, default=50)
    parser.add_argument("--image-streams", type=int, default=1, help="how many of them send JPEGs")
    parser.add_argument("--model", default="psmot-fast")
    arguments = parser.parse_args()
    with ServerProcess(arguments.model) as server:
        soak = Soak(server, arguments.frames, arguments.image_streams)
        asyncio.run(soak.run(arguments.streams))
        images = server.metric("motserve_detect_seconds_count")
    for number, (megabytes, p99) in enumerate(soak.periods, start=1):
        print(f"{number * arguments.frames // PERIODS:>9,} frames  {megabytes:6.1f} MB  p99 {p99 * 1000:6.1f} ms")
    print(f"{soak.streams_opened} streams, {images:.0f} images; memory x{soak.growth:.3f}, p99 x{soak.slowdown:.2f}")
    sys.exit(soak.growth > MAX_GROWTH or soak.slowdown > MAX_SLOWDOWN)


if __name__ == "__main__":
    main()
