"""Replacing a file in one step."""

import contextlib
import ctypes
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

AT_FDCWD, RENAME_EXCHANGE = -100, 2  # Of Linux's renameat2.


class ChangedError(Exception):
    """Someone else has written the file."""


@contextlib.contextmanager
def replacing(path: Path, expected: bytes | None = None) -> Iterator[BinaryIO]:
    """Gives a draft, which takes the file's place, mode and owner at the block's end.

    If the file then no longer holds what is `expected`, it is left as it is, and ChangedError is raised.
    """
    path = path.resolve()
    with path.open("r+b"):  # A file that was made read-only is not replaced, though its folder would allow it.
        pass
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        shutil.copymode(path, draft)
        with contextlib.suppress(PermissionError, AttributeError):  # Only root may, and Windows has no owners.
            os.chown(draft, path.stat().st_uid, path.stat().st_gid)
        if expected is not None and path.read_bytes() != expected:
            raise ChangedError
        # An exchange leaves us the file that it displaced, so even a save since that last look is seen.
        if expected is None or not _exchange(draft, path):
            draft.replace(path)
        elif draft.read_bytes() != expected:
            _exchange(draft, path)
            raise ChangedError


def _exchange(first: Path, second: Path) -> bool:
    """Swap two files in one step, if the system can."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return bool(rename and rename(AT_FDCWD, bytes(first), AT_FDCWD, bytes(second), RENAME_EXCHANGE) == 0)
