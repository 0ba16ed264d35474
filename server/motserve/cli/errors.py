"""How a command fails: one line on standard error, and a non-zero exit."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from motserve.cli.redaction import redacted


def describe(error: BaseException) -> str:
    """The error as one line, without the errno prefix of an OSError."""
    if isinstance(error, OSError) and error.strerror:
        return redacted(f"{error.filename}: {error.strerror}") if error.filename else error.strerror
    return " ".join(redacted(str(error)).split())


def printable(text: str) -> str:
    """The text with an escape for whatever the output cannot take, such as a file name's bytes that are not UTF-8."""
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def fail(message: str) -> NoReturn:
    """End the command with this message."""
    typer.echo(f"error: {redacted(message)}", err=True)
    raise typer.Exit(1)


@contextmanager
def failing_on(*expected: type[Exception]) -> Iterator[None]:
    """Turn the errors that a user can cause into one line. Any other is a bug, and keeps its traceback."""
    try:
        yield
    except expected as error:
        fail(describe(error))


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        fail(f'this needs {error.name}, from the {extra} extra: pip install ".[{extra}]" in a clone of motserve')
