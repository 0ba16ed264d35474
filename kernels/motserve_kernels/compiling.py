"""How our loops are compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable)


def compiled(function: Function, nogil: bool = True) -> Function:
    """Compile on first use, dividing as NumPy does. The machine code is cached on disk where some folder allows it."""
    try:
        return cast(Function, njit(cache=True, nogil=nogil, error_model="numpy")(function))
    except RuntimeError:  # Numba found no folder that it can write, as in a read-only container.
        return cast(Function, njit(nogil=nogil, error_model="numpy")(function))
