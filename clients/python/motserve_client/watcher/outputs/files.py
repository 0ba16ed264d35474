"""Events as JSON Lines or CSV. A file gets each event exactly once, however the watcher ends."""

import csv
import datetime
import glob
import io
import itertools
import json
import logging
import os
import secrets
import stat
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from motserve_client.spreadsheets import csv_rows
from motserve_client.watcher.config.values import DATE
from motserve_client.watcher.errors import SiteError, cause_of
from motserve_client.watcher.outputs.output import Output
from motserve_client.watcher.replacing import replacing
from motserve_client.watcher.state.schema import FORMAT_1_RECORDING_SECONDS
from motserve_client.watcher.state.store import FIELDS, Record

log = logging.getLogger(__name__)

REPLACED_SUFFIX = ".replaced"
FORMAT_1_FIELDS = FIELDS[: FIELDS.index("speed_kmh")]


class StandardOutput(Output):
    """JSON Lines. It cannot be read back, so a crash may repeat the last events."""

    def __init__(self) -> None:
        super().__init__(secrets.token_hex())  # Each run may have another reader.

    def send(self, records: list[Record]) -> None:
        try:
            sys.stdout.buffer.write(b"".join(map(_json_line, records)))
            sys.stdout.buffer.flush()
        except OSError as error:
            raise SiteError(f"cannot write to standard output: {cause_of(error)}") from None


class EventFile(Output):
    """It is opened anew for each batch, so that it can be moved away at any time, as logrotate does."""

    is_rewritable = True

    def __init__(self, pattern: str, zone: datetime.tzinfo | None = None) -> None:
        super().__init__(pattern)
        self._zone = zone
        self._pattern, self._is_csv = pattern, pattern.lower().endswith(".csv")
        self._header = csv_rows([FIELDS]).encode() if self._is_csv else b""

    def send(self, records: list[Record]) -> None:
        today = self._path(datetime.datetime.now(self._zone).date().isoformat())
        for path, rows in (self._rows_by_path(records) or {today: []}).items():
            with _writing(path):
                self._widen(path)
                _append(path, self._header, b"".join(rows))

    def rewrite(self, recordings: Mapping[str, list[Record]]) -> None:
        wanted = self._rows_by_path(itertools.chain.from_iterable(recordings.values()))
        for path in sorted({*self._files(), *wanted}):
            with _writing(path):
                self._widen(path)
                self._rewrite(path, recordings.keys(), wanted.get(path, []))

    def has_lost(self, recording: str) -> bool:
        with suppress(OSError):
            return not any(any(self._rows_of(path, [recording])) for path in self._files())
        return False

    def _widen(self, path: Path) -> None:
        """Give a CSV file of format 1 today's columns."""
        if not (self._is_csv and path.is_file()):
            return
        with path.open("rb") as file:
            if file.readline(len(self._header)) != _csv_row(FORMAT_1_FIELDS):
                return
            ending = b"," * (len(FIELDS) - len(FORMAT_1_FIELDS)) + b"\n"
            with replacing(path) as draft:
                draft.write(self._header)
                draft.writelines(row.replace(b"\n", ending) for row in file)

    def _rewrite(self, path: Path, recordings: Collection[str], wanted: list[bytes]) -> None:
        found = list(self._rows_of(path, recordings)) if path.is_file() else []
        if sorted(found) == sorted(wanted):
            return
        if not found:
            _append(path, self._header, b"".join(wanted))
            return
        if earlier := list(itertools.filterfalse(set(wanted).__contains__, found)):
            keep = path.with_name(path.name + REPLACED_SUFFIX)
            _append(keep, self._header, b"".join(earlier))
            log.warning("output.events: %d events of an earlier count are moved to %s", len(earlier), keep)
        with replacing(path) as draft, path.open("rb") as file:
            for row in itertools.filterfalse(set(found).__contains__, file):
                if row.endswith(b"\n"):
                    draft.write(row)
                elif not any(whole.startswith(row) for whole in wanted):  # Otherwise a crash cut it short.
                    draft.write(row + b"\n")
            draft.writelines(wanted)

    def _rows_of(self, path: Path, recordings: Collection[str]) -> Iterator[bytes]:
        """A camera that once had the same name keeps its rows."""
        cells = {_csv_row([name]).rstrip(b"\n") if self._is_csv else _json_text(name) for name in recordings}
        names = {_cells(cell)[0] for cell in cells} if self._is_csv else set(recordings)
        with path.open("rb") as file:
            for row in (row for row in file if any(cell in row for cell in cells)):
                try:
                    event = dict(zip(FIELDS, _cells(row), strict=False)) if self._is_csv else json.loads(row)
                    is_among_them = event["camera"] in names and _is_of_a_recording(event)
                except (ValueError, LookupError, TypeError, csv.Error):
                    continue  # Someone else wrote it.
                if is_among_them:
                    yield row

    def _rows_by_path(self, records: Iterable[Record]) -> dict[Path, list[bytes]]:
        by_date: dict[str, list[bytes]] = {}
        for record in records:
            row = _csv_row(map(json.loads(record.json).get, FIELDS)) if self._is_csv else _json_line(record)
            by_date.setdefault(record.date if DATE in self._pattern else "", []).append(row)
        return {self._path(date): rows for date, rows in by_date.items()}

    def _files(self) -> list[Path]:
        paths = map(Path, glob.glob(glob.escape(self._pattern).replace(DATE, "????-??-??")))  # noqa: PTH207
        return [path for path in paths if path.is_file()]

    def _path(self, date: str) -> Path:
        return Path(self._pattern.replace(DATE, date))


def _is_of_a_recording(event: Mapping[str, Any]) -> bool:
    return bool(event.get("file")) or float(event["time"]) < FORMAT_1_RECORDING_SECONDS


def _json_line(record: Record) -> bytes:
    return f"{record.json}\n".encode()


def _json_text(text: str) -> bytes:
    return json.dumps(text, ensure_ascii=False).encode()


def _csv_row(cells: Iterable[object]) -> bytes:
    return csv_rows([cells]).encode()


def _cells(row: bytes) -> list[str]:
    return next(csv.reader([row.decode()]))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SiteError(f"cannot write {path}: {cause_of(error)}") from None


@contextmanager
def _open_privately(path: Path) -> Iterator[io.FileIO]:
    """Events tell when people came and went. A file that was shared with a group alone stays so."""
    for folder in reversed(list(itertools.takewhile(lambda folder: not folder.exists(), path.parents))):
        folder.mkdir(mode=0o700, exist_ok=True)
    with io.FileIO(path, "a+", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        mode = os.fstat(file.fileno()).st_mode
        if stat.S_ISREG(mode) and mode & stat.S_IRWXO:
            with suppress(OSError):  # It may be another user's, or on a disk that has no modes.
                path.chmod(mode & stat.S_IRWXU)
        yield file


def _append(path: Path, header: bytes, rows: bytes) -> None:
    with _open_privately(path) as file:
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
