"""A site's state in SQLite: each camera's progress, and an outbox of the events that an output has yet to take."""

import logging
import sqlite3
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from motserve_client.watcher.errors import Problem, SiteError

log = logging.getLogger(__name__)

FILE_NAME = "watcher.sqlite"
VERSION = 1
SCHEMA = f"""
BEGIN;
CREATE TABLE cameras (
    name TEXT PRIMARY KEY, source TEXT, frames INTEGER, events INTEGER, checkpoint BLOB, analytics TEXT
);
CREATE TABLE outbox (position INTEGER PRIMARY KEY AUTOINCREMENT, output TEXT, date TEXT, json TEXT);
CREATE INDEX outbox_by_output ON outbox (output, position);
PRAGMA user_version = {VERSION};
COMMIT;
"""
JOURNAL_BYTES = 4 * 2**20
LOCK_SECONDS = 2.0  # A watcher that was just killed may hold the lock for a moment.
DISCARDED_AT_ONCE = 100


class Progress(NamedTuple):
    """All that a camera needs to carry on, as of one and the same frame."""

    source: str = ""
    """A digest that tells whether the source is still the same."""
    frames: int = 0
    """How many of the source's frames have been counted."""
    events: int = 0
    """How many events the camera has had, which numbers the next."""
    checkpoint: bytes = b""
    analytics: str | None = None


class Record(NamedTuple):
    """An event as it is delivered."""

    date: str
    """Its local day, which fills {date} in a file's name."""
    json: str


class Store:
    """Safe to share between threads. Only one process can have it open. Every failure is a SiteError."""

    def __init__(self, folder: Path, max_bytes: float) -> None:
        self._path = folder / FILE_NAME
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self.outputs: Sequence[str] = ()
        """The outputs that get the events saved from now on."""
        self.problem = Problem("state")
        self.discarded: Counter[str] = Counter()
        """By output, the events that were given up to stay within the bound."""
        try:
            # Checkpoints describe people, so only this user may read them.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
            self._database = sqlite3.connect(self._path, LOCK_SECONDS, check_same_thread=False)
            with ExitStack() as on_failure:
                on_failure.callback(self._database.close)
                self._prepare()
                on_failure.pop_all()
            self.waiting = Counter(dict(self._database.execute("SELECT output, count(*) FROM outbox GROUP BY 1")))
            """By output, the events that are not delivered yet."""
        except OSError as error:
            raise SiteError(f"state: cannot use {folder}: {error.strerror}") from None
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise SiteError(f"state: another watcher is using {folder}") from None
            raise SiteError(f"state: {self._describe(error)}") from None

    def load(self, camera: str) -> Progress:
        """A camera's last saved progress."""
        with self._transaction() as database:
            row = database.execute("SELECT * FROM cameras WHERE name = ?", [camera]).fetchone()
        return Progress(*row[1:]) if row else Progress()

    def save(self, camera: str, progress: Progress, records: Sequence[Record]) -> None:
        """Save the progress together with the events that led up to it, or else neither."""
        change: Counter[str] = Counter()
        with self._transaction(change) as database:
            database.execute("REPLACE INTO cameras VALUES (?, ?, ?, ?, ?, ?)", [camera, *progress])
            rows = [(output, *record) for record in records for output in self.outputs]
            database.executemany("INSERT INTO outbox (output, date, json) VALUES (?, ?, ?)", rows)
            discarded = self._make_room() if rows else Counter[str]()
            change.update(row[0] for row in rows)
            change.subtract(discarded)
        self.problem.clear()
        for output in discarded.keys() - self.discarded.keys():
            log.error("state: it has reached max_state_megabytes, so the oldest events for %s are discarded", output)
        self.discarded += discarded

    def oldest(self, output: str, limit: int) -> tuple[list[Record], int]:
        """The output's next events, and the position of the last of them."""
        query = "SELECT position, date, json FROM outbox WHERE output = ? ORDER BY position LIMIT ?"
        with self._transaction() as database:
            rows = database.execute(query, [output, limit]).fetchall()
        return [Record(*row[1:]) for row in rows], rows[-1][0] if rows else 0

    def acknowledge(self, output: str, position: int) -> None:
        """The output has taken its events up to this position."""
        change: Counter[str] = Counter()
        with self._transaction(change) as database:
            deleted = database.execute("DELETE FROM outbox WHERE output = ? AND position <= ?", [output, position])
            change[output] = -deleted.rowcount

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _prepare(self) -> None:
        # An event may be delivered as soon as it is saved, so a save must outlast a power cut.
        pragmas = "locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = FULL"
        for pragma in (*pragmas, f"journal_size_limit = {JOURNAL_BYTES}"):
            self._database.execute(f"PRAGMA {pragma}")
        if (version := self._pragma("user_version")) == 0:
            self._database.executescript(SCHEMA)
        elif version != VERSION:
            raise SiteError(f"state: {self._path} has format {version}, and this version reads format {VERSION}")

    @contextmanager
    def _transaction(self, change_in_waiting: Counter[str] | None = None) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                with self._database:
                    yield self._database
            except sqlite3.ProgrammingError:
                raise SiteError("the watcher has stopped") from None
            except sqlite3.Error as error:
                self.problem.report(self._describe(error))
                raise SiteError(self._describe(error)) from None
            self.waiting.update(change_in_waiting)

    def _make_room(self) -> Counter[str]:
        discarded: Counter[str] = Counter()
        while self._used_bytes() > self._max_bytes:
            query = "SELECT position, output FROM outbox ORDER BY position LIMIT ?"
            rows = self._database.execute(query, [2 * DISCARDED_AT_ONCE]).fetchall()[:-DISCARDED_AT_ONCE]
            if not rows:  # The newest always stay, or checkpoints that filled the bound would stop all delivery.
                break
            self._database.execute("DELETE FROM outbox WHERE position <= ?", [rows[-1][0]])
            discarded.update(output for _, output in rows)
        return discarded

    def _used_bytes(self) -> int:
        return (self._pragma("page_count") - self._pragma("freelist_count")) * self._pragma("page_size")

    def _pragma(self, name: str) -> int:
        return self._database.execute(f"PRAGMA {name}").fetchone()[0]

    def _describe(self, error: sqlite3.Error) -> str:
        hint = " (is the disk full?)" if error.sqlite_errorname.startswith("SQLITE_IOERR") else ""
        return f"cannot use {self._path}: {error}{hint}"
