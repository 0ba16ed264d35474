"""`motserve report`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from motserve.cli.errors import failing_on
from motserve_client import ClientError
from motserve_client.watcher.reports import write_report


def report(
    site: Annotated[Path, typer.Argument(help="The site's TOML file. Its watcher may be running.")],
    every: Annotated[str, typer.Option(help="The interval, such as 30s, 15m, 1h, 1d, 1w or 1mo.")] = "1h",
    start: Annotated[
        str | None,
        typer.Option("--from", help="The first day, or a time such as 2026-10-25T08:15, in the site's zone."),
    ] = None,
    end: Annotated[str | None, typer.Option("--to", help="The last day, or the time at which to end.")] = None,
    output: Annotated[Path | None, typer.Option(help="A .csv file. By default, standard output.")] = None,
) -> None:
    """Write a site's counts, dwell times and speeds by interval, as CSV."""
    logging.basicConfig(format="%(levelname)s %(message)s")
    with failing_on(ClientError):
        write_report(site, every, start, end, None if output == Path("-") else output)
