"""The error that training and export report to the user."""

from pydantic import ValidationError


class TrainingError(Exception):
    """Something is wrong with the data, the configuration or a checkpoint. The message says what, in one line."""


class NotACheckpointError(TrainingError):
    """A path is something other than a run or its checkpoint. The message says what."""


def first_problem(error: ValidationError) -> str:
    """Where a file first breaks its schema, and how."""
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {problem['msg']}" if place else problem["msg"]
