"""The limited-information statistic M2 (Maydeu-Olivares and Joe, 2005), RMSEA2 and SRMSR."""

import math
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, cholesky, solve_triangular
from scipy.special import chdtrc, chndtr, chndtrinc

from mplusgen.analysis.moments import Moments
from mplusgen.estimation.fit import Fit
from mplusgen.estimation.threads import one_blas_thread
from mplusgen.results import Result, Section

MAX_MOMENTS = 12_000
# True singular values reach down to 2e-8 of the largest, and the zero ones lie below 1e-12.
_RANK_TOLERANCE = 1e-11


@dataclass(frozen=True, repr=False)
class M2(Result):
    """`df` is `moments` less the `rank` of their Jacobian. `reason` says why there is no M2."""

    statistic: float | None = None
    df: int | None = None
    p: float | None = None
    rmsea: float | None = None
    rmsea_ci: tuple[float, float] | None = None
    srmsr: float | None = None
    moments: int | None = None
    rank: int | None = None
    df_by_count: int | None = None
    reason: str | None = None
    note: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def sections(self) -> list[Section]:
        lines = [f"No M2: {self.reason}"]
        if self.statistic is not None and self.rmsea is not None and self.rmsea_ci is not None:
            verdict = "excellent" if self.rmsea < 0.03 else "good" if self.rmsea < 0.045 else "poor"
            p = "p < .001" if (self.p or 0) < 0.001 else f"p = {self.p:.3f}"
            lines = [
                f"M2 = {self.statistic:.2f} on {self.df} df, {p}",
                (
                    f"RMSEA2 = {self.rmsea:.4f}, 90% interval {self.rmsea_ci[0]:.4f} to "
                    f"{self.rmsea_ci[1]:.4f}: {verdict} (below .030 is excellent, below .045 good)"
                ),
            ]
            if self.df != self.df_by_count:
                lines.append(
                    f"The margins identify {self.rank} of the parameters, which sets the df; "
                    f"counting parameters would give {self.df_by_count}."
                )
        if self.srmsr is not None:
            lines.append(f"SRMSR = {self.srmsr:.4f}")
        return [Section("Absolute fit", lines=(*lines, *filter(None, [self.note])))]


def m2(fit: Fit) -> M2:
    # NumPy's and SciPy's threads would wait on each other for longer than a short test takes.
    with one_blas_thread() if len(fit.model.items) < 60 else nullcontext():
        return _m2(fit)


def _m2(fit: Fit) -> M2:
    moments, data = Moments(fit), fit.data
    count = len(moments.first)
    observed, implied = moments.correlations()
    gaps = (observed - implied)[np.isfinite(observed - implied)]
    srmsr = float(np.sqrt(np.mean(gaps**2))) if len(gaps) else None
    if reason := _obstacle(fit, count):
        return M2(srmsr=srmsr, moments=count, reason=reason)

    left, singular, _ = np.linalg.svd(moments.jacobian(), full_matrices=False)
    rank = int(np.sum(singular > _RANK_TOLERANCE * singular.max(initial=0.0)))
    if rank == count:
        reason = f"the model's parameters use up all {count} moments, which leaves nothing to test."
        return M2(srmsr=srmsr, moments=count, rank=rank, reason=reason)
    try:
        root = cholesky(moments.covariance().T, lower=True, overwrite_a=True, check_finite=False)
    except LinAlgError:
        reason = "the moments' covariance is singular, as it is when items repeat or never vary."
        return M2(srmsr=srmsr, moments=count, reason=reason)
    columns = np.column_stack([left[:, :rank], moments.observed - moments.implied])
    whitened = solve_triangular(root, columns, lower=True, check_finite=False)
    # What is left of the whitened residuals once the parameters' directions are taken out.
    statistic, df = float(np.asarray(np.linalg.qr(whitened, mode="r"))[-1, -1] ** 2), count - rank

    def rmsea(noncentrality: float) -> float:
        return math.sqrt(max(noncentrality, 0.0) / (data.n * df))

    def limit(level: float) -> float:
        return rmsea(chndtrinc(statistic, df, level)) if chndtr(statistic, df, 0.0) > level else 0.0

    incomplete = moments.people.min() < moments.people.max() or count < math.comb(
        len(data.items) + 1, 2
    )
    note = "This assumes that answers are missing completely at random or by booklet design."
    return M2(
        statistic=statistic,
        df=df,
        p=float(chdtrc(df, statistic)),
        rmsea=rmsea(statistic - df),
        rmsea_ci=(limit(0.95), limit(0.05)),
        srmsr=srmsr,
        moments=count,
        rank=rank,
        df_by_count=count - fit.n_parameters,
        note=note if incomplete else None,
    )


def _obstacle(fit: Fit, count: int) -> str | None:
    if fit.data.is_complex:
        return (
            "its chi-square distribution holds for simple random samples, and these data have "
            "sampling weights or clusters."
        )
    if fit.n_parameters > count:
        return f"the model has {fit.n_parameters} parameters for only {count} moments."
    if count > MAX_MOMENTS:
        return f"the test has {count:,} moments, and the limit is {MAX_MOMENTS:,} (154 items)."
    return None
