"""How many cameras a server holds."""

from collections.abc import Callable, Iterator

from motserve.load.trial import Trial


def search(try_streams: Callable[[int], Trial], max_streams: int) -> Iterator[Trial]:
    """Double the cameras until a trial fails, then halve the gap. The answer is the largest trial that held."""
    held, failed = 0, max_streams + 1
    while failed - held > 1:
        streams = min(max(1, 2 * held), max_streams) if failed > max_streams else (held + failed) // 2
        trial = try_streams(streams)
        held, failed = (streams, failed) if trial.held else (held, streams)
        yield trial
