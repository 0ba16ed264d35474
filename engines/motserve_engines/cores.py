"""How many cores there are to work with."""

import os
from contextlib import suppress
from pathlib import Path

CPU_QUOTA_FILE = Path("/sys/fs/cgroup/cpu.max")


def usable_cores() -> int:
    """The cores that this process may use, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # With no quota the file is absent, or starts with "max".
        quota, period = map(int, CPU_QUOTA_FILE.read_text().split())
        cores = min(cores, max(1, round(quota / period)))
    return cores
