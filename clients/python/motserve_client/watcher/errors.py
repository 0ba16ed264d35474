"""The watcher's error, and how it waits out and reports those that may pass."""

import logging
import random
import time
from threading import Event

from motserve_client.errors import ClientError

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 15.0


class SiteError(ClientError):
    """The site's file, its state, an output or the page cannot be used."""


def cause_of(error: Exception) -> str:
    """The error in words, without the number of an OSError."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


class Problem:
    """What is wrong with one part of a site, if anything. It is logged when it changes, and not at every retry."""

    def __init__(self, subject: str) -> None:
        self.subject = subject
        self.message: str | None = None
        self.since = 0.0
        """The Unix time at which it last stopped working."""

    def report(self, message: str, since: float | None = None) -> None:
        if message != self.message:
            log.error("%s: %s", self.subject, message)
            self.since = since or (self.since if self.message else time.time())
        self.message = message

    def clear(self) -> None:
        if self.message:
            log.info("%s: working again", self.subject)
        self.message = None


class Backoff:
    """Pauses that double up to a limit, and end at once when `stopped` is set."""

    def __init__(
        self, stopped: Event, first: float = FIRST_PAUSE_SECONDS, longest: float = LONGEST_PAUSE_SECONDS
    ) -> None:
        self._stopped, self._first, self._longest = stopped, first, longest
        self.reset()

    def reset(self) -> None:
        self._seconds = self._first

    def pause(self, at_least: float = 0.0) -> None:
        self._stopped.wait(max(self._seconds * random.uniform(0.5, 1), at_least))
        self._seconds = min(2 * self._seconds, self._longest)
