"""Lending out things that are costly to make: a runtime's workers, and the buffers that hold frames' maps."""

import threading
from collections.abc import Iterable
from typing import Generic, TypeVar

from motserve_engines.errors import EngineError

Item = TypeVar("Item")


class Pool(Generic[Item]):
    """A fixed set of items. The last one back goes out first, since it is the likeliest to be in a cache."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._free = list(items)
        self.size = len(self._free)
        self._closed = False
        self._changed = threading.Condition()

    def take(self) -> Item:
        """Wait for an item."""
        with self._changed:
            self._changed.wait_for(lambda: self._free or self._closed)
            if self._closed:
                raise EngineError("the model was closed")
            return self._free.pop()

    def take_now(self, count: int) -> list[Item] | None:
        """Return that many items, or None if fewer are free."""
        with self._changed:
            return [self._free.pop() for _ in range(count)] if len(self._free) >= count else None

    def give_back(self, item: Item) -> None:
        with self._changed:
            self._free.append(item)
            self._changed.notify_all()

    def close(self) -> None:
        """Lend no more, wait for what is out, and drop everything."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: len(self._free) == self.size)
            self._free.clear()
            self.size = 0
