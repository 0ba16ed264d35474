"""Which flags made the result files that `eval` finds, so that it never scores one as if other flags had made it."""

from collections.abc import Collection
from pathlib import Path

from motserve.cli.errors import fail
from motserve_engines.cache import Cache, digest


class ResultOrigins:
    """Kept in the cache, since a folder of results is often submitted to a benchmark as it is."""

    def __init__(self, flags: str, has_flags: bool) -> None:
        """`flags` describes all that decides today's tracks, and `has_flags` is whether any is not the default."""
        self._flags, self._has_flags = flags.encode(errors="replace"), has_flags
        self._cache = Cache(None)

    def note(self, result: Path) -> None:
        """Record that today's flags have made this file."""
        self._cache.store(_entry(result), self._flags)

    def check(self, found: Collection[Path], tracks_others: bool) -> None:
        """Fail if today's flags would be ignored, or their results mixed with those of others."""
        for result in found if self._has_flags or tracks_others else ():
            origin = self._cache.read(_entry(result))
            if origin is not None and origin != self._flags:
                fail(f"{result} was tracked with other flags: delete it, or give another folder as --results")
            if origin is None and not tracks_others:
                fail(
                    f"{result} exists already, so the flags for tracking would be ignored: leave them out, or delete it"
                )


def _entry(result: Path) -> str:
    return f"result-{digest(ascii(result.resolve()), result.read_bytes())}"
