"""`motserve track`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from motserve.app.errors import ServerError
from motserve.cli import options
from motserve.cli.errors import fail, failing_on
from motserve.cli.groups import with_flag_groups
from motserve.cli.outputs import check_shows_visibility, plan_outputs
from motserve.cli.runs import Run, track_together
from motserve.cli.server_flags import ServerFlags, server_option
from motserve_client import Client, ClientError
from motserve_client.connection import DEFAULT_TIMEOUT_SECONDS
from motserve_client.sources import open_source


@with_flag_groups
def track(
    *,
    sources: Annotated[
        list[str], typer.Argument(help="Videos, image folders, MOTChallenge sequences, or cameras' URLs or indices.")
    ],
    output: options.TracksFile = None,
    text_format: options.TextFormat = None,
    render: Annotated[Path | None, typer.Option(help="Write an annotated video (.mp4, .mkv or .mov).")] = None,
    tracking: options.TrackingFlags,
    detections: Annotated[Path | None, typer.Option(help="Track this MOTChallenge det.txt, with no detector.")] = None,
    visibility: options.Visibility = False,
    realtime: Annotated[bool, typer.Option("--realtime", help="Send files at their own frame rate.")] = False,
    fps: Annotated[float | None, typer.Option(help="Space a recording's frames evenly, at this rate.")] = None,
    server: ServerFlags,
    reconnect_timeout: Annotated[
        float, server_option(min=0, help="Seconds to wait for a server that was lost.")
    ] = Client.reconnect_timeout,
) -> None:
    """Track videos, image folders or cameras. With several, each one's name goes into its files' names."""
    if detections and len(sources) > 1:
        fail("--detections describes one source")
    if detections and visibility:
        fail("--visibility comes from PSMOT's detector, so it does not go with --detections")
    if math.isnan(reconnect_timeout):
        raise typer.BadParameter("it must be a number", param_hint="--reconnect-timeout")
    stream_options = tracking.stream_options(has_detections=detections is not None)
    stream_options["include_visibility"] = visibility
    with failing_on(ClientError, ServerError, OSError):
        opened = [open_source(source, detections, fps) for source in sources]
        plan = plan_outputs(opened, output, text_format, render)
        if visibility:
            check_shows_visibility(plan[0])
        runs = [
            Run(source.in_real_time() if realtime else source, outputs, stream_options)
            for source, outputs in zip(opened, plan, strict=True)
        ]
        with server.connect(needs_model=detections is None) as client:
            client.reconnect_timeout = reconnect_timeout
            if reconnect_timeout < DEFAULT_TIMEOUT_SECONDS:  # It limits an outage, and not the wait for a slow answer.
                client.answer_timeout = DEFAULT_TIMEOUT_SECONDS
            track_together(client, runs)
