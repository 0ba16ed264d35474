"""The flags that say how streams are tracked, which several commands share."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from motserve.cli.errors import fail
from motserve_client import StreamOptions

Association = Annotated[
    Literal["adaptive", "motdt"] | None, typer.Option(help="How detections become tracks. By default the model's own.")
]
FineMatch = Annotated[bool, typer.Option(help="Let the adaptive association compare hard pairs by their pixels.")]
DetectEvery = Annotated[
    int | None, typer.Option(min=1, max=1000, help="Detect on one frame in this many. By default, when it is needed.")
]
FixedCamera = Annotated[bool, typer.Option("--fixed-camera", help="Skip camera-motion compensation.")]
Visibility = Annotated[
    bool, typer.Option("--visibility", help="Draw and record which parts of each track are in sight.")
]
TracksFile = Annotated[
    Path | None,
    typer.Option(help="Write the tracks as .csv, .jsonl or MOTChallenge's .txt, or to standard output with -."),
]
TextFormat = Annotated[
    Literal["csv", "jsonl", "txt"] | None,
    typer.Option("--format", help="Of --output. By default its suffix, or jsonl on standard output."),
]
MODELS = "A preset, a model folder, a YOLO's or RF-DETR's .onnx file, OWNER/NAME on the Hugging Face hub, or 'none'."
Int8 = Annotated[
    Path | None,
    typer.Option(metavar="VIDEO", help="Run your own detector in INT8 on a CPU, calibrated on this typical footage."),
]
tracker_option = partial(typer.Option, rich_help_panel="Tracker settings")
Score = Annotated[float | None, tracker_option(min=0, max=1, help="Overrides the model's.")]


@dataclass(frozen=True)
class TrackingFlags:
    """All that decides the tracks, so that `eval` can score whatever `track` can run."""

    association: Association = None
    fine_match: FineMatch = True
    classes: Annotated[str | None, typer.Option(help="Track only these classes, such as 'person,car'.")] = None
    detect_every: DetectEvery = None
    fixed_camera: FixedCamera = False
    low_score: Score = None
    high_score: Score = None
    birth_score: Score = None
    max_lost_seconds: Annotated[
        float | None, tracker_option(help="How long motion can find an unseen track again.")
    ] = None
    max_recall_seconds: Annotated[float | None, tracker_option(help="How long appearance can.")] = None
    appearance_weight: Annotated[float | None, tracker_option(help="Appearance against motion; 0 ignores it.")] = None
    paper: Annotated[bool, tracker_option("--paper", help="Run the published rule, without our additions.")] = False

    def stream_options(self, has_detections: bool) -> StreamOptions:
        """The options of a stream whose frames bring their detections, or don't."""
        if has_detections and (self.classes is not None or (self.detect_every or 1) > 1):
            fail("--detections goes with neither --classes nor --detect-every")
        return StreamOptions(
            association=self.association,
            fine_match=self.fine_match,
            classes=[name.strip() for name in self.classes.split(",")] if self.classes is not None else [],
            low_score=self.low_score,
            high_score=self.high_score,
            birth_score=self.birth_score,
            max_lost_seconds=self.max_lost_seconds,
            max_recall_seconds=self.max_recall_seconds,
            appearance_weight=self.appearance_weight,
            paper=self.paper,
            detect_every=self.detect_every,
            fixed_camera=self.fixed_camera,
        )
