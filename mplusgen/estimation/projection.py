"""Least squares under linear inequalities, through the non-negative dual."""

import numpy as np

from mplusgen.arrays import Floats
from mplusgen.errors import ModelError


def _nnls(matrix: Floats, target: Floats) -> Floats:
    from scipy.optimize import nnls  # slow to import, and unconstrained fits never need it

    return np.asarray(nnls(matrix, target, maxiter=50 * matrix.shape[1])[0])


def isotonic(values: Floats, weights: Floats, rises: Floats) -> Floats:
    """The weighted regression of `values` for which `rises @ result >= 0`."""
    root = np.sqrt(np.maximum(weights, 1e-8 * weights.max() + 1e-200) / (weights.max() + 1e-200))
    directions = rises.T / root[:, None]
    return np.asarray(values + directions @ _nnls(directions, -root * values) / root)


def project(point: Floats, metric: Floats, rows: Floats, constants: Floats) -> Floats:
    """The x nearest to `point` in a positive definite metric with `rows @ x + constants >= 0`."""
    shortfall = -(rows @ point + constants)
    if not np.any(shortfall > 0):
        return point
    back = np.linalg.inv(np.linalg.cholesky(metric)).T
    system = np.vstack([(rows @ back).T, shortfall])
    system /= np.maximum(np.linalg.norm(system[:-1], axis=0), 1e-30)
    distance = system[-1].max()
    system[-1] /= distance
    target = np.eye(len(system))[-1]
    residual = system @ _nnls(system, target) - target
    if residual[-1] > -1e-14 or distance > 1e15:
        raise ModelError("The model's inequalities contradict each other: no values satisfy them.")
    return np.asarray(point - back @ residual[:-1] * (distance / residual[-1]))


def in_cone(row: Floats, rows: Floats) -> bool:
    """Whether `row` is a non-negative sum of `rows`: then their inequalities imply its own."""
    return bool(np.abs(rows.T @ _nnls(rows.T, row) - row).max() < 1e-7)
