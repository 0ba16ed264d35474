"""A private server for one command, in a process of its own so that it shares no interpreter lock with its client."""

import json
import os
import secrets
import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from motserve.app.errors import ServerError
from motserve_client import Client, UnreachableError

ACCESS_VARIABLES = ("MOTSERVE_TLS_", "MOTSERVE_TOKEN")
EXIT_SECONDS = 3.0
#: A first start may compile for minutes, but one that uses no CPU for this long has frozen.
FROZEN_SECONDS = 30.0


@contextmanager
def embedded_server(**settings: Any) -> Iterator[Client]:
    """A client of a new server on loopback, with a token that only this client has. Raises ServerError.

    One that freezes while it starts is ended, with UnreachableError.

    `settings` are the server's; as there, MOTSERVE_* variables fill in the rest.
    """
    token = secrets.token_urlsafe()
    private = {"host": "127.0.0.1", "port": 0, "metrics_port": 0, "token": token, "drain_seconds": 0}
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ACCESS_VARIABLES)}
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", "motserve.app.embedded"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={"MOTSERVE_LOG_LEVEL": "warning"} | environment,
        start_new_session=True,  # Ctrl-C is for the parent, which still has answers to collect.
    )
    with child, ExitStack() as stack:
        stack.callback(_stop, child)
        assert child.stdin and child.stdout
        print(json.dumps(settings | private, default=str), file=child.stdin, flush=True)
        _await_report(child)
        report = json.loads(child.stdout.readline() or '{"error": "the embedded server ended while starting"}')
        if "error" in report:
            raise ServerError(report["error"])
        with Client(f"127.0.0.1:{report['port']}", token=token) as client:
            yield client


def _await_report(child: subprocess.Popen[str]) -> None:
    used = None
    while (
        child.stdout
        and _cpu_ticks(child.pid) is not None
        and not select.select([child.stdout], [], [], FROZEN_SECONDS)[0]
    ):
        if used == (used := _cpu_ticks(child.pid)):
            raise UnreachableError("the embedded server froze while it was starting")


def _cpu_ticks(pid: int) -> int | None:
    """None where the system does not say."""
    with suppress(OSError):
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    return None


def _stop(child: subprocess.Popen[str]) -> None:
    """Closing its input stops the server, unless it is frozen."""
    assert child.stdin
    with suppress(OSError, subprocess.TimeoutExpired):
        child.stdin.close()
        child.wait(EXIT_SECONDS)
    child.kill()
