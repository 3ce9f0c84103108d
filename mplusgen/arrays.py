"""Names for the array types that pass between modules, and the search for equal rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def distinct_rows(table: Ints) -> tuple[Ints, Ints]:
    """The position of one copy of each distinct row, and which of them each row is."""
    table = np.ascontiguousarray(table)
    keys = table.view(f"V{table.shape[1] * table.itemsize}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first, inverse
