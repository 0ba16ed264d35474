"""Events as JSON Lines or CSV. A file gets each event exactly once, however the watcher ends."""

import datetime
import itertools
import json
import os
import sys
from pathlib import Path

from motserve_client.spreadsheets import csv_rows
from motserve_client.watcher.errors import SiteError, cause_of
from motserve_client.watcher.outputs.sender import Output
from motserve_client.watcher.store import Record
from motserve_client.watcher.tally import FIELDS


class StandardOutput(Output):
    """JSON Lines. It cannot be read back, so a crash may repeat the last events."""

    def send(self, records: list[Record]) -> None:
        try:
            sys.stdout.buffer.write(_json_lines(records))
            sys.stdout.buffer.flush()
        except OSError as error:
            raise SiteError(f"cannot write to standard output: {cause_of(error)}") from None


class EventFile(Output):
    """It is opened anew for each batch, so that it can be moved away at any time, as logrotate does."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern

    def send(self, records: list[Record]) -> None:
        by_path: dict[Path, list[Record]] = {} if records else {self._path(datetime.date.today().isoformat()): []}
        for record in records:
            by_path.setdefault(self._path(record.date), []).append(record)
        for path, batch in by_path.items():
            try:
                if path.suffix.lower() == ".csv":
                    rows = (map(json.loads(record.json).get, FIELDS) for record in batch)
                    _append(path, csv_rows([FIELDS]).encode(), csv_rows(rows).encode())
                else:
                    _append(path, b"", _json_lines(batch))
            except OSError as error:
                raise SiteError(f"cannot write {path}: {cause_of(error)}") from None

    def _path(self, date: str) -> Path:
        return Path(self._pattern.replace("{date}", date))


def _json_lines(records: list[Record]) -> bytes:
    return "".join(f"{record.json}\n" for record in records).encode()


def _append(path: Path, header: bytes, rows: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(start := max(size - len(header) - len(rows) - 1, 0))
        missing = _missing(file.read(size - start), header, rows, is_whole_file=not start)
        try:
            while missing:
                missing = missing[file.write(missing) :]
            if path.is_file():  # A device, such as /dev/null, refuses to be synced.
                os.fsync(file.fileno())
        except OSError:
            if file.seek(0, os.SEEK_END) > size:
                file.truncate(size)  # Take back the half row that a full disk left.
            raise


def _missing(tail: bytes, header: bytes, rows: bytes, is_whole_file: bool) -> bytes:
    """What a file that ends in `tail` lacks of these rows.

    A watcher that died after writing rows, or part of one, is given the same rows first when it starts again. Their
    IDs are unique, so if the file ends with the beginning of them, that is how far it got.
    """
    if is_whole_file and (header + rows).startswith(tail):
        return (header + rows)[len(tail) :]
    line_starts = itertools.accumulate(len(line) + 1 for line in tail.split(b"\n")[:-1])
    for start in line_starts:
        if rows.startswith(tail[start:]):
            return rows[len(tail) - start :]
    return b"\n" + rows if rows else b""  # Someone else left the last line open.
