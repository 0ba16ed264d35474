"""What can go wrong in an engine. Every message is one line, fit to show to a user."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

MAX_QUOTED = 300


class EngineError(Exception):
    """A model could not be loaded or run."""


class ModelError(EngineError):
    """The model folder is missing, damaged or of a kind that we don't know. No other runtime would do better."""


class RuntimeUnavailableError(EngineError):
    """This runtime can't run the model on this machine. Another one may."""


class SelfCheckError(RuntimeUnavailableError):
    """This runtime runs the model, but its results are not the fp32 reference's."""


class DeviceError(EngineError):
    """The runtime failed while serving. A CUDA context doesn't recover from that, so the process should exit."""


def one_line(error: BaseException) -> str:
    """Shorten a library's error, which may span a screen, keeping its end: that is where the cause tends to be."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= MAX_QUOTED else "..." + text[-MAX_QUOTED:]


def first_problem(error: "ValidationError", skipped: int = 0) -> str:
    """Where a file first breaks its schema, and how. The place's first `skipped` parts are left out."""
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"][skipped:]))
    return f"{place}: {problem['msg']}" if place else problem["msg"]
