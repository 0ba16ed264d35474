"""Events as HTTP requests: a POST of one JSON object for each."""

import asyncio
from urllib.parse import urlsplit

import aiohttp

from motserve_client.connection import is_loopback
from motserve_client.watcher.errors import SiteError, cause_of
from motserve_client.watcher.outputs.sender import TIMEOUT_SECONDS, Output
from motserve_client.watcher.store import Record


class Webhook(Output):
    """Only a status of 2xx is a delivery. Errors name only the host, since the rest of such a URL is often a secret."""

    batch_size = 1

    def __init__(self, url: str) -> None:
        self._url, self._host = url, str(urlsplit(url).hostname)
        self._runner = asyncio.Runner()
        self._session: aiohttp.ClientSession | None = None

    def send(self, records: list[Record]) -> None:
        for record in records:
            try:
                status = self._runner.run(self._post(record))
            except (aiohttp.ClientError, OSError, ValueError) as error:
                # Only the system's own words are sure to hold no part of the URL.
                cause = type(error).__name__
                if isinstance(error, aiohttp.ClientConnectorError):
                    cause = cause_of(error.os_error)
                raise SiteError(f"cannot post to {self._host}: {cause}") from None
            if status // 100 != 2:
                raise SiteError(f"{self._host} answered with status {status}")

    def close(self) -> None:
        if self._session:
            self._runner.run(self._session.close())
        self._runner.close()

    async def _post(self, record: Record) -> int:
        if self._session is None:
            timeout = aiohttp.ClientTimeout(TIMEOUT_SECONDS)
            self._session = aiohttp.ClientSession(timeout=timeout, trust_env=not is_loopback(self._host))
        # A redirection would turn the POST into a GET, whose success says nothing about the event.
        headers = {"Content-Type": "application/json"}
        async with self._session.post(self._url, data=record.json, headers=headers, allow_redirects=False) as reply:
            return reply.status
