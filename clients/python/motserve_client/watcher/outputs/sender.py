"""One output's thread: it delivers the saved events in order, and forgets each only after the output has it."""

import logging
import threading
from abc import ABC, abstractmethod

from motserve_client.watcher.errors import Backoff, Problem, SiteError, cause_of
from motserve_client.watcher.store import Record, Store

log = logging.getLogger(__name__)

POLL_SECONDS = 0.05
TIMEOUT_SECONDS = 10.0


class Output(ABC):
    """Used by one thread."""

    batch_size = 200

    @abstractmethod
    def send(self, records: list[Record]) -> None:
        """Return once the events are delivered, or raise SiteError. With none, only check the output."""

    def close(self) -> None:  # noqa: B027
        """Drop any connection."""


class Sender(threading.Thread):
    """Retries for ever."""

    def __init__(self, key: str, output: Output, store: Store) -> None:
        super().__init__(name=f"output {key}", daemon=True)
        self.problem = Problem(f"output.{key}")
        self._key, self._output, self._store = key, output, store
        self._stopped = threading.Event()
        self._delivered = 0

    def stop(self) -> None:
        """End after the delivery that is under way."""
        self._stopped.set()

    def run(self) -> None:
        backoff, is_checked = Backoff(self._stopped), False
        while not is_checked or not self._stopped.wait(0 if self._store.waiting[self._key] else POLL_SECONDS):
            try:
                if self._store.waiting[self._key] or self.problem.message or not is_checked:
                    self._deliver()
                    self.problem.clear()
                    backoff.reset()
            except Exception as error:
                if not isinstance(error, SiteError) and cause_of(error) != self.problem.message:
                    log.exception("%s met a bug", self.problem.subject)
                if not self._stopped.is_set():
                    self.problem.report(cause_of(error))
                backoff.pause()
            is_checked = True
        self._output.close()

    def _deliver(self) -> None:
        if not self._delivered:  # Otherwise the state could not be written, and only that is tried again.
            records, position = self._store.oldest(self._key, self._output.batch_size)
            self._output.send(records)
            self._delivered = position
        if self._delivered:
            self._store.acknowledge(self._key, self._delivered)
            self._delivered = 0
