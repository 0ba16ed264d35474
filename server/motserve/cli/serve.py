"""`motserve serve`. Its flags are made from the fields of `Settings`."""

import inspect
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from pydantic.fields import FieldInfo

from motserve.app.errors import ServerError
from motserve.app.settings import NO_MODEL, Settings, read_settings
from motserve.cli.errors import fail, failing_on
from motserve.cli.models import pending_export
from motserve.cli.options import Int8


def serve(int8: Int8, **flags: Any) -> None:
    """Run the tracking service. Each flag but --int8 is also a variable: --max-streams is MOTSERVE_MAX_STREAMS."""
    with failing_on(ServerError):
        settings = read_settings(**flags)
        if settings.model == NO_MODEL and (flags["detector_workers"] or flags["max_batch"]):
            fail("--detector-workers and --max-batch need a model")
        if settings.model == settings.matcher == NO_MODEL and (flags["runtime"] or flags["cache_dir"]):
            fail("--runtime and --cache-dir need a model or a matcher")
        from motserve.app.server import Server  # Slow to import, and not needed for --help.

        Server(settings, pending_export(settings.model, int8, settings.cache_dir)).run()


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    """A flag that defaults to None, so that `Settings` can tell when to look at the environment."""
    declared = get_args(field.annotation) or (field.annotation,)
    kind: Any = next((kind for kind in (bool, int, float, Path) if kind in declared), str)
    default = "" if field.default in (None, False) else f" Default: {field.default}."
    option = typer.Option(f"--{name.replace('_', '-')}", help=f"{field.description}{default}", show_default=False)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


serve.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [_flag(name, field) for name, field in Settings.model_fields.items()]
    + [inspect.Parameter("int8", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Int8)]
)
