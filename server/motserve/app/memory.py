"""How much memory the server may spend on its streams."""

import mmap
from contextlib import suppress
from pathlib import Path

DEFAULT_BUDGET_BYTES = 2 * 2**30
MIN_BUDGET_BYTES = 64 * 2**20
# The rest is for what is not counted: the copy of a message while it is parsed, and memory that the allocator keeps.
BUDGET_SHARE = 0.5
LIMIT_FILES = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
NO_LIMIT_BYTES = 2**60  # The older of the two files gives a huge number where there is no limit.


def default_budget() -> int:
    """A share of what the container's limit leaves beside the loaded networks, or else 2 GiB."""
    for file in LIMIT_FILES:
        with suppress(OSError, ValueError):  # With no limit the file is absent, or says "max".
            if (limit := int(file.read_text())) < NO_LIMIT_BYTES:
                resident = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
                return max(MIN_BUDGET_BYTES, int(BUDGET_SHARE * (limit - resident)))
    return DEFAULT_BUDGET_BYTES
