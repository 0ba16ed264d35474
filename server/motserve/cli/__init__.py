"""The `motserve` command: one module for each subcommand."""

import importlib
import os
import sys

import typer

from motserve.cli.redaction import RedactingGroup

# Command NAME is the function NAME in the module cli/NAME.py, which is imported only when that command is
# asked for, so that none pays for another's imports.
COMMANDS = {
    "serve": "Run the tracking service.",
    "track": "Track videos, image folders or cameras.",
    "watch": "Count what a site's cameras see, with events and a live page.",
    "report": "Write a site's counts by interval, as CSV.",
    "demo": "Track a synthetic scene and write demo.mp4.",
    "eval": "Score MOTChallenge sequences: HOTA, MOTA, IDF1.",
    "bench": "Find how many cameras a server holds at a latency bound.",
    "doctor": "Say which runtime would be used, and check its results.",
    "train": "Train or fine-tune PSMOT.",
    "export": "Make a model folder from a checkpoint or another detector.",
}


def build_app(chosen: str | None) -> typer.Typer:
    """The application, with the chosen command loaded and the others only listed."""
    app = typer.Typer(cls=RedactingGroup, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="Multi-object tracking for live camera streams.")(lambda: None)
    for name, summary in COMMANDS.items():
        if name == chosen:
            app.command(name)(getattr(importlib.import_module(f"{__name__}.{name}"), name))
        else:
            app.command(name, help=summary)(lambda: None)
    return app


def main() -> None:
    """Run the command named on the command line."""
    # gRPC's own log would repeat, in its own words, errors that we report in one line.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    chosen = next((argument for argument in sys.argv[1:] if not argument.startswith("-")), None)
    build_app(chosen)(prog_name="motserve")
