"""Tracking sources side by side, with progress bars and a summary. `track` and `demo` share it."""

import logging
import signal
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import typer
from rich.console import Console
from rich.logging import RichHandler
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from motserve.cli.coverage import Coverage
from motserve.cli.errors import describe, printable
from motserve.cli.outputs import Output
from motserve_client import Client, ClientError, Result, StreamOptions
from motserve_client.sources import Source
from motserve_client.v1.contract import MAX_NAME_CHARACTERS
from motserve_client.writers import STANDARD_OUTPUT, open_writer

LATENCY_SAMPLES = 10_000
POLL_SECONDS = 0.1
STOP_SECONDS = 3.0
INTERRUPTED_EXIT = 130


class Run:
    """One source's way to its files, and what came of it."""

    def __init__(
        self, source: Source, outputs: Sequence[Output], options: StreamOptions, allows_damage: bool = True
    ) -> None:
        self.coverage = Coverage(allows_damage)
        self.source = source
        self._outputs = outputs
        self.prints_tracks = any(output.path == STANDARD_OUTPUT for output in outputs)
        self._options: StreamOptions = {**options, "live": source.is_live}
        self._counts: Counter[str] = Counter()
        self._seconds = 0.0
        self._server_seconds: deque[float] = deque(maxlen=LATENCY_SAMPLES)
        self._queue_seconds: deque[float] = deque(maxlen=LATENCY_SAMPLES)
        self._last_id = 0
        self._is_unread = False
        self.failed = False

    def track(self, client: Client, advance: Callable[[], None], console: Console) -> None:
        """Track the source to its end. A failure is reported at once, and leaves the other sources running."""
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(client.stream(self.source.name[:MAX_NAME_CHARACTERS], **self._options))
                if stream.model is None and not self.source.has_detections:
                    raise ClientError(f"the server has no model, so {self.source.name} needs detections of its own")
                writers = [stack.enter_context(open_writer(*output)) for output in self._outputs]
                started = time.monotonic()
                for result in stream.track_all(self.source):
                    for writer in writers:
                        writer.write(result)
                    self._count(result)
                    self._counts["reconnections"], self._seconds = stream.reconnections, time.monotonic() - started
                    advance()
            if shortfall := self.coverage.shortfall(self.source.name):
                raise ClientError(shortfall)
        except (ClientError, OSError) as error:
            # A reader such as `head` closes the pipe once it has all that it wants.
            self._is_unread = self.prints_tracks and len(self._outputs) == 1 and isinstance(error, BrokenPipeError)
            if not self._is_unread and not (self.source.stopped.is_set() and isinstance(error, ClientError)):
                self.failed = True
                console.print(f"error: {describe(error)}", markup=False, highlight=False, soft_wrap=True)
        finally:
            self.source.stop()

    def summary(self) -> str:
        """What was tracked, how fast, and where it was written. Empty if nothing was, or if its reader has left."""
        if not self._server_seconds or self._is_unread:
            return ""
        median, worst = np.percentile(self._server_seconds, (50, 99)) * 1000
        frames = self.coverage.tracked
        parts = [f"{frames} frames at {frames / self._seconds:.1f} fps", f"{self._last_id} IDs"]
        parts += [f"{count} {what}" for what, count in self._counts.items() if count]
        parts.append(f"latency in the server {median:.1f} ms median, {worst:.1f} ms p99")
        if sum(self._queue_seconds) > sum(self._server_seconds) / 2:  # As for a file, which is sent ahead.
            parts.append(f"{sum(self._queue_seconds) / sum(self._server_seconds):.0%} of it queueing")
        files = [
            f"wrote {'only part of ' if self.failed else ''}{path}"
            for path, _ in self._outputs
            if path != STANDARD_OUTPUT
        ]
        return "\n".join([f"{self.source.name}: {', '.join(parts)}", *files])

    def _count(self, result: Result) -> None:
        self.coverage.add(result)
        self._counts["skipped"] += result.skipped
        if result.dropped or result.error:
            self._counts["dropped" if result.dropped else "refused"] += 1
            return
        is_judged = self._options.get("include_visibility") and result.detected and result.tracks
        if is_judged and result.tracks[0].visibility is None:
            raise ClientError("--visibility needs a PSMOT model: this server's detector does not tell what is in sight")
        self._counts["impossible detections ignored"] += len(result.rejected_detections)
        self._server_seconds.append(result.times.total_seconds)
        self._queue_seconds.append(result.times.queue_seconds)
        self._last_id = int(result.ids.max(initial=self._last_id))


def track_together(client: Client, runs: Sequence[Run]) -> None:
    """Run each on a thread until all end or the user interrupts. Exits non-zero if any failed."""
    console = Console(stderr=True)
    _log_to(console)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    prints_tracks = any(run.prints_tracks for run in runs)
    # Printed tracks usually reach the same terminal, through a pipe or not, and would tear the bars.
    progress = Progress(*columns, console=console, transient=True, disable=prints_tracks or not console.is_terminal)
    with _catching_interrupts() as interrupted, progress, ThreadPoolExecutor(len(runs)) as pool:
        bars = [progress.add_task(run.source.name, total=run.source.frame_count) for run in runs]
        futures = [
            pool.submit(run.track, client, partial(progress.advance, bar), console)
            for run, bar in zip(runs, bars, strict=True)
        ]
        while wait(futures, POLL_SECONDS).not_done and not interrupted.is_set():
            pass
        for run in runs:
            run.source.stop()
        # Frames already sent get a moment to be answered. Closing the client then frees any thread that still waits.
        while wait(futures, STOP_SECONDS).not_done:
            client.close()
    for future in futures:
        future.result()
    for summary in filter(None, (run.summary() for run in runs)):
        typer.echo(printable(summary), err=prints_tracks)
    if interrupted.is_set() or any(run.failed for run in runs):
        raise typer.Exit(INTERRUPTED_EXIT if interrupted.is_set() else 1)


def _log_to(console: Console) -> None:
    """Warnings go above the bars on a terminal, and are plain lines anywhere else."""
    handler = RichHandler(console=console, show_path=False) if console.is_terminal else logging.StreamHandler()
    logging.basicConfig(format="%(message)s" if console.is_terminal else "warning: %(message)s", handlers=[handler])


@contextmanager
def _catching_interrupts() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM set an event and raise nothing, so that no row or video is left half written."""
    interrupted = threading.Event()
    before = {number: signal.signal(number, lambda *_: interrupted.set()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield interrupted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
