"""Declares a record once, as a typed class, for the type checker, for NumPy and for the checkpoint.

No instance of such a class is ever made. The data lives in structured arrays, and compiled code reads a row's fields
as attributes.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple, Protocol, Self, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vector = NDArray[np.floating]
Bound = float | list[float]
#: The bound of a column that states none. It leaves room to add and to square without overflowing.
MAX_VALUE = 1e30


class Column(NamedTuple):
    """One field of a record."""

    type: str
    length: int
    default: float
    least: Bound
    most: Bound


def column(
    type: str, length: int = 1, *, default: float = 0, least: Bound = -MAX_VALUE, most: Bound = MAX_VALUE
) -> Any:
    """Declare a field.

    Args:
        type: A NumPy type code, such as "f8".
        length: More than 1 makes it a vector.
        default: Its value in a new record, and in one restored from a checkpoint that lacks the field.
        least: A checkpoint with a smaller value is refused.
        most: So is one with a larger value.
    """
    return Column(type, length, default, least, most)


class Record:
    """The base of every record. Uncompiled code reads and writes a field as `record["name"]`."""

    def __getitem__(self, name: str) -> Any: ...

    def __setitem__(self, name: str, value: ArrayLike) -> None: ...

    @classmethod
    def columns(cls) -> dict[str, Column]:
        """Return the fields by name, in order."""
        declared = (item for each in reversed(cls.__mro__) for item in vars(each).items())
        return {name: value for name, value in declared if isinstance(value, Column)}

    @classmethod
    @cache  # Numba knows the same type again at once, and an equal one only after comparing every field.
    def dtype(cls, align: bool = False) -> np.dtype:
        """Return the structured type. What is stored has no padding, so that equal states are equal bytes."""
        fields = [
            (name, "<" + each.type, (each.length,) if each.length > 1 else ()) for name, each in cls.columns().items()
        ]
        return np.dtype(fields, align=align)

    @classmethod
    def rows(cls, count: int) -> "Rows[Self]":
        """Return an array of new records."""
        rows = np.zeros(count, cls.dtype())
        for name, each in cls.columns().items():
            rows[name] = each.default
        return rows


Row = TypeVar("Row", bound=Record)


class Rows(Protocol[Row]):
    """A structured array of one kind of record."""

    @overload
    def __getitem__(self, index: int | np.integer, /) -> Row: ...

    @overload
    def __getitem__(self, index: slice | np.ndarray, /) -> "Rows[Row]": ...

    @overload
    def __getitem__(self, index: str, /) -> np.ndarray: ...

    def __setitem__(self, index: Any, value: "Row | Rows[Row] | ArrayLike", /) -> None: ...

    def __iter__(self) -> Iterator[Row]: ...

    def __len__(self) -> int: ...
