"""One output's thread: it delivers the saved events in order, and forgets each only after the output accepts it."""

import json
import logging
import threading
import time

from motserve_client.watcher.errors import Backoff, Problem, SiteError, cause_of
from motserve_client.watcher.outputs.output import Output, UndeliveredError
from motserve_client.watcher.state.store import Record, Store

log = logging.getLogger(__name__)

POLL_SECONDS = 0.05
CHECK_SECONDS = 1.0
#: After this many failures that may be the event's fault, a later event is tried, to find out.
DOUBTFUL_TRIES = 6
MAX_EVENTS_AHEAD = 100


class Sender(threading.Thread):
    """Retries for ever, but sets aside an event that is refused for good."""

    def __init__(self, key: str, output: Output, store: Store) -> None:
        super().__init__(name=f"output {key}", daemon=True)
        self.output = output
        self.problem = Problem(f"output.{key}")
        self._key, self._store = key, store
        self._stopped = threading.Event()
        self._verdicts: dict[int, str | None] = {}
        self._doubts = 0
        self._is_wary = False

    def stop(self) -> None:
        """End after the delivery that is under way."""
        self._stopped.set()

    def run(self) -> None:
        backoff, next_check = Backoff(self._stopped), 0.0
        while not self._stopped.is_set():
            if not (self._store.backlog(self._key).is_due or self.problem.message or time.monotonic() > next_check):
                self._stopped.wait(POLL_SECONDS)
                continue
            try:
                self._deliver()
            except Exception as error:
                if not isinstance(error, SiteError) and cause_of(error) != self.problem.message:
                    log.exception("%s met a bug", self.problem.subject)
                if not self._stopped.is_set():
                    self.problem.report(cause_of(error))
                backoff.pause(error.retry_after_seconds if isinstance(error, UndeliveredError) else 0.0)
            else:
                self.problem.clear()
                backoff.reset()
                next_check = time.monotonic() + CHECK_SECONDS if self.output.is_connection else float("inf")
        self.output.close()

    def _deliver(self) -> None:
        try:
            if not self._verdicts:  # Otherwise the state could not be written, and only that is tried again.
                self._send_next()
        finally:
            if self._verdicts:
                self._store.settle(self._verdicts)
                self._verdicts = {}

    def _send_next(self) -> None:
        # What follows a refused event in a batch is sent again, so after a refusal they go one at a time.
        positions, records, recordings = self._store.oldest(self._key, 1 if self._is_wary else self.output.batch_size)
        if positions and not records:
            self.output.rewrite(recordings)
        elif damaged := [position for position, record in zip(positions, records, strict=True) if _is_damaged(record)]:
            return self._set_aside(damaged[0], "it is damaged in the state")
        else:
            try:
                self.output.send(records)
            except UndeliveredError as error:
                self._is_wary = True
                self._accept(positions[: error.accepted])
                if error.fault == "event" or (error.fault == "either" and self._is_to_blame(records[error.accepted])):
                    return self._set_aside(positions[error.accepted], error.reason)
                raise
        self._is_wary = False
        return self._accept(positions)

    def _is_to_blame(self, record: Record) -> bool:
        """Whether the event keeps failing, also just after the output has accepted another."""
        self._doubts += 1
        if self._doubts < DOUBTFUL_TRIES:
            return False
        positions, records, _ = self._store.oldest(self._key, 2 + (self._doubts - DOUBTFUL_TRIES) % MAX_EVENTS_AHEAD)
        if len(records) < 2:
            return False
        self.output.send(records[-1:])
        self._accept(positions[-1:])
        try:
            self.output.send([record])
        except UndeliveredError as error:
            return error.fault != "output"
        self._accept(positions[:1])
        return False

    def _accept(self, positions: list[int]) -> None:
        self._verdicts |= dict.fromkeys(positions)
        self._doubts = 0 if positions else self._doubts

    def _set_aside(self, position: int, reason: str) -> None:
        log.warning("%s: an event is set aside, and kept in the state: %s", self.problem.subject, reason)
        self._verdicts[position] = reason


def _is_damaged(record: Record) -> bool:
    try:
        return not (isinstance(record.date, str) and isinstance(json.loads(record.json)["id"], str))
    except (ValueError, LookupError, TypeError):
        return True
