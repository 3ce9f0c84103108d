"""What score distributions are for: screening, standard setting and equating."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mplusgen.arrays import Floats
from mplusgen.errors import InputError, listed
from mplusgen.inputs.item_bank import ItemBank
from mplusgen.results import distinct_headings


def mean_and_sd(table: Floats) -> tuple[Floats, Floats]:
    scores = np.arange(table.shape[-1])
    mean = table @ scores
    return mean, np.sqrt(np.sum(table * (scores - mean[..., None]) ** 2, axis=-1))


def screening_tables(
    bank: ItemBank, posterior: Floats, certainty: float
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """A cut holds for its score and every more extreme one. An impossible score has no say."""
    likeliest = np.nan_to_num(posterior).argmax(axis=1)
    first = {
        "score": range(len(posterior)),
        "profile": np.array(bank.classes)[likeliest],
        "probability": posterior.max(axis=1),
    }
    mastery = posterior @ bank.profiles
    table = pd.DataFrame(
        first | dict(zip(distinct_headings(bank.attributes, first), mastery.T, strict=True))
    )
    if not bank.attributes:
        return table, None
    none, every = (posterior @ (bank.profiles == level).all(axis=1) for level in (0, 1))
    sides = [*zip(1 - mastery.T, mastery.T, strict=True), (none, every)]

    def run(chances: Floats) -> int:
        return int(np.logical_and.accumulate(~(chances < certainty)).sum())

    low = [run(lacks) - 1 if run(lacks) else None for lacks, _ in sides]
    high = [len(has) - run(has[::-1]) if run(has[::-1]) else None for _, has in sides]
    cuts = {
        "non_master_at_or_below": pd.array(low, "Int64"),
        "master_at_or_above": pd.array(high, "Int64"),
    }
    return table, pd.DataFrame({"attribute": [*bank.attributes, "(all together)"], **cuts})


def equipercentile(short: Floats, full: Floats) -> Floats:
    """The full-test score of equal percentile rank, each score spread over a unit interval."""
    edges = np.arange(len(full) + 1) - 0.5

    def from_below(x: Floats, y: Floats) -> Floats:
        return np.asarray(np.interp(np.cumsum(x) - x / 2, np.append(0.0, np.cumsum(y)), edges))

    # The upper half is counted from the top, where sums near 1 would lose the tail's digits.
    upper = len(full) - 1 - from_below(short[::-1], full[::-1])[::-1]
    return np.where(np.cumsum(short) - short / 2 < 0.5, from_below(short, full), upper)


def borderline_score(bank: ItemBank, table: Floats, profiles: Sequence[str]) -> dict[str, Any]:
    """Several profiles count equally."""
    if unknown := [profile for profile in profiles if profile not in bank.classes]:
        raise InputError(
            f"{listed(unknown)} is not a profile of this model. Its profiles are "
            f"{listed(bank.classes, 16)}."
        )
    mean, sd = mean_and_sd(
        table[[bank.classes.index(profile) for profile in profiles]].mean(axis=0)
    )
    return {"profiles": list(profiles), "expected_score": float(mean), "sd": float(sd)}
