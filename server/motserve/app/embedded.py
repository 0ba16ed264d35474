"""The process behind `cli/embedded.py`: a private server for one command.

It reads its settings from standard input and writes one line, its port or its error, to standard output. It stops when
that input closes, so it never outlives its parent, however the parent ends.
"""

import json
import os
import signal
import sys
import threading

from motserve.app.errors import ServerError
from motserve.app.server import Server
from motserve.app.settings import read_settings


def _serve_parent() -> None:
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
