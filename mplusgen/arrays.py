"""Names for the array types that pass between modules, and two ways through their rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

CACHED = 2**16
"""Entries of a table that are worked on at once, to stay in the processor's cache."""


def distinct_rows(table: Ints) -> tuple[Ints, Ints]:
    """The position of one copy of each distinct row, and which of them each row is."""
    table = np.ascontiguousarray(table)
    keys = table.view(f"V{table.shape[1] * table.itemsize}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first, inverse


def spans(n_rows: int, width: int, entries: int = CACHED) -> Iterator[slice]:
    """Runs of rows with about so many entries each."""
    size = max(64, entries // max(width, 1))
    return (slice(start, start + size) for start in range(0, n_rows, size))
