"""Events as HTTP requests: a POST of one JSON object for each."""

import asyncio
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from urllib.parse import urljoin, urlsplit

import aiohttp

from motserve_client.connection import is_loopback
from motserve_client.sources.urls import origin
from motserve_client.watcher.errors import cause_of
from motserve_client.watcher.outputs.output import TIMEOUT_SECONDS, Fault, Output, UndeliveredError
from motserve_client.watcher.state.store import Record

#: Any other status is about the webhook, such as its address, its password or its load.
FAULTS: dict[int, Fault] = {400: "event", 409: "event", 413: "event", 422: "event", 403: "either", 500: "either"}
#: These may say "done, and the answer is over there", as Google's Apps Script does, or else turn the event away.
REDIRECTIONS = (HTTPStatus.FOUND, HTTPStatus.SEE_OTHER)
SIGN_IN = re.compile(r"log[-_]?in|sign[-_]?in|\b(o?auth\w*|sso|saml)\b", re.IGNORECASE)
MAX_RETRY_AFTER_SECONDS = 3600.0


class Webhook(Output):
    """Errors name only the host, since the rest of such a URL is often a secret."""

    batch_size = 1

    def __init__(self, url: str, redirects_when_done: bool = False) -> None:
        super().__init__(url)
        self._redirects_when_done = redirects_when_done
        self._url, self._name = url, origin(url)
        self._runner = asyncio.Runner()
        self._session: aiohttp.ClientSession | None = None

    def send(self, records: list[Record]) -> None:
        for record in records:
            try:
                status, headers = self._runner.run(self._post(record))
            except (aiohttp.ClientError, OSError, ValueError) as error:
                # Only the system's own words are sure to hold no part of the URL.
                cause = type(error).__name__
                if isinstance(error, aiohttp.ClientConnectorError):
                    cause = cause_of(error.os_error)
                is_cut_off = isinstance(error, aiohttp.ServerDisconnectedError)  # As by a handler that crashes.
                fault: Fault = "either" if is_cut_off else "output"
                raise UndeliveredError(f"cannot post to {self._name}: {cause}", fault) from None
            self._check(status, headers)

    def close(self) -> None:
        if self._session:
            self._runner.run(self._session.close())
        self._runner.close()

    async def _post(self, record: Record) -> tuple[int, Mapping[str, str]]:
        if self._session is None:
            timeout, is_local = aiohttp.ClientTimeout(TIMEOUT_SECONDS), is_loopback(str(urlsplit(self._url).hostname))
            self._session = aiohttp.ClientSession(timeout=timeout, trust_env=not is_local)
        # A redirection would turn the POST into a GET, whose success says nothing about the event.
        headers = {"Content-Type": "application/json"}
        async with self._session.post(self._url, data=record.json, headers=headers, allow_redirects=False) as reply:
            return reply.status, reply.headers

    def _check(self, status: int, headers: Mapping[str, str]) -> None:
        may_be_done = status in REDIRECTIONS and not _turns_away(self._url, headers.get("Location", ""))
        if status // 100 == 2 or (may_be_done and self._redirects_when_done):
            return
        if may_be_done:  # Sending it again might repeat it, and forgetting it might lose it.
            doubt = "if that means that it took the event, set webhook_redirects_when_done = true"
            raise UndeliveredError(f"{self._name} answered with status {status}; {doubt}", "event")
        hint = ": it has moved, or wants someone to sign in" if status // 100 == 3 else ""
        wait = _seconds_until(headers.get("Retry-After", ""))
        fault = "output" if wait else FAULTS.get(status, "output")
        raise UndeliveredError(f"{self._name} answered with status {status}{hint}", fault, retry_after_seconds=wait)


def _turns_away(url: str, location: str) -> bool:
    """Whether a redirection is to a sign-in page, or to another spelling of the same address, such as with https."""
    try:
        old, new = urlsplit(url), urlsplit(urljoin(url, location))
    except ValueError:
        return True
    if (old.scheme, old.hostname, old.path) == (new.scheme, new.hostname, new.path):
        return False
    return old.path.rstrip("/") == new.path.rstrip("/") or bool(SIGN_IN.search(f"{new.hostname}{new.path}"))


def _seconds_until(retry_after: str) -> float:
    """The header holds seconds or a date."""
    try:
        seconds = mktime_tz(date) - time.time() if (date := parsedate_tz(retry_after)) else float(retry_after)
    except (ValueError, OverflowError):
        return 0.0
    return min(seconds, MAX_RETRY_AFTER_SECONDS) if seconds > 0 else 0.0
