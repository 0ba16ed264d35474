"""`motserve demo`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from motserve.app.errors import ServerError
from motserve.cli import options
from motserve.cli.errors import fail, failing_on
from motserve.cli.groups import with_flag_groups
from motserve.cli.outputs import plan_outputs
from motserve.cli.runs import Run, track_together
from motserve.cli.server_flags import ServerFlags
from motserve_client import ClientError, Frame, StreamOptions
from motserve_client.sources import Source
from motserve_engines.synthetic import DemoScene

DEMO_VIDEO = Path("demo.mp4")


@with_flag_groups
def demo(
    *,
    render: Annotated[Path, typer.Option(help="The annotated video.")] = DEMO_VIDEO,
    output: options.TracksFile = None,
    text_format: options.TextFormat = None,
    association: options.Association = None,
    visibility: options.Visibility = False,
    live: Annotated[bool, typer.Option("--live", help="Show it on the live page of `motserve watch` instead.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The live page's port. By default a free one.")] = 0,
    server: ServerFlags,
) -> None:
    """Track a synthetic scene of walking figures with the real service, and write an annotated video."""
    if live:
        if output or text_format or association or visibility or render != DEMO_VIDEO:
            fail("--live goes with none of --render, --output, --format, --association and --visibility")
        from motserve.cli.live_demo import run_live_demo  # Slow to import.

        with failing_on(ClientError, ServerError, OSError):
            status = run_live_demo(server, port)
        raise typer.Exit(status)
    if port:
        fail("--port needs --live")
    scene = DemoScene()

    def read(_stopped: object) -> Iterator[Frame]:
        return (Frame(scene.frame(index)[0], index / scene.fps) for index in range(scene.frame_count))

    source = Source("synthetic scene", read, scene.frame_count)
    # One frame at a time, as from a camera that the server keeps up with: the latency then holds no backlog.
    stream_options = StreamOptions(association=association, include_visibility=visibility, window=1)
    with failing_on(ClientError, ServerError, OSError):
        run = Run(source, plan_outputs([source], output, text_format, render)[0], stream_options)
        with server.connect() as client:
            track_together(client, [run])
