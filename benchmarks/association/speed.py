"""Microseconds a frame of `Tracker.update`, on one core: `python -m benchmarks.association.speed [--peer]`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import numpy as np
import typer

from benchmarks.association.peers import as_rows, boxmot_tracker
from benchmarks.association.sets import DEFAULT_DATA, read_row
from motserve import Tracker
from motserve.tracking import ASSOCIATIONS, warm_up

Frames = Sequence[tuple[Any, ...]]
ROUNDS = 3
FPS = 30
LONG_RUN_FRAMES = 100_000


def spread_out(count: int, frames: int = 100) -> Frames:
    """People on a grid, who drift and jitter without touching."""
    random, columns = np.random.default_rng(0), int(count**0.5)
    corners = np.column_stack(np.divmod(np.arange(count), columns)) * (150.0, 200.0)
    boxes, velocities = np.hstack([corners, corners + np.array([40, 100])]), np.tile(random.normal(0, 5, (count, 2)), 2)
    return [
        (boxes + velocities * time + random.normal(0, 1, boxes.shape), random.uniform(0.7, 0.95, count), time)
        for time in np.arange(frames) / FPS
    ]


def microseconds(make_tracker: Callable[[], Any], clips: Sequence[Frames]) -> float:
    """Return the mean time of an update, in the best of a few rounds. Its arguments are made beforehand."""
    rounds = []
    for _ in range(ROUNDS):
        seconds = 0.0
        for frames in clips:
            update = make_tracker().update
            started = perf_counter()
            for arguments in frames:
                update(*arguments)
            seconds += perf_counter() - started
        rounds.append(seconds)
    return 1e6 * min(rounds) / sum(map(len, clips))


def long_run() -> None:
    """A new object every third frame must not slow a stream down."""
    tracker, tenths, scores = Tracker(), [], np.full(2, 0.9)
    places = [np.array([[0, 0, 50, 120], [left, 0, left + 50, 120]]) for left in range(300, 60_300, 300)]
    for frames in np.array_split(np.arange(LONG_RUN_FRAMES), 10):
        started = perf_counter()
        for number in frames.tolist():
            tracker.update(places[number // 3 % len(places)], scores)
        tenths.append(1e6 * (perf_counter() - started) / len(frames))
    print(f"\n{LONG_RUN_FRAMES} frames of newcomers: {tenths[0]:.0f} µs at first, {tenths[-1]:.0f} µs at last")


def main(
    data: Path = DEFAULT_DATA,
    peer: Annotated[bool, typer.Option(help="Time BoxMOT's C++ OC-SORT too; see peers.py.")] = False,
) -> None:
    warm_up()
    loads = {"mot17": [clip.frames for clip in read_row("mot17", data)]}
    loads |= {f"{count} boxes": [spread_out(count)] for count in (20, 200, 256, 2000)}
    print(f"| µs a frame | {' | '.join(loads)} |\n|{'---|' * (len(loads) + 1)}")
    for association in ASSOCIATIONS:
        times = (microseconds(partial(Tracker, association), clips) for clips in loads.values())
        print(f"| {association} |", *(f"{time:.0f} |" for time in times), flush=True)
    if peer:
        del loads["2000 boxes"]  # It would take minutes.
        converted = ([[(as_rows(*frame[:2]),) for frame in frames] for frames in clips] for clips in loads.values())
        times = (microseconds(partial(boxmot_tracker, "ocsort", "cpp"), clips) for clips in converted)
        print("| BoxMOT OC-SORT, C++ |", *(f"{time:.0f} |" for time in times), "|")
    long_run()


if __name__ == "__main__":
    typer.run(main)
