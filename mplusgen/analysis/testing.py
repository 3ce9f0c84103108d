"""Corrections that several tests share."""

import numpy as np

from mplusgen.arrays import Floats


def holm(p: Floats) -> Floats:
    """Holm's adjusted p-values. A NaN is no test, and stays NaN."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(
        np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1.0
    )
    return adjusted
