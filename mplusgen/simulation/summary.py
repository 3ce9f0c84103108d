"""Rejection rates, bias, coverage and means over replications, with Monte Carlo intervals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from mplusgen.arrays import Floats

KEYS = ["condition", "statistic", "rule", "item", "n_attributes", "parameter"]
_Z = 1.959963984540054


def summarise(rows: pd.DataFrame, alphas: Sequence[float]) -> pd.DataFrame:
    """A row for each measure of each statistic. Items' tests are pooled by `n_attributes`."""
    keys = rows[KEYS].assign(item=rows["item"].where(rows["parameter"].notna()))
    group = keys.groupby(KEYS, dropna=False, sort=False).ngroup().to_numpy()
    value, p, truth, se = (rows[name].to_numpy(float) for name in ("value", "p", "truth", "se"))
    error, every = value - truth, np.ones(len(rows), dtype=bool)
    is_test, has_truth = rows["df"].notna().to_numpy(), np.isfinite(truth)
    measures = [
        *(("rejection", alpha, is_test, _share(alpha - p)) for alpha in alphas),
        ("mean", np.nan, every, value),
        ("bias", np.nan, has_truth, error),
        ("rmse", np.nan, has_truth, error**2),
        *(("coverage", a, has_truth, _share(_normal_cut(a) * se - np.abs(error))) for a in alphas),
    ]
    parts = []
    for measure, alpha, among, values in measures:
        part = _means(group[among], rows["replication"].to_numpy()[among], values[among])
        low, high = (_wilson if np.isfinite(alpha) else _normal)(part)
        part = part.assign(measure=measure, alpha=alpha, low=low, high=high)
        if measure == "rmse":
            part[["estimate", "low", "high"]] = np.sqrt(part[["estimate", "low", "high"]].clip(0))
        parts.append(part)
    table = pd.concat(parts).sort_index(kind="stable")
    first = np.unique(group, return_index=True)[1]
    columns = ["measure", "alpha", "estimate", "low", "high", "values", "undefined"]
    named = keys.iloc[first[table.index]].reset_index(drop=True)
    return named.join(table[columns].reset_index(drop=True))


def _share(margin: Floats) -> Floats:
    """1 where the margin is 0 or more, 0 where it is less, and NaN where it is undefined."""
    return np.heaviside(margin, 1.0)


def _normal_cut(alpha: float) -> float:
    return float(ndtri(1 - alpha / 2))


def _means(group: Floats, replication: Floats, values: Floats) -> pd.DataFrame:
    """Each group's mean and its variance. A replication's items share data, so it is one unit."""
    units = pd.Series(values).groupby([group, replication]).agg(["sum", "count", "size"])
    total = units.groupby(level=0).sum()
    estimate = total["sum"] / total["count"]
    expected = estimate.reindex(units.index.get_level_values(0)).to_numpy() * units["count"]
    squares = ((units["sum"] - expected) ** 2).groupby(level=0).sum()
    used = (units["count"] > 0).groupby(level=0).sum()
    return pd.DataFrame(
        {
            "estimate": estimate,
            "variance": squares * used / (used - 1).where(used > 1) / total["count"] ** 2,
            "units": used,
            "values": total["count"],
            "undefined": total["size"] - total["count"],
        }
    )


def _normal(part: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    half = stdtrit(part["units"] - 1, 0.975) * np.sqrt(part["variance"])
    return part["estimate"] - half, part["estimate"] + half


def _wilson(part: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Wilson's interval, at the number of independent tests that would be as precise."""
    rate, units = part["estimate"], part["units"]
    n = (rate * (1 - rate) / part["variance"]).fillna(units).clip(units, part["values"])
    centre = rate + _Z**2 / (2 * n)
    half = _Z * np.sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n**2))
    low, high = ((centre + sign * half) / (1 + _Z**2 / n) for sign in (-1, 1))
    return low.clip(0, rate), high.clip(rate, 1)
