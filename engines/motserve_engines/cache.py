"""Files that can be made again: derived graphs, reference outputs and TensorRT engines."""

import hashlib
import logging
import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

DIGEST_BYTES = hashlib.sha256().digest_size
FOLDER_VARIABLE = "MOTSERVE_CACHE_DIR"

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
        self._warned = False

    def fetch(self, name: str, build: Callable[[], bytes]) -> bytes:
        """Return an entry, building it if it is absent or damaged."""
        with suppress(OSError), (self.folder / name).open("rb") as file:
            checksum, contents = file.read(DIGEST_BYTES), file.read()
            if checksum == _checksum(name, contents):
                return contents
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


def _checksum(name: str, contents: bytes) -> bytes:
    hasher = hashlib.sha256(name.encode())
    hasher.update(contents)
    return hasher.digest()
