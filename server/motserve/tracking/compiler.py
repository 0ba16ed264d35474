"""The one decorator with which this package's steps are compiled."""

from pathlib import Path

from motserve_kernels import compiling


def compiled(step: compiling.Function) -> compiling.Function:
    """The steps keep the GIL: they take microseconds, and handing it over would cost more than it frees."""
    return compiling.compiled(step, nogil=False, package=Path(__file__).parent)
