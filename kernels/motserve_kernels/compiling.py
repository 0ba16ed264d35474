"""How our loops are compiled."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import InTreeCacheLocator

Function = TypeVar("Function", bound=Callable)


class PrebuiltLocator(InTreeCacheLocator):
    """Finds the machine code that an image's build left beside the sources. The image names this class to Numba.

    Numba's own locators pass over a folder that they can't write.
    """

    def ensure_cache_path(self) -> None:
        with suppress(OSError):
            super().ensure_cache_path()


def compiled(function: Function, nogil: bool = True, package: Path | None = None) -> Function:
    """Compile on first use, dividing as NumPy does. The machine code is cached on disk where some folder allows it.

    `package` is the folder of all the code that it may call, beside the kernels; by default, its own folder.
    """
    try:
        dispatcher: Any = njit(cache=True, nogil=nogil, error_model="numpy")(function)
    except RuntimeError:  # Numba found no folder that it can write, as in a read-only container.
        return cast(Function, njit(nogil=nogil, error_model="numpy")(function))
    # Numba checks a cached function against its own file only, so after a change to a function or a constant that it
    # takes from another file it would run the old code. It has no public way to name more.
    if index := getattr(getattr(dispatcher, "_cache", None), "_cache_file", None):
        index._source_stamp = _source_digest(package or Path(inspect.getfile(function)).parent)
        # Numba would raise on a file that a power cut left empty, or on a disk that has filled, at every start.
        index._load_index = _or_else(index._load_index, dict)
        index.load, index.save = _or_else(index.load), _or_else(index.save)
    return dispatcher


def _or_else(action: Callable[..., Any], fallback: Callable[[], Any] = lambda: None) -> Callable[..., Any]:
    def attempt(*arguments: Any) -> Any:
        try:
            return action(*arguments)
        except Exception:  # Unpickling a damaged file can raise anything.
            return fallback()

    return attempt


@cache
def _source_digest(folder: Path) -> bytes:
    """Of all that a loop in this folder may call: its neighbours, and the kernels."""
    sources = [*sorted(folder.rglob("*.py")), *sorted(Path(__file__).parent.rglob("*.py"))]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()
