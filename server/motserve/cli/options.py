"""The options that several commands share, and the client that they describe."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from rich.console import Console

from motserve.cli.errors import fail
from motserve_client import Client

SERVER_PANEL = "Server"

Server = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT", help="A running server. By default one is started.", rich_help_panel=SERVER_PANEL
    ),
]
Model = Annotated[
    str | None,
    typer.Option(help="The embedded server's model: a preset, a folder or 'none'.", rich_help_panel=SERVER_PANEL),
]
Runtime = Annotated[str | None, typer.Option(help="The embedded server's runtime.", rich_help_panel=SERVER_PANEL)]
Token = Annotated[
    str | None, typer.Option(envvar="MOTSERVE_TOKEN", help="The server's bearer token.", rich_help_panel=SERVER_PANEL)
]
Tls = Annotated[bool, typer.Option("--tls", help="Connect with TLS.", rich_help_panel=SERVER_PANEL)]
CaCertificate = Annotated[
    Path | None, typer.Option(help="Connect with TLS, trusting this PEM file.", rich_help_panel=SERVER_PANEL)
]
Insecure = Annotated[
    bool, typer.Option("--insecure", help="Send the token to another host without TLS.", rich_help_panel=SERVER_PANEL)
]
ReconnectTimeout = Annotated[
    float, typer.Option(min=0, help="Seconds to wait for a server that was lost.", rich_help_panel=SERVER_PANEL)
]
Association = Annotated[
    Literal["adaptive", "motdt"] | None, typer.Option(help="How detections become tracks. By default the model's own.")
]
FineMatch = Annotated[bool, typer.Option(help="Let the adaptive association compare hard pairs by their pixels.")]
DetectEvery = Annotated[int, typer.Option(min=1, max=1000, help="Detect on one frame in this many.")]
FixedCamera = Annotated[bool, typer.Option("--fixed-camera", help="Skip camera-motion compensation.")]
Visibility = Annotated[
    bool, typer.Option("--visibility", help="Draw and record which parts of each track are in sight.")
]


@contextmanager
def connect(server: str | None, model: str | None, runtime: str | None, **access: Any) -> Iterator[Client]:
    """A client of `server`, made with the `access` options, or else of an embedded server."""
    with ExitStack() as stack:
        if server is None:
            from motserve.service.embedded import embedded_server  # Not needed with --server.

            with Console(stderr=True).status("Starting the server. The first start compiles, and takes a while."):
                client = stack.enter_context(embedded_server(model=model, runtime=runtime))
        elif model or runtime:
            fail("--model and --runtime set up the embedded server; a server given by --server has its own")
        else:
            client = stack.enter_context(Client(server, **access))
        yield client
