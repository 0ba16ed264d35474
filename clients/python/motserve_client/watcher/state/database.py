"""The state's SQLite file: opening it, migrating it, and writing it again if it is deleted."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from motserve_client.watcher.errors import Problem, SiteError, cause_of
from motserve_client.watcher.state.schema import MIGRATIONS, VERSION

log = logging.getLogger(__name__)

FILE_NAME = "watcher.sqlite"
LOCK_NAME = "watcher.lock"
JOURNAL_BYTES = 4 * 2**20
LOCK_SECONDS = 2.0  # A watcher that was just killed may hold the lock for a moment.
RESTORE_PAUSE_SECONDS = 5.0
HOW_TO_MEND = "restore it from a backup, or delete it to count from 0"


class Database:
    """Safe to share between threads. Only one process can write, while any may read. Every failure is a SiteError."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self.lock = threading.RLock()
        self.problem = Problem("state")
        """Why a transaction failed."""
        self.loss = Problem("state")
        """Why what is saved would not be found at the next start."""
        self._journals = [folder / f"{FILE_NAME}-{suffix}" for suffix in ("wal", "shm")]
        self._next_restore = 0.0
        try:
            if not self.path.exists():
                self._put_in_place(self._draft(_migrate))
            self._open()
        except OSError as error:
            raise SiteError(f"state: cannot use {folder}: {error.strerror}") from None
        except sqlite3.Error as error:
            if _name_of(error) == "SQLITE_BUSY":
                raise SiteError(f"state: another watcher is using {folder}") from None
            raise SiteError(f"state: {self._describe(error)}") from None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.lock:
            try:
                with self._connection:
                    yield self._connection
            except sqlite3.ProgrammingError:
                raise SiteError("the state is closed") from None
            except sqlite3.Error as error:
                self.problem.report(self._describe(error))
                raise SiteError(self._describe(error)) from None

    def keep_in_place(self) -> None:
        """Write the file again if it has been deleted or emptied. SQLite would go on saving to no avail."""
        with self.lock:
            inodes = self._find_inodes()
            if (inodes == self._inodes and not self.loss.message) or time.monotonic() < self._next_restore:
                return
            if inodes[0] not in (None, self._inodes[0]):
                self.loss.report(f"another file has taken the place of {self.path}; restart the watcher to use it")
                return
            try:
                draft = self._draft(self._connection.backup)
                self._close()
                self._put_in_place(draft)
                self._open()
            except (OSError, sqlite3.Error, SiteError) as error:
                self._next_restore = time.monotonic() + RESTORE_PAUSE_SECONDS
                self.loss.report(f"{self.path} was deleted or emptied, and cannot be written again: {cause_of(error)}")
            else:
                log.warning("state: %s was deleted while in use, and has been written again", self.path)
                self.loss.clear()

    def close(self) -> None:
        with self.lock:
            self._next_restore = 0.0
            self.keep_in_place()
            self._close()

    def _close(self) -> None:
        self._connection.close()
        self._claim.close()

    def _draft(self, fill: Callable[[sqlite3.Connection], None]) -> Path:
        """The file gets its name only when it is whole, so an empty one is never the work of a crash."""
        # Checkpoints describe people, so only this user may read them.
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self.path.with_suffix(".draft")
        for leftover in draft.parent.glob(f"{draft.name}*"):
            leftover.unlink()
        draft.touch(mode=0o600)
        with closing(sqlite3.connect(draft)) as connection:
            fill(connection)
            _check(connection)
        return draft

    def _put_in_place(self, draft: Path) -> None:
        for journal in self._journals:  # SQLite would apply another file's to this one.
            journal.unlink(missing_ok=True)
        draft.replace(self.path)

    def _open(self) -> None:
        is_empty = SiteError(f"state: {self.path} is empty, so its counts are lost; {HOW_TO_MEND}")
        if not self.path.stat().st_size:
            raise is_empty
        with ExitStack() as on_failure:
            # An empty database serves as a lock that works on every system, and ends with its process.
            with suppress(FileExistsError):  # Closing a file would release this process's lock on it.
                self.path.with_name(LOCK_NAME).touch(mode=0o600, exist_ok=False)
            self._claim = on_failure.enter_context(closing(_connect(self.path.with_name(LOCK_NAME), "rw")))
            self._claim.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            connection = self._connection = on_failure.enter_context(closing(_connect(self.path, "rw")))
            # An event may be delivered as soon as it is saved, so a save must outlast a power cut.
            pragmas = "journal_mode = WAL", "synchronous = FULL", "secure_delete = ON"
            for setting in (*pragmas, f"journal_size_limit = {JOURNAL_BYTES}"):
                connection.execute(f"PRAGMA {setting}")
            if not (version := pragma(connection, "user_version")):
                raise is_empty
            if version > VERSION:
                raise SiteError(f"state: {self.path} has format {version}, and this version reads up to {VERSION}")
            _check(connection)
            _migrate(connection)
            on_failure.pop_all()
        self._inodes = self._find_inodes()

    def _find_inodes(self) -> list[int | None]:
        """Of the file, its journals and its lock. None is for one that is missing, and for an empty file."""
        others = *self._journals, self.path.with_name(LOCK_NAME)
        return [_inode(self.path, least_bytes=1), *(_inode(path, least_bytes=0) for path in others)]

    def _describe(self, error: sqlite3.Error) -> str:
        hint = ""
        if _name_of(error).startswith("SQLITE_IOERR"):
            hint = " (is the disk full?)"
        elif type(error) is sqlite3.DatabaseError:  # Python gives this class to a damaged file.
            hint = f"; {HOW_TO_MEND}"
        return f"cannot use {self.path}: {error}{hint}"


@contextmanager
def reading(folder: Path) -> Iterator[sqlite3.Connection]:
    """The state as of one moment, whether or not a watcher is running. Raises SiteError."""
    path = folder / FILE_NAME
    try:
        if not path.exists():
            raise SiteError(f"nothing has been counted in {folder} yet: run `motserve watch` first")
        with closing(_connect(path, "ro")) as connection:
            connection.execute("BEGIN")
            if (version := pragma(connection, "user_version")) != VERSION:
                hint = "its history begins when this version's watcher first runs" if version < VERSION else "upgrade"
                raise SiteError(f"state: {path} has format {version}, and not {VERSION}: {hint}")
            yield connection
    except (sqlite3.Error, OSError) as error:
        raise SiteError(f"state: cannot read {path}: {cause_of(error)}") from None


def used_bytes(sql: sqlite3.Connection) -> int:
    return (pragma(sql, "page_count") - pragma(sql, "freelist_count")) * pragma(sql, "page_size")


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    connection = sqlite3.connect(uri, LOCK_SECONDS, check_same_thread=False, uri=True)
    connection.text_factory = lambda text: text.decode(errors="replace")
    return connection


def pragma(connection: sqlite3.Connection, name: str) -> int:
    return connection.execute(f"PRAGMA {name}").fetchone()[0]


def _check(connection: sqlite3.Connection) -> None:
    if connection.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
        raise sqlite3.DatabaseError("it is damaged")


def _migrate(connection: sqlite3.Connection) -> None:
    if scripts := MIGRATIONS[pragma(connection, "user_version") :]:
        connection.executescript(f"BEGIN; {''.join(scripts)} PRAGMA user_version = {VERSION}; COMMIT;")


def _inode(path: Path, least_bytes: int) -> int | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino if status.st_size >= least_bytes else None


def _name_of(error: sqlite3.Error) -> str:
    return getattr(error, "sqlite_errorname", "")
