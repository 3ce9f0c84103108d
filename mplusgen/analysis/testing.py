"""Corrections that several tests share."""

import numpy as np

from mplusgen.arrays import Floats
from mplusgen.estimation.fit import Fit


def holm(p: Floats) -> Floats:
    """Holm's adjusted p-values. A NaN is no test, and stays NaN."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(
        np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1.0
    )
    return adjusted


def scaled_difference(small: Fit, large: Fit) -> float | None:
    """Satorra and Bentler's divisor of the likelihood ratio, if it is known and credible."""
    a, b = small.scaling, large.scaling
    if a is None or b is None:
        return None
    divisor = (large.n_parameters * b - small.n_parameters * a) / (
        large.n_parameters - small.n_parameters
    )
    # A small difference of two large estimates is noise, and would inflate the statistic at will.
    return divisor if divisor > 0.25 * min(a, b) else None
