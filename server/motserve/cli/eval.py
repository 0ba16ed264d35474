"""`motserve eval`."""

import json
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
from motserve.cli.groups import with_flag_groups
from motserve.cli.outputs import Output
from motserve.cli.runs import Run, track_together
from motserve.cli.server_flags import ServerFlags
from motserve_client import Client, ClientError, StreamOptions
from motserve_client.motchallenge import DETECTIONS, TRUTH, find_sequences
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
        if len(missing) < len(outputs):
            typer.echo(f"Scoring {len(outputs) - len(missing)} result files that {results} already holds.", err=True)
        if missing:
            sources = {outputs[sequence]: _open(sequence, detections) for sequence in missing}
            _track_all(server, sources, tracking)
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
            if not (sequence / DETECTIONS).is_file():
                raise
            typer.echo(f"{sequence.name} has no frames to read, so its {DETECTIONS} is tracked.", err=True)
    return open_source(sequence, sequence / DETECTIONS)


def _track_all(server: ServerFlags, sources: dict[Path, Source], tracking: options.TrackingFlags) -> None:
    """Track each source into its file."""
    chosen = {output: tracking.stream_options(source.has_detections) for output, source in sources.items()}
    with server.connect(needs_model=not all(source.has_detections for source in sources.values())) as client:
        for output, source in sources.items():
            if not (source.has_detections or tracking.classes):
                chosen[output]["classes"] = _pedestrian_classes(client)
            _track(client, source, output, chosen[output])


def _pedestrian_classes(client: Client) -> list[str]:
    """The model's class of people, if it has others too. Empty means all of its classes."""
    with client.stream("eval") as stream:
        names = stream.model.class_names if stream.model else ()
    return [name for name in names if name.casefold() == PEDESTRIAN_CLASS] if len(names) > 1 else []


def _track(client: Client, source: Source, output: Path, stream_options: StreamOptions) -> None:
    """The result gets its name only once it is whole, or a later run would score an interrupted one."""
    output.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output.parent) as folder:
        unfinished = Path(folder, output.name)
        with redirect_stdout(StringIO()):  # The summary would name the temporary file, and spoil the JSON.
            track_together(client, [Run(source, [Output(unfinished)], stream_options)])
        unfinished.replace(output)


def _print_table(by_sequence: "dict[str, Scores]", combined: "Scores") -> None:
    table = Table("Sequence", *(Column(heading, justify="right") for heading in HEADINGS), box=None)
    for name, scores in (*by_sequence.items(), ("Combined", combined)):
        *percentages, switches = astuple(scores)
        table.add_row(Text(name), *(f"{percentage:.1f}" for percentage in percentages), str(switches))
    Console().print(table)
