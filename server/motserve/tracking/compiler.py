"""The one decorator with which this package's steps are compiled."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from motserve_kernels import boxes, compiling

Step = TypeVar("Step", bound=Callable[..., Any])


@cache
def _source_digest() -> bytes:
    sources = [*sorted(Path(__file__).parent.glob("*.py")), Path(boxes.__file__)]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()


def compiled(step: Step) -> Step:
    """Compile a function on its first call, and cache the result on disk.

    The steps keep the GIL: they take microseconds, and handing it over would cost more than it frees.
    """
    dispatcher: Any = compiling.compiled(step, nogil=False)
    # Numba checks a cached function against its own file only, so after an edit to a step or a constant in another
    # file it would run the old code. It has no public way to name more. There may be no cache at all.
    if index := getattr(getattr(dispatcher, "_cache", None), "_cache_file", None):
        index._source_stamp = _source_digest()
    return dispatcher
