"""`motserve bench`."""

import asyncio
import json
import math
import re
from dataclasses import asdict
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from motserve.app.errors import ServerError
from motserve.cli import options
from motserve.cli.errors import fail, failing_on
from motserve.cli.groups import with_flag_groups
from motserve.cli.server_flags import ServerFlags
from motserve.load.footage import detections_clip, jpeg_clip, mean_bytes, video_clip
from motserve.load.search import search
from motserve.load.trial import Load, Trial, run_trial
from motserve_client import AsyncClient, ClientError, StreamOptions
from motserve_client.sources import open_source

DEFAULT_SIZE = "1280x720"
DEFAULT_MAX_STREAMS = 256
LARGEST_SIDE = 8192
MAX_FRAMES_DUE = 50_000_000  # Each one's latency is kept.
# Past this share of the bound, the generator's own lag may be what failed a trial.
SUSPECT_LAG_SHARE = 0.25
COLUMNS = {
    "Streams": "streams",
    "Frames due": "frames_due",
    "Tracked": "frames_tracked",
    "Detected": "frames_detected",
    "p50 ms": "p50_ms",
    "p99 ms": "p99_ms",
    "Own lag ms": "generator_lag_p99_ms",
}


@with_flag_groups
def bench(
    *,
    fps: Annotated[float, typer.Option(min=0.1, max=1000, help="Each camera's frames a second.")] = 30,
    size: Annotated[
        str | None, typer.Option(metavar="WIDTHxHEIGHT", help=f"The size of the frames. Default: {DEFAULT_SIZE}.")
    ] = None,
    p99_ms: Annotated[float, typer.Option(min=1, max=60_000, help="The bound on the 99th percentile.")] = 100,
    seconds: Annotated[float, typer.Option(min=0.1, max=3600, help="The length of each trial.")] = 10,
    streams: Annotated[int | None, typer.Option(min=1, max=10_000, help="Try only this many cameras.")] = None,
    max_streams: Annotated[
        int | None, typer.Option(min=1, max=10_000, help=f"Search no further. Default: {DEFAULT_MAX_STREAMS}.")
    ] = None,
    source: Annotated[str | None, typer.Option(help="Footage to send. By default the synthetic scene.")] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Let the server drop frames or put off detections. Both count as late.")
    ] = False,
    association: options.Association = None,
    fine_match: options.FineMatch = True,
    detect_every: options.DetectEvery = None,
    fixed_camera: options.FixedCamera = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")] = False,
    server: ServerFlags,
) -> None:
    """Find how many cameras a server holds at a latency bound. Latency counts from when each frame was due."""
    frame_size = _parse_size(DEFAULT_SIZE if size is None else size)
    if streams and max_streams:
        raise typer.BadParameter("it limits a search, and --streams makes none", param_hint="--max-streams")
    max_streams = max_streams or DEFAULT_MAX_STREAMS
    if math.isnan(fps + p99_ms + seconds):
        raise typer.BadParameter("--fps, --p99-ms and --seconds must be numbers")
    if (streams or max_streams) * fps * seconds > MAX_FRAMES_DUE:
        raise typer.BadParameter(f"a trial may have at most {MAX_FRAMES_DUE:,} frames", param_hint="--seconds")
    stream_options = StreamOptions(
        association=association, fine_match=fine_match, detect_every=detect_every, fixed_camera=fixed_camera, live=live
    )
    with failing_on(ClientError, ServerError, OSError):
        footage = open_source(source) if source else None
        # One event loop for all the trials: gRPC still calls back into a loop after its calls have ended.
        with server.connect() as client, asyncio.Runner() as runner:
            with client.stream("bench", **stream_options) as first:
                detector, is_video = first.model, first.forwards_video
            if (footage or size) and not detector:
                fail("--source and --size need a server with a model: one with none is sent detections")
            if not detector:
                clip = detections_clip()
            else:
                clip = video_clip(footage, frame_size, fps) if is_video else jpeg_clip(footage, frame_size)
            load = Load(clip, fps, seconds, p99_ms / 1000, stream_options)

            def try_streams(count: int) -> Trial:
                with Console(stderr=True).status(f"Trying {count} streams for {seconds:g} s"):
                    return runner.run(run_trial(AsyncClient(**asdict(client)), load, count))

            trials = [try_streams(streams)] if streams else list(search(try_streams, max_streams))
    report = {
        "streams_held": max((trial.streams for trial in trials if trial.held), default=0),
        "p99_bound_ms": p99_ms,
        "fps": fps,
        "seconds": seconds,
        "model": detector.name if detector else None,
        "size": frame_size if detector else None,
        "jpeg_bytes": mean_bytes(clip) if detector and not is_video else None,
        "h264_bytes": mean_bytes(clip) if detector and is_video else None,
        "trials": [asdict(trial) for trial in sorted(trials, key=lambda trial: trial.streams)],
    }
    if as_json:
        typer.echo(json.dumps(report))
    else:
        _print_table(report)
    if any(not trial.held and (trial.generator_lag_p99_ms or 0) > SUSPECT_LAG_SHARE * p99_ms for trial in trials):
        typer.echo("warning: the generator itself ran late; give it a core or a machine of its own", err=True)


def _parse_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,5})[xX×]([0-9]{1,5})", text.strip())
    if not match or not all(1 <= int(side) <= LARGEST_SIDE for side in match.groups()):
        raise typer.BadParameter(f"give WIDTHxHEIGHT, each from 1 to {LARGEST_SIDE}", param_hint="--size")
    return int(match[1]), int(match[2])


def _print_table(report: dict[str, Any]) -> None:
    table = Table(*COLUMNS, "Held")
    for trial in report["trials"]:
        cells = ("-" if trial[field] is None else str(trial[field]) for field in COLUMNS.values())
        table.add_row(*cells, "yes" if trial["held"] else "no")
    console = Console(soft_wrap=True)
    console.print(table)
    for trial in (trial for trial in report["trials"] if trial["note"]):
        console.print(Text(f"At {trial['streams']} streams: {trial['note']}"))
    sent = "detections"
    if report["model"]:
        kind, size = ("JPEG", report["jpeg_bytes"]) if report["jpeg_bytes"] else ("H.264", report["h264_bytes"])
        sent = "{}x{} {} of {:.0f} kB, {}".format(*report["size"], kind, size / 1000, report["model"])
    lowest, highest = report["trials"][0], report["trials"][-1]
    held = f"at least {report['streams_held']}" if highest["held"] else str(report["streams_held"])
    if not lowest["held"] and lowest["streams"] > 1:
        held = f"fewer than {lowest['streams']}"
    console.print(Text(f"Streams held at p99 <= {report['p99_bound_ms']:g} ms: {held} ({report['fps']:g} fps, {sent})"))
