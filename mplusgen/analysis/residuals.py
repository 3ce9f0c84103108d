"""The moments' residuals, made uncorrelated and freed of what the parameters can absorb."""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
from scipy.linalg import LinAlgError, cholesky, solve_triangular

from mplusgen.analysis.moments import Moments
from mplusgen.arrays import Floats
from mplusgen.estimation.threads import one_blas_thread

MAX_MOMENTS = 12_000
# True singular values reach down to 2e-8 of the largest, and the zero ones lie below 1e-12.
_RANK_TOLERANCE = 1e-11


@dataclass(frozen=True)
class Whitened:
    """`root` is the Cholesky factor of the moments' covariance.

    In its terms, `basis` spans the parameters' directions and `residuals` lie at right angles.
    """

    root: Floats
    basis: Floats
    residuals: Floats


def whitened(moments: Moments) -> Whitened | str:
    """The residuals, or the reason why they have no known distribution."""
    fit, count = moments.fit, len(moments.first)
    if fit.data.is_complex:
        return (
            "it assumes a simple random sample, and these data have sampling weights or clusters."
        )
    if moments.n_parameters > count:
        return f"the model has {moments.n_parameters} parameters for only {count} moments."
    if count > MAX_MOMENTS:
        return f"the test has {count:,} moments, and the limit is {MAX_MOMENTS:,} (154 items)."
    # NumPy's and SciPy's threads would wait on each other for longer than a short test takes.
    with one_blas_thread() if count < 2000 else nullcontext():
        left, singular, _ = np.linalg.svd(moments.jacobian(), full_matrices=False)
        rank = int(np.sum(singular > _RANK_TOLERANCE * singular.max(initial=0.0)))
        if rank == count:
            return f"the parameters use up all {count} moments, which leaves nothing to test."
        try:
            root = cholesky(
                moments.covariance().T, lower=True, overwrite_a=True, check_finite=False
            )
        except LinAlgError:
            return "the moments' covariance is singular, as it is when items repeat each other."
        columns = np.column_stack([left[:, :rank], moments.observed - moments.implied])
        columns = solve_triangular(root, columns, lower=True, check_finite=False)
        basis, residuals = np.linalg.qr(columns[:, :-1])[0], columns[:, -1]
        return Whitened(root, basis, residuals - basis @ (basis.T @ residuals))
