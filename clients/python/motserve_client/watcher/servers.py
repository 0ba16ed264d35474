"""The server that tracks a site's cameras: the one that its file names, or one that is started for it."""

import logging
import os
import socket
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

from motserve_client import Client, ClientError, UnreachableError
from motserve_client.connection import DEFAULT_TIMEOUT_SECONDS
from motserve_client.watcher.errors import SiteError, cause_of
from motserve_client.watcher.settings import SiteSettings, read_tokens

log = logging.getLogger(__name__)

StartServer = Callable[[], AbstractContextManager[Client]]

#: A server of our own does not come back by itself, so its streams soon give up and have it started again.
EMBEDDED_RECONNECT_SECONDS = 1.0


class Server:
    """Gives each camera its client."""

    def __init__(self, settings: SiteSettings, start: StartServer | None) -> None:
        self._start = None if settings.server else start
        self._lock = threading.Lock()
        self._stack = ExitStack()
        self._is_closed = False
        self._client = self._connect(settings)

    def client(self) -> Client:
        """The client, after starting the embedded server again if it has ended."""
        with self._lock:
            if self._start and not self._is_closed and not _is_listening(self._client.address):
                log.error("the embedded server has ended; starting it again")
                self._stack.close()
                try:
                    self._client = self._start_embedded(self._start)
                except Exception as error:  # Whatever its starter raises, the cameras will ask again.
                    raise UnreachableError(f"cannot start the embedded server: {error}") from None
            return self._client

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._stack.close()

    def _connect(self, settings: SiteSettings) -> Client:
        if self._start:
            return self._start_embedded(self._start)
        if not settings.server:
            raise SiteError('server: the client alone cannot track, so name a server, as in server = "tracker:50051"')
        file = settings.token_file
        token = read_tokens(file, "token_file")[0] if file else os.environ.get("MOTSERVE_TOKEN")
        try:
            client = Client(
                settings.server,
                token=token,
                tls=settings.tls,
                ca_certificate=settings.ca_certificate,
                insecure=settings.insecure,
            )
            return self._stack.enter_context(client)
        except OSError as error:
            raise SiteError(f"ca_certificate: cannot read {settings.ca_certificate}: {cause_of(error)}") from None
        except ClientError as error:
            raise SiteError(f"server: {error}") from None

    def _start_embedded(self, start: StartServer) -> Client:
        client = self._stack.enter_context(start())
        client.reconnect_timeout, client.answer_timeout = EMBEDDED_RECONNECT_SECONDS, DEFAULT_TIMEOUT_SECONDS
        return client


def _is_listening(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), DEFAULT_TIMEOUT_SECONDS).close()
    except OSError:
        return False
    return True
