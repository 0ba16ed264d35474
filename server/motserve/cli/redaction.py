"""Keeps the secrets of a command's own arguments out of its errors, whichever flag they were given to."""

import os
import re
from pathlib import Path
from typing import Any

from typer.core import TyperGroup

# The hub's names and gRPC's targets look like URLs, and hold no secret.
PLAIN_SCHEMES = ("hf://", "dns:", "unix:")

_arguments: list[str] = []


def redacted(message: str) -> str:
    """The message with each argument that is or resembles a URL shown without its password or token."""
    from motserve_client.sources.urls import without_secrets  # Slow to import, and needed only on failure.

    for argument in sorted(_arguments, key=len, reverse=True):
        shown = without_secrets(argument)
        if shown == argument or argument.startswith(PLAIN_SCHEMES) or os.access(argument, os.F_OK):
            continue
        # As it was typed, as `repr` writes it, and as a path, which loses a slash and may be cut down to its name.
        path = Path(argument)
        forms = [argument, str(path), *([] if path.name in shown else [path.name])]
        for form in forms:
            message = message.replace(repr(form)[1:-1], shown).replace(form, shown)
    return message


class RedactingGroup(TyperGroup):
    """Notes the arguments, and redacts the errors that Typer itself prints about them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _arguments[:] = [re.sub(r"^--[\w-]+=", "", argument) for argument in args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := getattr(error, "message", None), str):  # Typer does not export that class.
                error.message = redacted(message)  # type: ignore[attr-defined]
            raise
