"""What share of a process's processor time is spent holding Python's lock. Linux only.

The kernel signals the running thread after each tick of processor time, and the handler notes whether that thread holds
the lock. So, unlike a sampler that goes by the wall clock, it is not misled by threads that wait for a core.
"""

import ctypes
import os
import signal
from pathlib import Path

from numba import cfunc

TICK_SECONDS = 0.004
_MARKS = ctypes.create_string_buffer(b"01")
_handlers = []


def start(path: Path) -> None:
    """From now on, append a 1 to the file for each tick with the lock, and a 0 for each without."""
    process = ctypes.CDLL(None)
    holds_lock = ctypes.CFUNCTYPE(ctypes.c_int)(("PyGILState_Check", process))
    write = ctypes.CFUNCTYPE(ctypes.c_ssize_t, ctypes.c_int, ctypes.c_size_t, ctypes.c_size_t)(("write", process))
    file, marks = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), ctypes.addressof(_MARKS)

    @cfunc("void(intc)")  # A handler in Python would run later, on the main thread, and always with the lock.
    def note(_signal):
        write(file, marks + holds_lock(), 1)

    _handlers.append(note)
    process.signal(signal.SIGPROF, ctypes.c_void_p(note.address))
    signal.setitimer(signal.ITIMER_PROF, TICK_SECONDS, TICK_SECONDS)


def share(samples: bytes) -> float:
    """The share of a stretch of that file in which the lock was held."""
    return samples.count(b"1") / len(samples)
