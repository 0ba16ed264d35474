"""The server that tracks a site's cameras: the one that its file names, or one that is started for it."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress

from motserve_client import Client, ClientError, UnreachableError
from motserve_client.connection import DEFAULT_TIMEOUT_SECONDS
from motserve_client.watcher.config.settings import SiteSettings, read_tokens
from motserve_client.watcher.errors import Backoff, Problem, SiteError, cause_of

log = logging.getLogger(__name__)

StartServer = Callable[[], AbstractContextManager[Client]]

STARTING = "the server is starting"
#: A server of our own does not come back by itself, so its streams soon give up and have it started again.
EMBEDDED_RECONNECT_SECONDS = 1.0
#: An embedded server that answers no camera for this long is replaced. In case it was only slow, the next gets twice
#: as long, up to the second figure.
HANG_SECONDS = 20.0, 160.0
POLL_SECONDS = 0.1
KILL_SECONDS = 10.0


def open_server(settings: SiteSettings, start: StartServer | None) -> "Server":
    """Nothing is dialled or started yet. Raises SiteError."""
    if settings.server:
        return NamedServer(settings.server, settings)
    if not start:
        raise SiteError('server: the client alone cannot track, so name a server, as in server = "tracker:50051"')
    return EmbeddedServer(start)


class Server:
    """Gives each camera its client."""

    _client: Client

    def __init__(self) -> None:
        self.problem = Problem("server")

    @property
    def waiting_for(self) -> str | None:
        """Why no camera can be tracked for now, if that is known."""
        return self._client.starting_reason

    def start(self) -> None:
        """Return once it is ready, or raise whatever starting it raised."""

    def client(self, stopped: threading.Event) -> Client:
        """It may wait for the server, until `stopped` is set."""
        return self._client

    def note_silence(self, seconds: float) -> None:
        """For this long it has owed some camera an answer, and given none to any."""

    def close(self) -> None:
        self._client.close()


class NamedServer(Server):
    """One that someone else runs."""

    def __init__(self, address: str, settings: SiteSettings) -> None:
        super().__init__()
        self._token_file = file = settings.token_file
        token = read_tokens(file, "token_file")[0] if file else os.environ.get("MOTSERVE_TOKEN")
        try:
            self._client = Client(
                address,
                token=token,
                tls=settings.tls,
                ca_certificate=settings.ca_certificate,
                insecure=settings.insecure,
            )
        except OSError as error:
            raise SiteError(f"ca_certificate: cannot read {settings.ca_certificate}: {cause_of(error)}") from None
        except ClientError as error:
            raise SiteError(f"server: {error}") from None

    def client(self, stopped: threading.Event) -> Client:
        if self._token_file:
            with suppress(ClientError):  # The last token may still be good.
                self._client.token = read_tokens(self._token_file, "token_file")[0]
        return self._client


class EmbeddedServer(Server):
    """One of our own, which is replaced when it ends or hangs. That takes a thread, so that nothing else waits."""

    def __init__(self, start: StartServer) -> None:
        super().__init__()
        self._start, self._stack = start, ExitStack()
        self._lock = threading.Lock()
        self._ready, self._closed, self._is_rid_of_last = threading.Event(), threading.Event(), threading.Event()
        self._is_rid_of_last.set()
        self._patience, self._ready_at = HANG_SECONDS[0], 0.0

    @property
    def waiting_for(self) -> str | None:
        if self._ready.is_set():
            return None
        return f"{STARTING} again" if self._ready_at else f"{STARTING}, which takes a while the first time"

    def start(self) -> None:
        while not (self._ready.is_set() or self._closed.is_set()):
            try:
                self._start_once()
            except UnreachableError as error:  # It froze.
                self.problem.report(f"{error}; starting it again")
        self.problem.clear()

    def _start_once(self) -> None:
        with ExitStack() as stack:
            client = stack.enter_context(self._start())
            client.reconnect_timeout, client.answer_timeout = EMBEDDED_RECONNECT_SECONDS, DEFAULT_TIMEOUT_SECONDS
            with self._lock:
                if not self._closed.is_set():
                    self._client, self._stack, self._ready_at = client, stack.pop_all(), time.monotonic()
                    self._ready.set()

    def client(self, stopped: threading.Event) -> Client:
        with self._lock:
            if self._ready.is_set() and _has_ended(self._client.address):
                self._replace("the embedded server has ended; starting it again")
        while not self._ready.wait(POLL_SECONDS):
            if stopped.is_set():
                raise UnreachableError("the camera has been stopped")
        return self._client

    def note_silence(self, seconds: float) -> None:
        with self._lock:
            if self._ready.is_set() and min(seconds, time.monotonic() - self._ready_at) > self._patience:
                self._replace(f"the embedded server gave no answer for {self._patience:g} s; starting it again")
                self._patience = min(2 * self._patience, HANG_SECONDS[1])

    def close(self) -> None:
        """A server that is still starting is not waited for. It ends with this process."""
        with self._lock:
            self._closed.set()
            self._ready.clear()
            stack = self._stack.pop_all()
        stack.close()
        self._is_rid_of_last.wait(KILL_SECONDS)

    def _replace(self, why: str) -> None:
        self.problem.report(why)
        self._ready.clear()
        self._is_rid_of_last.clear()
        threading.Thread(target=self._start_again, args=[self._stack.pop_all()], name="server", daemon=True).start()

    def _start_again(self, last: ExitStack) -> None:
        with suppress(OSError):  # Its pipes may be broken.
            last.close()
        self._is_rid_of_last.set()
        backoff = Backoff(self._closed)
        while not self._closed.is_set():
            try:
                self.start()
            except Exception as error:  # Whatever its starter raises.
                self.problem.report(f"cannot start the embedded server: {cause_of(error)}")
                backoff.pause()
            else:
                return


def _has_ended(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), POLL_SECONDS).close()
    except OSError as error:
        return isinstance(error, ConnectionError)
    return False
