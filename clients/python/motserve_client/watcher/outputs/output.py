"""What every output looks like."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from motserve_client.watcher.errors import SiteError
from motserve_client.watcher.state.store import Record

TIMEOUT_SECONDS = 10.0

Fault = Literal["output", "event", "either"]


@dataclass
class UndeliveredError(SiteError):
    """An output did not accept an event."""

    reason: str
    fault: Fault = "output"
    """The output's may pass. The event's will not, and says nothing about other events."""
    accepted: int = 0
    """How many events came before it in the batch, all of which were accepted."""
    retry_after_seconds: float = 0.0

    def __str__(self) -> str:
        return self.reason


class Output(ABC):
    """One thread sends to it."""

    batch_size = 200
    is_rewritable = False
    is_connection = False
    """Whether it must be checked also while there is nothing to send."""

    def __init__(self, location: str) -> None:
        self.address = hashlib.sha256(location.encode(errors="backslashreplace")).hexdigest()

    @abstractmethod
    def send(self, records: list[Record]) -> None:
        """Return once the events are accepted, or raise SiteError. With none, only check the output."""

    def rewrite(self, recordings: Mapping[str, list[Record]]) -> None:  # noqa: B027
        """If it `is_rewritable`, make these its only events of these recordings."""

    def has_lost(self, recording: str) -> bool:
        """Whether it is known to hold none of a recording's events."""
        return False

    def close(self) -> None:  # noqa: B027
        """Drop any connection."""
