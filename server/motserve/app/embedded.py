"""A private server for one command, in a process of its own so that it shares no interpreter lock with its client.

The child reads its settings from standard input and writes one line, its port or its error, to standard output.
It stops when that input closes, so it never outlives its parent, however the parent ends.
"""

import json
import os
import secrets
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from motserve.app.errors import ServerError
from motserve.app.settings import read_settings
from motserve_client import Client


@contextmanager
def embedded_server(**settings: Any) -> Iterator[Client]:
    """A client of a new server on loopback, with a token that only this client has. Raises ServerError.

    `settings` are the server's; as there, MOTSERVE_* variables fill in the rest.
    """
    token = secrets.token_urlsafe()
    private = {"host": "127.0.0.1", "port": 0, "metrics_port": 0, "token": token, "drain_seconds": 0}
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MOTSERVE_TLS_")}
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={"MOTSERVE_LOG_LEVEL": "warning"} | environment,
        start_new_session=True,  # Ctrl-C is for the parent, which still has answers to collect.
    ) as child:
        assert child.stdin and child.stdout
        print(json.dumps(settings | private, default=str), file=child.stdin, flush=True)
        report = json.loads(child.stdout.readline() or '{"error": "the embedded server ended while starting"}')
        if "error" in report:
            raise ServerError(report["error"])
        with Client(f"127.0.0.1:{report['port']}", token=token) as client:
            yield client


def _serve_parent() -> None:
    from motserve.app.server import Server  # Only the child pays for these imports.

    # Native libraries print too, and must not get into the report.
    reports = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    given = json.loads(sys.stdin.readline())

    def stop_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    def report_ready(port: int) -> None:
        if sys.platform == "win32":
            watcher.start()
        print(json.dumps({"port": port}), file=reports)

    watcher = threading.Thread(target=stop_with_parent, daemon=True)
    if sys.platform != "win32":  # There, Numba's import of SciPy hangs while another thread reads standard input.
        watcher.start()
    try:
        Server(read_settings(**given)).run(report_ready)
    except ServerError as error:
        print(json.dumps({"error": str(error)}), file=reports)


if __name__ == "__main__":
    _serve_parent()
