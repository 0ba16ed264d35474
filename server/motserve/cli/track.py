"""`motserve track`."""

from pathlib import Path
from typing import Annotated

import typer

from motserve.cli import options
from motserve.cli.errors import fail, failing_on
from motserve.cli.outputs import plan_outputs
from motserve.cli.runs import Run, track_together
from motserve.service.errors import ServerError
from motserve_client import Client, ClientError, StreamOptions
from motserve_client.sources import open_source

Score = Annotated[float | None, typer.Option(min=0, max=1, help="Overrides the model's.", rich_help_panel="Thresholds")]


def track(
    sources: Annotated[
        list[str], typer.Argument(help="Videos, image folders, MOTChallenge sequences, RTSP URLs or camera indices.")
    ],
    output: Annotated[Path | None, typer.Option(help="Write MOTChallenge rows (.txt) or JSON Lines (.jsonl).")] = None,
    render: Annotated[Path | None, typer.Option(help="Write an annotated video (.mp4, .mkv or .mov).")] = None,
    association: options.Association = None,
    fine_match: options.FineMatch = True,
    detections: Annotated[Path | None, typer.Option(help="Track this MOTChallenge det.txt, with no detector.")] = None,
    classes: Annotated[str | None, typer.Option(help="Track only these classes, such as 'person,car'.")] = None,
    detect_every: options.DetectEvery = 1,
    fixed_camera: options.FixedCamera = False,
    visibility: options.Visibility = False,
    realtime: Annotated[bool, typer.Option("--realtime", help="Send files at their own frame rate.")] = False,
    fps: Annotated[float | None, typer.Option(help="The rate of an image folder (30) or a sequence (its own).")] = None,
    low_score: Score = None,
    high_score: Score = None,
    birth_score: Score = None,
    server: options.Server = None,
    model: options.Model = None,
    runtime: options.Runtime = None,
    token: options.Token = None,
    tls: options.Tls = False,
    ca_certificate: options.CaCertificate = None,
    insecure: options.Insecure = False,
    reconnect_timeout: options.ReconnectTimeout = Client.reconnect_timeout,
) -> None:
    """Track videos, image folders or cameras. With several, each one's name goes into its files' names."""
    if detections and (len(sources) > 1 or classes or detect_every > 1):
        fail("--detections describes one source, and goes with neither --classes nor --detect-every")
    stream_options = StreamOptions(
        association=association,
        fine_match=fine_match,
        classes=[name.strip() for name in classes.split(",")] if classes else [],
        low_score=low_score,
        high_score=high_score,
        birth_score=birth_score,
        detect_every=detect_every,
        fixed_camera=fixed_camera,
        include_visibility=visibility,
    )
    with failing_on(ClientError, ServerError, OSError):
        opened = [open_source(source, detections, fps) for source in sources]
        runs = [
            Run(source.in_real_time() if realtime else source, paths, stream_options)
            for source, paths in zip(opened, plan_outputs(opened, output, render), strict=True)
        ]
        if detections and not server:
            model = model or "none"
        with options.connect(
            server, model, runtime, token=token, tls=tls, ca_certificate=ca_certificate, insecure=insecure
        ) as client:
            client.reconnect_timeout = reconnect_timeout
            track_together(client, runs)
