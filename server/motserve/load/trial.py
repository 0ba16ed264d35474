"""One trial: so many cameras for so long.

The loop is open. Every frame has a time at which it is due, whatever became of the frames before it, and its latency
counts from then. So a server that stalls is charged for every frame that it held up, sent or not.
"""

import asyncio
import contextlib
import math
import random
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass

import numpy as np

from motserve_client import AsyncClient, AsyncStream, ClientError, Frame, StreamOptions, UnreachableError

# How long after the bound the last frames are still awaited, so that a near miss shows its latency.
GRACE_SECONDS = 1.0
LAG_PROBE_SECONDS = 0.01


@dataclass(frozen=True)
class Load:
    """What each camera does, and what counts as holding it."""

    clip: Sequence[Frame]
    fps: float
    seconds: float
    p99_bound_seconds: float
    options: StreamOptions

    @property
    def frame_count(self) -> int:
        """Frames due from one camera."""
        return max(1, round(self.fps * self.seconds))


@dataclass(frozen=True)
class Trial:
    """What came of a trial.

    A frame that was not tracked, or whose detection was put off, counts as infinitely late. Such a percentile is None.
    """

    streams: int
    held: bool
    frames_due: int
    frames_tracked: int = 0
    frames_detected: int = 0
    """How many of those had detections, and did not lie between two frames that had."""
    p50_ms: float | None = None
    p99_ms: float | None = None
    generator_lag_p99_ms: float | None = None
    """How late this process's own timers ran. That much of the latency may be ours and not the server's."""
    note: str = ""


class _Camera:
    def __init__(self, stream: AsyncStream, load: Load, seed: int) -> None:
        self._load = load
        # Real cameras neither take turns, nor show the same picture, nor send their costly key frames at one moment.
        chance = random.Random(seed)
        self._phase_seconds = chance.random() / load.fps
        self._clip_start = chance.randrange(len(load.clip))
        self._start: asyncio.Future[float] = asyncio.get_running_loop().create_future()
        self._results = stream.track_all(self._frames())
        self.latencies = np.full(load.frame_count, np.inf)
        self.detected = 0
        self.fault = ""

    async def warm_up(self) -> None:
        """Open the stream and wait for one answer, which also outlasts the previous trial's backlog.

        A video's decoder catches up from the last key frame now, so that no frame of the trial pays for that.
        """
        if error := (await anext(self._results)).error:
            raise ClientError(f"the server refuses these frames: {error}")

    async def run(self, start: float) -> None:
        self._start.set_result(start)
        index = 0
        try:
            async for result in self._results:
                if not (result.dropped or result.error or result.postponed):
                    self.detected += result.detected
                    self.latencies[index] = time.monotonic() - self._due(index)
                self.fault = result.error or self.fault
                index += 1
        except UnreachableError as error:
            self.fault = str(error)

    async def _frames(self) -> AsyncIterator[Frame]:
        yield self._frame(-1)
        await self._start
        for index in range(self._load.frame_count):
            await asyncio.sleep(self._due(index) - time.monotonic())
            yield self._frame(index)

    def _due(self, index: int) -> float:
        return self._start.result() + self._phase_seconds + index / self._load.fps

    def _frame(self, index: int) -> Frame:
        clip = self._load.clip
        return clip[(self._clip_start + index) % len(clip)].changed(time=(index + 1) / self._load.fps)


async def run_trial(client: AsyncClient, load: Load, streams: int, on_warm: Callable[[], None] = lambda: None) -> Trial:
    """Run this many cameras, after `on_warm`. It ends by itself, however far the server falls behind."""
    # Room for every frame that could still be in time, so that the client never holds one of those back.
    options: StreamOptions = {**load.options, "window": math.ceil(load.fps * load.p99_bound_seconds) + 2}
    cameras = [_Camera(client.stream(f"bench-{number}", **options), load, number) for number in range(streams)]
    frames_due = streams * load.frame_count
    lags: list[float] = []
    async with client:
        for outcome in await asyncio.gather(*(camera.warm_up() for camera in cameras), return_exceptions=True):
            if isinstance(outcome, UnreachableError):  # As when the server is at its max_streams.
                return Trial(streams, held=False, frames_due=frames_due, note=str(outcome))
            if outcome:
                raise outcome
        on_warm()
        watcher = asyncio.create_task(_watch_lag(lags))
        start = time.monotonic()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(load.frame_count / load.fps + load.p99_bound_seconds + GRACE_SECONDS):
                await asyncio.gather(*(camera.run(start) for camera in cameras))
        watcher.cancel()
    latencies = np.concatenate([camera.latencies for camera in cameras])
    p99_ms = _percentile_ms(latencies, 99)
    return Trial(
        streams,
        held=p99_ms is not None and p99_ms <= 1000 * load.p99_bound_seconds,
        frames_due=frames_due,
        frames_tracked=int(np.isfinite(latencies).sum()),
        frames_detected=sum(camera.detected for camera in cameras),
        p50_ms=_percentile_ms(latencies, 50),
        p99_ms=p99_ms,
        generator_lag_p99_ms=_percentile_ms(np.array(lags or [0]), 99),
        note=next((camera.fault for camera in cameras if camera.fault), ""),
    )


async def _watch_lag(lags: list[float]) -> None:
    while True:
        due = time.monotonic() + LAG_PROBE_SECONDS
        await asyncio.sleep(LAG_PROBE_SECONDS)
        lags.append(max(0, time.monotonic() - due))


def _percentile_ms(seconds: np.ndarray, percent: float) -> float | None:
    value = float(np.percentile(seconds, percent, method="inverted_cdf"))  # Interpolating would choke on infinity.
    return round(1000 * value, 2) if math.isfinite(value) else None
