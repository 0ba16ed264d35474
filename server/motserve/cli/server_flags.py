"""The flags that say which server a command uses, and the client that they describe."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from motserve.cli import options
from motserve.cli.errors import fail
from motserve_client import Client

server_option = partial(typer.Option, rich_help_panel="Server")


@dataclass(frozen=True)
class ServerFlags:
    """A running server and the access to it, or else the settings of an embedded one."""

    server: Annotated[
        str | None, server_option(metavar="HOST:PORT", help="A running server. By default one is started.")
    ] = None
    model: Annotated[str | None, server_option(help=f"The embedded server's model. {options.MODELS}")] = None
    int8: options.Int8 = None
    runtime: Annotated[str | None, server_option(help="The embedded server's runtime.")] = None
    token: Annotated[str | None, server_option(help="The server's bearer token. By default MOTSERVE_TOKEN.")] = field(
        default=None, repr=False
    )
    tls: Annotated[bool, server_option("--tls", help="Connect with TLS.")] = False
    ca_certificate: Annotated[Path | None, server_option(help="Connect with TLS, trusting this PEM file.")] = None
    insecure: Annotated[bool, server_option("--insecure", help="Send the token to another host without TLS.")] = False
    forward_video: Annotated[
        bool, server_option(help="Send H.264 and H.265 as they are, for the server to decode.")
    ] = True

    def __post_init__(self) -> None:
        if self.server is None and (self.token is not None or self.tls or self.ca_certificate or self.insecure):
            fail("--token, --tls, --ca-certificate and --insecure are for the server that --server names")
        if self.server is not None and any(flag is not None for flag in (self.model, self.int8, self.runtime)):
            fail("--model, --int8 and --runtime set up the embedded server; one given by --server has its own")

    @contextmanager
    def connect(self, needs_model: bool = True) -> Iterator[Client]:
        """A client of the server. An embedded one loads a detector only if it is needed."""
        with ExitStack() as stack:
            if self.server is None:
                # Slow to import, and not needed with --server.
                from motserve.app.settings import NO_MODEL
                from motserve.cli.embedded import embedded_server
                from motserve.cli.models import servable_model

                if not needs_model and (self.int8 or self.model not in (None, NO_MODEL)):
                    fail("--model and --int8 choose a detector, and none runs on a file of detections")
                default = (os.environ.get("MOTSERVE_MODEL") or None) if needs_model else NO_MODEL
                model = servable_model(default if self.model is None else self.model, self.int8)
                with Console(stderr=True).status("Starting the server. The first start compiles, and takes a while."):
                    client = stack.enter_context(embedded_server(model=model, runtime=self.runtime))
            else:
                client = Client(
                    self.server,
                    token=os.environ.get("MOTSERVE_TOKEN") if self.token is None else self.token,
                    tls=self.tls,
                    ca_certificate=self.ca_certificate,
                    insecure=self.insecure,
                )
                stack.enter_context(client)
            client.forward_video = self.forward_video
            yield client
