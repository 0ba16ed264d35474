"""`motserve export`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from motserve.cli.errors import fail, failing_on, needing_extra
from motserve_engines import EngineError


def export(
    source: Annotated[str, typer.Argument(help="A run of `motserve train`, or its checkpoint.")],
    output: Annotated[Path, typer.Option(help="The model folder to make. It must be new or empty.")],
    preset: Annotated[
        str | None, typer.Option(help="Which of the run's presets; by default its first. `all` gives a folder each.")
    ] = None,
) -> None:
    """Make a model folder that `motserve serve --model` runs."""
    with failing_on(EngineError, OSError):
        if output.exists() and any(output.iterdir()):
            fail(f"{output} is not empty: choose a new folder")
        output = output.resolve()
        output.parent.mkdir(parents=True, exist_ok=True)
        # Built beside its place and moved there whole, so that a failure leaves no half-made model.
        with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
            folder = Path(scratch) / output.name
            _export_run(Path(source), folder, preset)
            folder.replace(output)
    typer.echo(f"Wrote {output}")


def _export_run(source: Path, folder: Path, preset: str | None) -> None:
    with needing_extra("train"):
        from motserve_training.errors import TrainingError
        from motserve_training.export import export_run

    with failing_on(TrainingError):
        export_run(source, folder, preset)
