"""Files that can be made again: derived graphs, reference outputs and TensorRT engines."""

import hashlib
import logging
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

DIGEST_BYTES = hashlib.sha256().digest_size
FOLDER_VARIABLE = "MOTSERVE_CACHE_DIR"
PREBUILT_VARIABLE = "MOTSERVE_PREBUILT_DIR"  # An image's own entries, which a volume on the cache doesn't hide.
LOCK_FILE = "build.lock"

logger = logging.getLogger(__name__)


def digest(*parts: bytes | str) -> str:
    """A short name for these contents."""
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return hasher.hexdigest()[:24]


class Cache:
    """A folder that many processes may share, and that may be missing, full or read-only.

    An entry starts with a checksum of its name and contents, so that a truncated or misplaced file counts as absent.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = Path(folder or os.environ.get(FOLDER_VARIABLE) or user_cache_path("motserve"))
        prebuilt = os.environ.get(PREBUILT_VARIABLE)
        self._read_folders = [self.folder, *([Path(prebuilt)] if prebuilt else [])]
        self._lock = FileLock(self.folder / LOCK_FILE)
        self._warned = False

    def fetch(self, name: str, build: Callable[[], bytes], rejected: bytes | None = None) -> bytes:
        """Return an entry, building it if it is absent, damaged, or the contents that the caller has `rejected`.

        The folder's processes build one entry at a time. TensorRT picks its kernels by timing them, so builds that
        overlap on a GPU would cache slow ones.
        """
        if (contents := self.read(name)) is not None and contents != rejected:
            return contents
        with self._build_lock():
            if (contents := self.read(name)) is not None and contents != rejected:
                return contents  # Another process was building it.
            return self.store(name, build())

    def store(self, name: str, contents: bytes) -> bytes:
        """Replace an entry in one step, so that a reader sees the old one or the new one. Return the contents."""
        partial = self.folder / f"{name}.{uuid.uuid4().hex}.partial"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with partial.open("xb") as file:
                file.writelines([_checksum(name, contents), contents])
            partial.replace(self.folder / name)
        except OSError as error:
            if not self._warned:
                logger.warning("cannot cache in %s (%s), so each start will be as slow", self.folder, error.strerror)
            self._warned = True
        finally:
            with suppress(OSError):
                partial.unlink()
        return contents

    def read(self, name: str) -> bytes | None:
        """Return an entry, or None if it is absent or damaged."""
        for folder in self._read_folders:
            with suppress(OSError), (folder / name).open("rb") as file:
                checksum, contents = file.read(DIGEST_BYTES), file.read()
                if checksum == _checksum(name, contents):
                    return contents
        return None

    @contextmanager
    def _build_lock(self) -> Iterator[None]:
        """The lock is re-entrant, and ends with its process. In a folder that can't hold one, we go without."""
        with ExitStack() as held:
            with suppress(OSError, NotImplementedError):
                try:
                    held.enter_context(self._lock.acquire(blocking=False))
                except Timeout:
                    logger.info("waiting for another process that is building in %s", self.folder)
                    held.enter_context(self._lock.acquire())
            yield


def _checksum(name: str, contents: bytes) -> bytes:
    hasher = hashlib.sha256(name.encode())
    hasher.update(contents)
    return hasher.digest()
