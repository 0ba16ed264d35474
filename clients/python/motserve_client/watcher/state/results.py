"""Recordings' events in the state. Every output is to have each recording's present events, and no earlier ones."""

import sqlite3
from collections.abc import Sequence

from motserve_client.watcher.state import history, latest
from motserve_client.watcher.state.store import Progress, Store, write_progress


class Results:
    """Every failure is a SiteError."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def can_supply(self, recording: str, progress: Progress) -> bool:
        """Whether each output has the recording's events so far, or can be given them from the state."""
        with self._store.database.transaction() as sql:
            if _has_results(sql, recording, progress):
                return True
            given = _recipients(sql, recording)
            query = "SELECT DISTINCT output FROM outbox WHERE recording = ? AND kept IS NULL"
            awaited = {output for (output,) in sql.execute(query, [recording])}
        return all(
            given.get(key) == output.address and (key in awaited or not output.has_lost(recording))
            for key, output in self._store.outputs.items()
        )

    def adopt(self, recording: str, progress: Progress, additions: history.Additions) -> None:
        """Take a camera's row for a recording's, whose events today's outputs have been given."""
        with self._store.changing() as sql:
            sql.execute("DELETE FROM cameras WHERE name = ?", [recording])
            write_progress(sql, recording, True, progress)
            history.add(sql, history.Owner(recording, True), additions)
            self._note_recipients(sql, recording)

    def begin(self, recording: str, progress: Progress, present: Sequence[str]) -> None:
        """Go on with a recording from this progress, and bring every output up to it.

        At its first frame, its earlier results are withdrawn. So are those of the same file under a name that is not
        among the `present` ones.
        """
        with self._store.changing() as sql:
            query = "SELECT name FROM cameras WHERE is_recording AND source = ?"
            for (name,) in sql.execute(query, [progress.source]).fetchall():
                if name != recording and name not in present:
                    self._withdraw(sql, name)
            if not progress.frames:
                self._withdraw(sql, recording)
            elif _has_results(sql, recording, progress):
                given = _recipients(sql, recording)
                for key, output in self._store.outputs.items():
                    if output.is_rewritable:
                        _ask_for_rewrite(sql, key, recording, progress.events)
                    elif given.get(key) != output.address:
                        _queue_results(sql, key, recording)
            write_progress(sql, recording, True, progress)
            self._note_recipients(sql, recording)

    def _note_recipients(self, sql: sqlite3.Connection, recording: str) -> None:
        sql.execute("DELETE FROM recipients WHERE recording = ?", [recording])
        rows = [(recording, key, output.address) for key, output in self._store.outputs.items()]
        sql.executemany("INSERT INTO recipients VALUES (?, ?, ?)", rows)

    def _withdraw(self, sql: sqlite3.Connection, recording: str) -> None:
        sql.execute("DELETE FROM cameras WHERE name = ? AND is_recording", [recording])
        history.withdraw(sql, recording)
        latest.withdraw(sql, recording)
        for table in "results", "recipients":
            sql.execute(f"DELETE FROM {table} WHERE recording = ?", [recording])
        # A file may have a part of the events that wait for it. It takes them all, and then loses them together.
        files = [key for key, output in self._store.outputs.items() if output.is_rewritable]
        marks = ", ".join("?" * len(files))
        sql.execute(f"DELETE FROM outbox WHERE recording = ? AND output NOT IN ({marks})", [recording, *files])
        for key in files:
            _ask_for_rewrite(sql, key, recording, 0)


def _has_results(sql: sqlite3.Connection, recording: str, progress: Progress) -> bool:
    query = "SELECT count(*) FROM results WHERE recording = ? AND json_valid(json)"
    return bool(sql.execute(query, [recording]).fetchone()[0] == progress.events)


def _recipients(sql: sqlite3.Connection, recording: str) -> dict[str, str]:
    return dict(sql.execute("SELECT output, address FROM recipients WHERE recording = ?", [recording]))


def _ask_for_rewrite(sql: sqlite3.Connection, output: str, recording: str, kept: int) -> None:
    sql.execute("DELETE FROM outbox WHERE output = ? AND recording = ? AND kept IS NOT NULL", [output, recording])
    sql.execute("INSERT INTO outbox (output, recording, kept) VALUES (?, ?, ?)", [output, recording, kept])


def _queue_results(sql: sqlite3.Connection, output: str, recording: str) -> None:
    sql.execute("DELETE FROM outbox WHERE output = ? AND recording = ?", [output, recording])
    insert = """INSERT INTO outbox (output, date, json, recording)
        SELECT ?, date, json, recording FROM results WHERE recording = ? ORDER BY number"""
    sql.execute(insert, [output, recording])
