"""`motserve export`."""

import re
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from motserve.cli.errors import fail, failing_on, needing_extra
from motserve_engines import EngineError

SOURCES = (
    "a run of `motserve train` or its checkpoint, an Ultralytics .onnx file,"
    " or a DETR: its folder, or its OWNER/NAME on the Hugging Face hub."
)
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def export(
    source: Annotated[str, typer.Argument(help=SOURCES)],
    output: Annotated[Path, typer.Option(help="The model folder to make. It must be new or empty.")],
    preset: Annotated[
        str | None, typer.Option(help="Which of the run's presets; by default its first. `all` gives a folder each.")
    ] = None,
    input_size: Annotated[
        tuple[int, int] | None,
        typer.Option(metavar="WIDTH HEIGHT", min=1, help="The size to run a DETR, or a dynamic ONNX export, at."),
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
            _export(source, folder, preset, input_size)
            folder.replace(output)
    typer.echo(f"Wrote {output}")


def _export(source: str, folder: Path, preset: str | None, input_size: tuple[int, int] | None) -> None:
    path = Path(source)
    is_onnx = path.suffix.lower() == ".onnx"
    # A mistyped path under a folder of the user's is not looked up on the hub.
    is_detr = (path / "config.json").is_file() or (HUB_NAME.fullmatch(source) and not path.parent.exists())
    if not (is_onnx or is_detr):
        if input_size:
            fail("--input-size is for other detectors: a run's presets state their sizes")
        _export_run(path, folder, preset)
    elif preset:
        fail("--preset is for a run of `motserve train`")
    elif is_onnx:
        from motserve_engines.third_party.yolo import convert_yolo

        convert_yolo(path, folder, input_size)
    else:
        with needing_extra("train"):
            from motserve_training.detr import convert_detr

            convert_detr(source, folder, input_size)


def _export_run(source: Path, folder: Path, preset: str | None) -> None:
    with needing_extra("train"):
        from motserve_training.errors import NotACheckpointError, TrainingError
        from motserve_training.export import export_run

    with failing_on(TrainingError):
        try:
            export_run(source, folder, preset)
        except NotACheckpointError as error:
            fail(f"{error}. Supported are {SOURCES}")
