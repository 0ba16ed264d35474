"""A site's state: each camera's progress and history, and an outbox of the events that an output has yet to take."""

import itertools
import logging
import secrets
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from pydantic import TypeAdapter, ValidationError

from motserve_client.analytics.state import read_state
from motserve_client.watcher.errors import SiteError
from motserve_client.watcher.state import history, latest
from motserve_client.watcher.state.database import Database, used_bytes

log = logging.getLogger(__name__)

DISCARDED_AT_ONCE = 100
FIELDS = (
    *("id", "time", "camera", "kind", "name", "epoch", "track", "class_name", "direction", "dwell_seconds"),
    *("speed_kmh", "file", "file_seconds", "picture"),
)
DAY_SECONDS = 86_400
YEAR_SECONDS = 365.25 * DAY_SECONDS
#: The most by which the history's end moves on at once, however far the machine's clock has leapt.
MAX_AGEING_SECONDS = 7 * DAY_SECONDS


class Progress(NamedTuple):
    """All that a camera needs to carry on, as of one and the same frame."""

    source: str = ""
    """A digest that tells whether the source is still the same."""
    frames: int = 0
    """How many of the source's frames have been read."""
    events: int = 0
    """How many events the camera has had, which numbers the next."""
    checkpoint: bytes = b""
    analytics: str | None = None
    settings: str = ""
    """Of a recording: a digest of all else that its counts depend on. Empty if they are not to be built on."""
    damaged: int = 0
    """How many of a recording's `frames` could not be decoded."""
    is_finished: bool = False
    started_at: float | None = None
    """The Unix time of a recording's first frame."""
    time: float | None = None
    """Of the last tracked frame, as the history has it."""
    interval: float = 0.0


class Record(NamedTuple):
    """An event as it is delivered."""

    date: str
    """Its local day, which fills {date} in a file's name."""
    json: str


class Due(NamedTuple):
    """What an output is to do next: take events, or else hold just these events of these recordings."""

    positions: list[int]
    records: list[Record]
    recordings: dict[str, list[Record]]


class Backlog(NamedTuple):
    """One output's events that it does not have."""

    waiting: int = 0
    rewrites: int = 0
    """Recordings whose events a file has yet to be compared with."""
    set_aside: int = 0
    """Refused for good, and kept."""
    discarded: int = 0
    """Given up for lack of room."""
    discarded_at: float | None = None

    @property
    def is_due(self) -> bool:
        return bool(self.waiting or self.rewrites)


class Refusal(NamedTuple):
    """An event that was set aside."""

    json: str
    reason: str
    time: float


class Recipient(Protocol):
    """What the state knows of an output."""

    address: str
    """A digest that changes when the events would go elsewhere."""
    is_rewritable: bool

    def has_lost(self, recording: str) -> bool:
        """Whether it is known to hold none of a recording's events."""


_PROGRESS = TypeAdapter(Progress)


class Store:
    """Safe to share between threads. Every failure is a SiteError."""

    def __init__(self, folder: Path, max_bytes: float) -> None:
        self._max_bytes = max_bytes
        self.database = Database(folder)
        self.outputs: Mapping[str, Recipient] = {}
        """The outputs that get the events saved from now on."""
        self.discarded_now: Counter[str] = Counter()
        """By output, the events that were given up since the start."""
        self._unsaved_discards: Counter[str] = Counter()
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            with self.changing() as sql:
                if not sql.execute("SELECT 1 FROM site").fetchone():
                    names = secrets.token_hex(24), secrets.token_hex(4)
                    sql.execute("INSERT INTO site VALUES (?, ?, 0, ?)", [*names, time.time()])
                self.site_id: str = sql.execute("SELECT id FROM site").fetchone()[0]
                """Tells this site from others on the same broker."""
                self.page_token: str = sql.execute("SELECT page_token FROM site").fetchone()[0]
                """Kept, so that an open page and a bookmark outlast a restart."""
            on_failure.pop_all()

    @property
    def is_saving(self) -> bool:
        return not (self.database.problem.message or self.database.loss.message)

    def backlog(self, output: str) -> Backlog:
        saved = self.backlogs.get(output, Backlog())
        if unsaved := self._unsaved_discards[output]:
            return saved._replace(discarded=saved.discarded + unsaved, discarded_at=time.time())
        return saved

    def load(self, camera: str, is_recording: bool = False) -> Progress:
        """The last saved progress. A camera's history and a recording's results are apart, even under one name."""
        query = "SELECT * FROM cameras WHERE name = ? AND is_recording = ?"
        with self.database.transaction() as sql:
            row = sql.execute(query, [camera, is_recording]).fetchone()
        try:
            progress = _PROGRESS.validate_python(row[2:]) if row else Progress()
            if progress.analytics is not None:
                read_state(progress.analytics)
        except ValueError as error:
            cause = "its row is damaged" if isinstance(error, ValidationError) else error
            raise SiteError(
                f"state: cannot read the counts of {camera!r} in {self.database.path}: {cause}; "
                "restore the file from a backup, or give the camera another name to count from 0"
            ) from None
        return progress

    def save(
        self,
        camera: str,
        progress: Progress,
        records: Sequence[Record],
        is_recording: bool = False,
        additions: history.Additions | None = None,
        notices: Iterable[latest.Notice] = (),
    ) -> None:
        """Save the progress together with the events that led up to it, or else neither."""
        with self.database.lock:
            with self.changing() as sql:
                write_progress(sql, camera, is_recording, progress)
                if additions:
                    history.add(sql, history.Owner(camera, is_recording), additions)
                latest.add(sql, camera if is_recording else None, notices)
                rows = [(key, *record, camera if is_recording else None) for record in records for key in self.outputs]
                sql.executemany("INSERT INTO outbox (output, date, json, recording) VALUES (?, ?, ?, ?)", rows)
                if is_recording:
                    numbered = enumerate(records, start=progress.events - len(records) + 1)
                    sql.executemany("REPLACE INTO results VALUES (?, ?, ?, ?)", [(camera, n, *r) for n, r in numbered])
                discarded = self._make_room(sql) if records else Counter[str]()
                for output, count in (discarded + self._unsaved_discards).items():
                    sql.execute("INSERT OR IGNORE INTO backlogs (output) VALUES (?)", [output])
                    update = "UPDATE backlogs SET discarded = discarded + ?, discarded_at = ? WHERE output = ?"
                    sql.execute(update, [count, time.time(), output])
            self._unsaved_discards = Counter()
            self.database.problem.clear()
            for output in discarded.keys() - self.discarded_now.keys():
                log.error("state: it has reached max_state_megabytes, so the oldest events for %s are lost", output)
            self.discarded_now += discarded

    def expire(self, history_years: float, alert_days: float) -> None:
        with self.database.transaction() as sql:
            sql.execute("UPDATE site SET clock = min(?, clock + ?)", [time.time(), MAX_AGEING_SECONDS])
            (clock,) = sql.execute("SELECT clock FROM site").fetchone()
            history.forget_before(sql, clock - history_years * YEAR_SECONDS)
            latest.forget_alerts_before(sql, time.time() - alert_days * DAY_SECONDS)

    def announced(self) -> list[str]:
        """The topics under which a broker may retain something for Home Assistant."""
        with self.database.transaction() as sql:
            return [topic for (topic,) in sql.execute("SELECT topic FROM announced")]

    def note_announced(self, topics: Iterable[str]) -> None:
        with self.database.transaction() as sql:
            sql.execute("DELETE FROM announced")
            sql.executemany("INSERT INTO announced VALUES (?)", [(topic,) for topic in topics])

    def note_discarded(self) -> None:
        """An event was given up before it could be saved."""
        with self.database.lock:
            self._unsaved_discards.update(list(self.outputs))

    def oldest(self, output: str, limit: int) -> Due:
        query = """SELECT position, date, json, recording, kept FROM outbox
            WHERE output = ? AND refusal IS NULL ORDER BY position LIMIT ?"""
        with self.database.transaction() as sql:
            rows = sql.execute(query, [output, limit]).fetchall()
            rows = list(itertools.takewhile(lambda row: (row[-1] is None) == (rows[0][-1] is None), rows))
            due = Due([row[0] for row in rows], [], {})
            for _, date, json, recording, kept in rows:
                if kept is None:
                    due.records.append(Record(date, json))
                    continue
                results = sql.execute("SELECT date, json FROM results WHERE recording = ? ORDER BY number", [recording])
                if len(records := [Record(*row) for row in itertools.islice(results, kept)]) == kept:
                    due.recordings[recording] = records
        return due

    def settle(self, verdicts: Mapping[int, str | None]) -> None:
        """By position: forget the events that were accepted, and set aside those that have a reason for refusal."""
        with self.changing() as sql:
            for position, refusal in verdicts.items():
                if refusal is None:
                    sql.execute("DELETE FROM outbox WHERE position = ?", [position])
                else:
                    update = "UPDATE outbox SET refusal = ?, refused_at = ? WHERE position = ?"
                    sql.execute(update, [refusal, time.time(), position])

    def refusals(self, output: str, limit: int = -1) -> list[Refusal]:
        """The events that were set aside, newest first."""
        query = """SELECT cast(json AS TEXT), refusal, refused_at FROM outbox
            WHERE output = ? AND refusal IS NOT NULL ORDER BY position DESC LIMIT ?"""
        with self.database.transaction() as sql:
            return [Refusal(*row) for row in sql.execute(query, [output, limit])]

    def send_again(self, output: str) -> None:
        """Put the events that were set aside back among those that wait."""
        with self.changing() as sql:
            sql.execute("UPDATE outbox SET refusal = NULL WHERE output = ? AND refusal IS NOT NULL", [output])

    def close(self) -> None:
        self.database.close()

    @contextmanager
    def changing(self) -> Iterator[sqlite3.Connection]:
        """A transaction after which `backlogs` is up to date."""
        with self.database.lock:
            with self.database.transaction() as sql:
                yield sql
                backlogs = {output: Backlog(*totals) for output, *totals in sql.execute("SELECT * FROM backlogs")}
            self.backlogs: dict[str, Backlog] = backlogs

    def _make_room(self, sql: sqlite3.Connection) -> Counter[str]:
        discarded: Counter[str] = Counter()
        (history_bytes,) = sql.execute("SELECT history_bytes FROM site").fetchone()
        while used_bytes(sql) - history_bytes > self._max_bytes:
            if sql.execute("DELETE FROM results WHERE recording = (SELECT min(recording) FROM results)").rowcount:
                continue  # These go first, since a recording can be counted again.
            if latest.forget_oldest_alert(sql):
                continue
            query = "SELECT position, output, recording FROM outbox WHERE kept IS NULL ORDER BY position LIMIT ?"
            rows = sql.execute(query, [2 * DISCARDED_AT_ONCE]).fetchall()[:-DISCARDED_AT_ONCE]
            if not rows:  # The newest always stay, or checkpoints that filled the bound would stop all delivery.
                break
            sql.execute("DELETE FROM outbox WHERE kept IS NULL AND position <= ?", [rows[-1][0]])
            sql.executemany("DELETE FROM recipients WHERE output = ? AND recording = ?", {row[1:] for row in rows})
            discarded.update(row[1] for row in rows)
        return discarded


def write_progress(sql: sqlite3.Connection, camera: str, is_recording: bool, progress: Progress) -> None:
    sql.execute(
        "REPLACE INTO cameras VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", [camera, is_recording, *progress]
    )
