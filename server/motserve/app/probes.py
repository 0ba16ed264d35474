"""Plain HTTP for Prometheus and for Kubernetes' probes, on threads of its own so that it answers under any load."""

import socket
import socketserver
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

REQUEST_TIMEOUT_SECONDS = 5
SHUTDOWN_POLL_SECONDS = 0.05


def address_family(host: str) -> socket.AddressFamily:
    """IPv6 for an IPv6 address, and IPv4 for anything else."""
    return socket.AF_INET6 if ":" in host else socket.AF_INET


class ProbeServer(socketserver.ThreadingTCPServer):
    """Serves /metrics, /livez and /readyz from the moment it is made. The owner sets `live` and `ready`."""

    daemon_threads = True
    allow_reuse_address = True

    def __init__(self, host: str, port: int, registry: CollectorRegistry) -> None:
        self.address_family = address_family(host)
        super().__init__((host, port), _Handler)
        self.registry = registry
        self.live = True
        self.ready = False
        threading.Thread(target=self.serve_forever, args=(SHUTDOWN_POLL_SECONDS,), name="probes", daemon=True).start()

    def handle_error(self, *_request: object) -> None:
        """A scraper that hangs up is no fault of ours, and the default prints a traceback into the log."""

    def close(self) -> None:
        """Stop serving, and free the port."""
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: ProbeServer
    timeout = REQUEST_TIMEOUT_SECONDS

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        probes = {"/livez": self.server.live, "/readyz": self.server.ready}
        if path == "/metrics":
            self._reply(HTTPStatus.OK, generate_latest(self.server.registry), CONTENT_TYPE_LATEST)
        elif path not in probes:
            self._reply(HTTPStatus.NOT_FOUND, b"try /metrics, /livez or /readyz\n")
        elif probes[path]:
            self._reply(HTTPStatus.OK, b"yes\n")
        else:
            self._reply(HTTPStatus.SERVICE_UNAVAILABLE, b"no\n")

    def _reply(self, status: HTTPStatus, body: bytes, content_type: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_message: object) -> None:
        """Probes come every few seconds, and would drown the log."""
