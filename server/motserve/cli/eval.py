"""`motserve eval`."""

import json
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import asdict, astuple
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from motserve.app.errors import ServerError
from motserve.cli import options
from motserve.cli.errors import fail, failing_on, needing_extra
from motserve.cli.eval_results import ResultOrigins
from motserve.cli.groups import with_flag_groups
from motserve.cli.outputs import Output
from motserve.cli.runs import Run, track_together
from motserve.cli.server_flags import ServerFlags
from motserve_client import Client, ClientError, StreamOptions
from motserve_client.motchallenge import DETECTIONS, TRUTH, SequenceInfo, find_sequences, read_rows
from motserve_client.sources import Source, open_source

if TYPE_CHECKING:
    from motserve.evaluation import Scores

PEDESTRIAN_CLASS = "person"
HEADINGS = ("HOTA", "DetA", "AssA", "MOTA", "IDF1", "ID switches")


@with_flag_groups
def eval(
    *,
    folder: Annotated[Path, typer.Argument(help="A MOTChallenge sequence with gt/gt.txt, or a folder of them.")],
    results: Annotated[
        Path | None, typer.Option(help="A folder of SEQUENCE.txt files: those there are scored, the rest are made.")
    ] = None,
    tracking: options.TrackingFlags,
    detections: Annotated[
        bool, typer.Option("--detections", help="Track each det/det.txt. Implied where there are no frames.")
    ] = False,
    benchmark: Annotated[Literal["MOT15", "MOT16", "MOT17", "MOT20"], typer.Option(help="Whose rules.")] = "MOT17",
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
    server: ServerFlags,
) -> None:
    """Track MOTChallenge sequences, and score them with TrackEval: HOTA, MOTA, IDF1 and ID switches.

    Every track is scored as a pedestrian, so a model's 'person' class alone is tracked unless --classes is given.
    """
    with needing_extra("eval"):
        from motserve.evaluation import EvaluationError, score

    with failing_on(ClientError, ServerError, EvaluationError, OSError), TemporaryDirectory() as scratch:
        outputs = {sequence: Path(results or scratch, f"{sequence.name}.txt") for sequence in _find_sequences(folder)}
        missing = [sequence for sequence, output in outputs.items() if not output.exists()]
        chosen = tracking, detections, server.model, server.int8, server.runtime
        origins = ResultOrigins(repr(chosen), has_flags=chosen != (options.TrackingFlags(), False, None, None, None))
        origins.check([output for output in outputs.values() if output.exists()], tracks_others=bool(missing))
        if len(missing) < len(outputs):
            typer.echo(f"Scoring {len(outputs) - len(missing)} result files that {results} already holds.", err=True)
        if missing:
            sources = {sequence: _open(sequence, detections) for sequence in missing}
            for sequence in _track_all(server, sources, outputs, tracking):
                if results:
                    origins.note(outputs[sequence])
        files = {sequence.name: (sequence / TRUTH, output) for sequence, output in outputs.items()}
        by_sequence, combined = score(files, benchmark)
    if as_json:
        sequences = {name: asdict(scores) for name, scores in by_sequence.items()}
        typer.echo(json.dumps({"sequences": sequences, "combined": asdict(combined)}, indent=2))
    else:
        _print_table(by_sequence, combined)


def _find_sequences(folder: Path) -> list[Path]:
    if not folder.exists():
        fail(f"{folder}: no such folder")
    sequences = find_sequences(folder)
    if not sequences:
        fail(f"neither {folder} nor any folder in it has {TRUTH}")
    return [folder.resolve()] if sequences == [folder] else sequences  # "." has no name.


def _open(sequence: Path, use_detections: bool) -> Source:
    if not use_detections:
        try:
            return open_source(sequence)
        except ClientError:
            info = SequenceInfo(sequence)
            has_frames = info.video.is_file() or (info.images.is_dir() and any(info.images.iterdir()))
            if has_frames or not (sequence / DETECTIONS).is_file():
                raise
            typer.echo(f"{sequence.name} has no frames to read, so its {DETECTIONS} is tracked.", err=True)
    return open_source(sequence, sequence / DETECTIONS)


def _track_all(
    server: ServerFlags, sources: dict[Path, Source], outputs: dict[Path, Path], tracking: options.TrackingFlags
) -> Iterator[Path]:
    """Track each sequence's source into its output, and yield the sequence once that is whole."""
    chosen = {sequence: tracking.stream_options(source.has_detections) for sequence, source in sources.items()}
    with server.connect(needs_model=not all(source.has_detections for source in sources.values())) as client:
        for sequence, source in sources.items():
            if not source.has_detections and tracking.classes is None:
                chosen[sequence]["classes"] = _pedestrian_classes(client)
            _track(client, source, sequence / TRUTH, outputs[sequence], chosen[sequence])
            yield sequence


def _pedestrian_classes(client: Client) -> list[str]:
    """The model's class of people, if it has others too. Empty means all of its classes."""
    with client.stream("eval") as stream:
        names = stream.model.class_names if stream.model else ()
    return [name for name in names if name.casefold() == PEDESTRIAN_CLASS] if len(names) > 1 else []


def _track(client: Client, source: Source, truth: Path, output: Path, stream_options: StreamOptions) -> None:
    """The result gets its name only once it is whole, or a later run would score an interrupted one."""
    output.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output.parent) as folder:
        unfinished = Path(folder, output.name)
        run = Run(source, [Output(unfinished)], stream_options, allows_damage=False)
        with redirect_stdout(StringIO()):  # The summary would name the temporary file, and spoil the JSON.
            track_together(client, [run])
        if (last := max((row[0] for _, row in read_rows(truth, ("frame",))), default=0)) > run.coverage.tracked:
            fail(f"{source.name} has only {run.coverage.tracked} frames, but {truth} goes on to frame {last:g}")
        unfinished.replace(output)


def _print_table(by_sequence: "dict[str, Scores]", combined: "Scores") -> None:
    table = Table("Sequence", *(Column(heading, justify="right") for heading in HEADINGS), box=None)
    for name, scores in (*by_sequence.items(), ("Combined", combined)):
        *percentages, switches = astuple(scores)
        table.add_row(Text(name), *(f"{percentage:.1f}" for percentage in percentages), str(switches))
    Console().print(table)
