"""Where a model fails: item-pair residuals, item RMSD and item discrimination."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import erfc

from mplusgen.analysis.m2 import M2, m2_of
from mplusgen.analysis.moments import Moments
from mplusgen.analysis.residuals import Whitened, whitened
from mplusgen.analysis.testing import holm
from mplusgen.arrays import Floats, Ints, spans
from mplusgen.estimation.fit import Fit
from mplusgen.estimation.likelihood import posterior_blocks
from mplusgen.estimation.threads import one_blas_thread
from mplusgen.inputs.responses import MISSING
from mplusgen.results import Analysis, Section


@dataclass(frozen=True, eq=False, repr=False)
class ItemFit(Analysis):
    """`pairs` holds the pairs that were seen together, the worst first."""

    items: pd.DataFrame
    pairs: pd.DataFrame
    note: str | None
    m2: M2

    def own_sections(self) -> list[Section]:
        failing = int((self.pairs["p_adjusted"] < 0.05).sum())
        lines = (
            self.note or f"{failing} of {len(self.pairs)} pairs have a Holm-adjusted p below .05.",
        )
        return [
            Section("Items", self.items),
            *self.m2.sections(),
            Section(
                "The item pairs that fit worst", self.pairs.head(min(max(failing, 10), 50)), lines
            ),
        ]


def class_counts(fit: Fit) -> tuple[Floats, Floats, Floats]:
    """Expected right answers and all answers (items by classes), and each class's people."""
    data = fit.data
    right, asked = np.zeros((2, *fit.success.shape))
    members = np.zeros(fit.model.n_classes)
    for rows, posterior, _ in posterior_blocks(fit.model, fit.logits, data.values):
        weighted = (posterior * data.mass[rows]).T
        right += (data.values[rows] == 1).T @ weighted
        asked += (data.values[rows] != MISSING).T @ weighted
        members += weighted.sum(axis=0)
    return right, np.maximum(asked, 1e-300), members


def item_fit(fit: Fit) -> ItemFit:
    model, success, shares = fit.model, fit.success, fit.proportions
    right, asked, _ = class_counts(fit)
    mastered = model.profiles.sum(axis=1)
    spread = (
        success[:, mastered.argmax()] - success[:, mastered.argmin()]
        if model.attributes
        else np.ptp(success, axis=1)
    )
    moments = Moments(fit)
    with one_blas_thread():
        found = whitened(moments)
    pairs = _pairs(moments, found)
    both = (
        pd.concat([pairs, pairs.assign(item=pairs["other"])])
        .assign(z=lambda table: table["z"].abs())
        .groupby("item")
    )
    items = {
        "item": model.items,
        "rmsd": np.sqrt((right / asked - success) ** 2 @ shares),
        "discrimination": spread,
        "gdi": (success - (success @ shares)[:, None]) ** 2 @ shares,
        "max_abs_z": both["z"].max().reindex(model.items).to_numpy(),
        "min_p_adjusted": both["p_adjusted"].min().reindex(model.items).to_numpy(),
    }
    note = (
        "With sampling weights or clusters the residuals have no z or p."
        if fit.data.is_complex
        else None
    )
    return ItemFit(pd.DataFrame(items), pairs, note, m2_of(moments, found))


def _standardised(moments: Moments, found: Whitened | str, pairs: Ints) -> Floats:
    """Each pair's residual covariance over its standard error under the model.

    Where there is an M2, both allow for the estimated parameters as it does. Otherwise the
    parameters count as known, which errs on the safe side.
    """
    a, b, n = moments.first[pairs], moments.second[pairs], moments.people[pairs]
    margin = moments.fit.success @ moments.fit.proportions
    x, y = margin[a], margin[b]
    seen, both, one = moments.tables
    covariance = moments.implied[pairs] - x * y
    residual = (both[a, b] - one[a, b] * one[b, a] / seen[a, b]) / n - covariance
    variance = (
        x * (1 - x) * y * (1 - y) + covariance * ((1 - 2 * x) * (1 - 2 * y) - covariance)
    ) / n
    if not isinstance(found, str):
        single = np.searchsorted(moments.first, np.arange(len(margin)))
        for run in spans(len(pairs), len(found.root), 2**22):
            rows = (
                found.root[pairs[run]]
                - y[run, None] * found.root[single[a[run]]]
                - x[run, None] * found.root[single[b[run]]]
            )
            left = np.sum(rows**2, axis=1) - np.sum((rows @ found.basis) ** 2, axis=1)
            # The parameters can absorb a pair whole, which leaves nothing to adjust.
            adjustable = left > 1e-6 * variance[run]
            residual[run] = np.where(adjustable, rows @ found.residuals, residual[run])
            variance[run] = np.where(adjustable, left, variance[run])
    return np.asarray(residual / np.sqrt(np.where(variance * n > 1e-14, variance, np.nan)))


def _pairs(moments: Moments, found: Whitened | str) -> pd.DataFrame:
    fit = moments.fit
    pairs = np.flatnonzero(moments.first != moments.second)
    a, b, n = moments.first[pairs], moments.second[pairs], moments.people[pairs]
    observed, implied = (each[pairs] for each in moments.correlations())
    z = np.where(
        np.isfinite(observed) & (not fit.data.is_complex),
        _standardised(moments, found, pairs),
        np.nan,
    )
    p, names = erfc(np.abs(z) / np.sqrt(2)), np.array(fit.model.items, dtype=object)
    table = pd.DataFrame(
        {
            "item": names[a],
            "other": names[b],
            "n": n.round().astype(int),
            "observed": observed,
            "implied": implied,
            "residual": observed - implied,
            "z": z,
            "p": p,
            "p_adjusted": holm(p),
        }
    )
    order = np.lexsort([-np.abs(np.nan_to_num(observed - implied)), -np.abs(np.nan_to_num(z))])
    return table.iloc[order].reset_index(drop=True)
