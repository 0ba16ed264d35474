"""A container's health check: `python -m motserve.ready` exits with 0 if the server beside it is ready.

It runs every few seconds, so it imports nothing of the service.
"""

import os
import sys
from http import HTTPStatus
from http.client import HTTPConnection

DEFAULT_METRICS_PORT = 9464
TIMEOUT_SECONDS = 5


def main() -> None:
    """Ask /readyz on loopback, at MOTSERVE_METRICS_PORT."""
    port = int(os.environ.get("MOTSERVE_METRICS_PORT") or DEFAULT_METRICS_PORT)
    connection = HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)
    try:
        connection.request("GET", "/readyz")
        if connection.getresponse().status != HTTPStatus.OK:
            sys.exit("the server is starting or draining")
    except OSError as error:
        sys.exit(f"no answer on port {port}: {error}")


if __name__ == "__main__":
    main()
