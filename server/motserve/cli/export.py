"""`motserve export`."""

import shutil
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from motserve.cli import options
from motserve.cli.errors import fail, failing_on, needing_extra
from motserve_client import ClientError
from motserve_client.sources import Source, open_source
from motserve_client.writers import pixels_of
from motserve_engines import EngineError
from motserve_engines.manifest import MANIFEST_FILE, BoxDetectorManifest, read_any_manifest
from motserve_engines.third_party import names

SOURCES = (
    "a run of `motserve train` or its checkpoint, a YOLO's or an RF-DETR's .onnx file,"
    " or a DETR or D-FINE: its folder, or its OWNER/NAME on the Hugging Face hub."
)
INT8_FRAMES = 40
LONGEST_STRIDE = 250  # Every frame on the way is decoded, so only the start of a long video is sampled.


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
    int8: options.Int8 = None,
) -> None:
    """Make a model folder that `motserve serve --model` runs."""
    with failing_on(EngineError, ClientError, OSError):
        if output.exists() and any(output.iterdir()):
            fail(f"{output} is not empty: choose a new folder")
        footage = open_source(int8.absolute()) if int8 else None
        output = output.resolve()
        output.parent.mkdir(parents=True, exist_ok=True)
        # Built beside its place and moved there whole, so that a failure leaves no half-made model.
        with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
            folder = Path(scratch) / output.name
            _export(source, folder, preset, input_size, footage is not None)
            if footage:
                _quantise(folder, footage)
            folder.replace(output)
    typer.echo(f"Wrote {output}")


def _export(source: str, folder: Path, preset: str | None, input_size: tuple[int, int] | None, for_int8: bool) -> None:
    path, hub_name = Path(source), names.hub_name(source)
    is_model_folder = for_int8 and (path / MANIFEST_FILE).exists()
    if not (hub_name or is_model_folder or names.is_onnx(path) or names.is_transformers_folder(path)):
        if advice := names.conversion_advice(path):
            fail(advice)
        if not path.exists():
            fail(names.absence(source))
        if input_size or for_int8:
            fail("--input-size and --int8 are for other detectors: a run's presets state their sizes and precision")
        _export_run(path, folder, preset)
    elif preset:
        fail("--preset is for a run of `motserve train`")
    elif is_model_folder:
        _copy(path, folder, input_size)
    elif names.is_onnx(path) and not hub_name:
        from motserve_engines.third_party.onnx_files import convert_onnx

        convert_onnx(path, folder, input_size)
    else:
        with needing_extra("train"):
            from motserve_training.detr import convert_detr

            if hub_name:
                typer.echo(f"Fetching {hub_name} from the Hugging Face hub.", err=True)
            convert_detr(hub_name or source, folder, input_size)


def _export_run(source: Path, folder: Path, preset: str | None) -> None:
    with needing_extra("train"):
        from motserve_training.errors import NotACheckpointError, TrainingError
        from motserve_training.export import export_run

    with failing_on(TrainingError):
        try:
            export_run(source, folder, preset)
        except NotACheckpointError as error:
            fail(f"{error}. Supported are {SOURCES}")


def _copy(source: Path, folder: Path, input_size: tuple[int, int] | None) -> None:
    manifest = read_any_manifest(source)
    if not isinstance(manifest, BoxDetectorManifest):
        fail(f"--int8 is for other detectors: the recipe that trained {source} states its precision")
    if input_size:
        fail(f"the input size of {source} was fixed when it was exported")
    folder.mkdir()
    name = Path(manifest.graph).name
    shutil.copyfile(source / manifest.graph, folder / name)
    manifest.model_copy(update={"graph": name}).write(folder)


def _quantise(folder: Path, footage: Source) -> None:
    from motserve_engines.calibration import HIGH_SCORE, switch_to_int8

    kept, total = switch_to_int8(folder, _sample(footage))
    if total:
        typer.echo(f"INT8 finds {kept} of the {total} boxes that score {HIGH_SCORE} or more in float.", err=True)
    else:
        typer.echo(f"warning: INT8 is unchecked, as nothing in {footage.name} scores {HIGH_SCORE} or more", err=True)


def _sample(footage: Source) -> Iterator[np.ndarray]:
    """Evenly spaced frames, less any that are damaged and so come out black."""
    count = footage.frame_count or sum(1 for _ in islice(footage.undecoded(), LONGEST_STRIDE * INT8_FRAMES))
    stride = min(max(count // INT8_FRAMES, 1), LONGEST_STRIDE)
    return filter(np.any, map(pixels_of, islice(footage, 0, stride * INT8_FRAMES, stride)))
