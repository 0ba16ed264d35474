"""`motserve watch`."""

from pathlib import Path
from typing import Annotated

import typer

from motserve.app.errors import ServerError
from motserve.cli.errors import fail, failing_on
from motserve.cli.options import MODELS, Int8
from motserve.cli.server_flags import ServerFlags
from motserve_client import ClientError
from motserve_client.watcher import DEFAULT_PORT, watch_site
from motserve_client.watcher.config.site_file import read_site

Port = Annotated[int, typer.Option(min=0, max=65535, help="The port of the page and the metrics. 0 takes a free one.")]


def watch(
    site: Annotated[Path, typer.Argument(help="The site's TOML file: its cameras, lines, zones and outputs.")],
    port: Port = DEFAULT_PORT,
    realtime: Annotated[bool, typer.Option("--realtime", help="Read files at their own frame rate.")] = False,
    preview: Annotated[
        bool, typer.Option("--preview", help="To draw shapes: play files over and over, and keep no counts or events.")
    ] = False,
    model: Annotated[str | None, typer.Option(help=f"The model, if the site names no server. {MODELS}")] = None,
    int8: Int8 = None,
) -> None:
    """Count what a site's cameras see, unattended, with events, metrics and a live page."""
    with failing_on(ClientError, ServerError, OSError):
        if (model or int8) and read_site(site).server:
            fail(f"--model and --int8 set up the embedded server; the one that {site} names has its own")
        start_server = ServerFlags(model=model, int8=int8).connect
        status = watch_site(site, port, realtime=realtime, preview=preview, start_server=start_server)
    raise typer.Exit(status)
