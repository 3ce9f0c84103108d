"""Least squares under linear inequalities, through the non-negative dual."""

from collections.abc import Callable
from functools import cache

import numpy as np

from mplusgen.arrays import Floats
from mplusgen.errors import ModelError


@cache
def _solver() -> Callable[..., tuple[Floats, float]]:
    from scipy.optimize import nnls  # slow to import, and unconstrained fits never need it

    solver: Callable[..., tuple[Floats, float]] = nnls
    return solver


def _nnls(matrix: Floats, target: Floats) -> Floats:
    return _solver()(matrix, target, maxiter=50 * matrix.shape[1])[0]


def isotonic(values: Floats, weights: Floats, rises: Floats) -> Floats:
    """The weighted regression of `values` for which `rises @ result >= 0`."""
    root = np.sqrt(np.maximum(weights, 1e-8 * weights.max() + 1e-200) / (weights.max() + 1e-200))
    directions = rises.T / root[:, None]
    return np.asarray(values + directions @ _nnls(directions, -root * values) / root)


def project(points: Floats, metrics: Floats, rows: Floats, constants: Floats) -> Floats:
    """The x nearest to a point in a positive definite metric with `rows @ x + constants >= 0`.

    Each argument is a stack of such problems. This is Lawson and Hanson's least distance method.
    """
    shortfall = -((rows @ points[..., None])[..., 0] + constants)
    if not (outside := np.flatnonzero((shortfall > 0).any(axis=1))).size:
        return points
    back = np.linalg.inv(np.linalg.cholesky(metrics[outside]))
    systems = np.concatenate(
        [back @ rows[outside].swapaxes(1, 2), shortfall[outside, None]], axis=1
    )
    systems /= np.sqrt(np.maximum((systems[:, :-1] ** 2).sum(axis=1, keepdims=True), 1e-60))
    distances = systems[:, -1].max(axis=1, keepdims=True)
    systems[:, -1] /= distances
    target = np.eye(systems.shape[1])[-1]
    residuals = np.array([system @ _nnls(system, target) for system in systems]) - target
    if residuals[:, -1].max() > -1e-14 or distances.max() > 1e15:
        raise ModelError("The model's inequalities contradict each other: no values satisfy them.")
    nearest = points.copy()
    nearest[outside] -= (residuals[:, None, :-1] @ back)[:, 0] * distances / residuals[:, -1:]
    return nearest


def in_cone(row: Floats, rows: Floats) -> bool:
    """Whether `row` is a non-negative sum of `rows`: then their inequalities imply its own."""
    return bool(np.abs(rows.T @ _nnls(rows.T, row) - row).max() < 1e-7)
