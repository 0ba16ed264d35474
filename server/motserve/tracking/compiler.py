"""The one decorator with which this package's steps are compiled."""

from pathlib import Path
from typing import Any

from numba import types

from motserve_kernels import compiling


def compiled(step: compiling.Function) -> compiling.Function:
    """The steps keep the GIL: they take microseconds, and handing it over would cost more than it frees."""
    dispatcher: Any = compiling.compiled(step, nogil=False, package=Path(__file__).parent)
    # Numba compiles a function again for each constant that it is called with, such as an axis. No option stops that.
    if resolve := getattr(dispatcher, "get_call_template", None):
        dispatcher.get_call_template = lambda arguments, named: resolve(tuple(map(types.unliteral, arguments)), named)
        dispatcher.targetoptions["no_cfunc_wrapper"] = True  # No step is passed as a value, so it needs no C entry.
    return dispatcher
