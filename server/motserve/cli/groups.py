"""Flags that several commands take together, declared once as the fields of a dataclass."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each dataclass parameter as a flag for each field, and hand the command the filled dataclass."""
    flags: list[inspect.Parameter] = []
    groups: dict[str, Any] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flags += inspect.signature(groups[name]).parameters.values()
        else:
            flags.append(parameter)

    @functools.wraps(command, assigned=("__module__", "__name__", "__doc__"))
    def run(**given: Any) -> None:
        filled = {
            name: group(**{field: given.pop(field) for field in inspect.signature(group).parameters})
            for name, group in groups.items()
        }
        command(**given, **filled)

    run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [flag.replace(kind=inspect.Parameter.KEYWORD_ONLY) for flag in flags]
    )
    return run
