"""HOTA of both associations on given detections, as a Markdown table: `python -m benchmarks.association.accuracy`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.association.peers import PEERS
from benchmarks.association.sets import DEFAULT_DATA, FOLD_FILE, ROWS, evaluate, ours, read_row
from motserve import TrackerSettings
from motserve.tracking import ADDITIONS, ASSOCIATIONS

SCORE_FILE = Path(__file__).with_name("scores.json")
#: The rows that the tests hold to those scores, the quickest first.
RATCHET_ROWS = ("yolo11n", "kitti-cars", "mot20", "mot17 thinned", "mot17", "dancetrack")
#: Another CPU may round differently, and so decide a near tie the other way.
TOLERANCE = 0.1


def main(
    data: Path = DEFAULT_DATA,
    row: Annotated[list[str] | None, typer.Option(help="Only these rows.")] = None,
    peers: Annotated[bool, typer.Option(help="Run the peers too; see peers.py.")] = False,
    ablation: Annotated[bool, typer.Option(help="Run the papers' rules, and each addition turned off.")] = False,
    cross_validated: Annotated[
        bool, typer.Option(help="Track each sequence with constants fitted without it.")
    ] = False,
    record: Annotated[bool, typer.Option(help="Write our scores to scores.json, the tests' ratchet.")] = False,
) -> None:
    trackers = {association: ours(association) for association in ASSOCIATIONS}
    if cross_validated:
        folds = json.loads(FOLD_FILE.read_text())
        trackers = {f"{name}, cross-validated": ours(name, folds=folds) for name in ASSOCIATIONS}
    if ablation:
        trackers |= {f"{name}, paper": ours(name, TrackerSettings(paper=True)) for name in ASSOCIATIONS}
        trackers |= {f"without {name}": ours("adaptive", TrackerSettings(without=[name])) for name in ADDITIONS}
    if peers:
        trackers |= PEERS
    rows = {name: read_row(name, data) for name in row or ROWS}
    recorded = json.loads(SCORE_FILE.read_text()) if SCORE_FILE.exists() else {}
    print(f"| HOTA (ID switches) | {' | '.join(rows)} |\n|{'---|' * (len(rows) + 1)}")
    for label, start in trackers.items():
        scores = {name: evaluate(clips, start)[1] for name, clips in rows.items()}
        print(f"| {label} |", *(f"{each.hota:.1f} ({each.id_switches}) |" for each in scores.values()), flush=True)
        if record and label in ASSOCIATIONS:
            recorded.setdefault(label, {}).update({name: round(each.hota, 2) for name, each in scores.items()})
            SCORE_FILE.write_text(json.dumps(recorded, indent=2) + "\n")


if __name__ == "__main__":
    typer.run(main)
