"""Scores, classifications and their reliability, from a fit, an Mplus output or a saved fit."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mplusgen.analysis import classification, scores
from mplusgen.analysis import reliability as reliabilities
from mplusgen.api.loading import ResultSource, as_fit, mistakes, responses_for, with_own_data
from mplusgen.errors import InputError, listed
from mplusgen.estimation.agreement import mismatch
from mplusgen.estimation.fit import Fit
from mplusgen.findings import Finding
from mplusgen.inputs.export import write_table
from mplusgen.inputs.files import PathLike, refuse_overwriting
from mplusgen.inputs.hierarchy_text import HierarchySource
from mplusgen.inputs.parameter_table import read_item_bank
from mplusgen.inputs.response_table import Columns
from mplusgen.inputs.spec import Spec
from mplusgen.inputs.table import TableSource

_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".txt")


def _with_any_data(
    result: ResultSource, data: TableSource | None, q: TableSource | None, columns: dict[str, Any]
) -> Fit:
    """`data` may be other people's here. Without it, the fit's own are used if found."""
    if data is None:
        return with_own_data(result, None, q, columns, required=False)
    fit = as_fit(result, q)
    return replace(fit, responses=responses_for(fit, data, Columns(**columns)))


def score_distribution(
    result: ResultSource | pd.DataFrame,
    data: TableSource | None = None,
    *,
    items: str | Sequence[str] | None = None,
    attribute: str | None = None,
    certainty: float = 0.9,
    borderline: str | Sequence[str] = (),
    q: TableSource | None = None,
    rule: str | None = None,
    hierarchy: HierarchySource = None,
    **columns: Any,
) -> scores.Scores:
    """Each profile's observed score distribution, with screening, standard setting and equating.

    `items` and `attribute` choose a part of the test. `result` may also be a table of known item
    parameters, for which `q`, `rule` and `hierarchy` say what the table does not.
    """
    fit = None
    if isinstance(result, pd.DataFrame) or (
        isinstance(result, str | os.PathLike) and Path(result).suffix.lower() in _TABLES
    ):
        if data is not None:
            raise InputError(
                "Observed scores need a fitted model, and this is a table of parameters. Leave "
                "--data out."
            )
        bank = read_item_bank(result, Spec(q=q, rule=rule, hierarchy=hierarchy))
    else:
        fit = _with_any_data(result, data, q, columns)
        bank = scores.bank_of(fit)
    profiles = [
        part.strip()
        for entry in ([borderline] if isinstance(borderline, str) else borderline)
        for part in entry.split(",")
    ]
    return scores.score_distribution(
        bank, scores.chosen_items(bank, items, attribute), certainty, profiles, fit
    )


def classify(
    result: ResultSource,
    data: TableSource | None = None,
    *,
    output: PathLike | None = None,
    posteriors: bool = False,
    q: TableSource | None = None,
    **columns: Any,
) -> classification.Classification:
    """Each respondent's most likely profile, its probability and each attribute's, in `.people`.

    `data` gives new respondents, matched by item name. `posteriors` adds a column for each class.
    `output` names a .csv or .xlsx file to write, with six decimals.
    """
    fit = as_fit(result, q)
    if output is not None:
        refuse_overwriting(output, [result, data, q])
    responses = responses_for(fit, data, Columns(**columns), new_people=True)
    findings = list(mistakes(fit))
    if data is None and fit.responses is None and (reason := mismatch(fit, responses)):
        findings.append(
            Finding(
                "different-data",
                "warning",
                f"The data file found is not the one that the model was fitted to: {reason}.",
            )
        )
    if unasked := [
        item
        for item, top in zip(responses.items, responses.values.max(axis=0), strict=True)
        if top < 0
    ]:
        message = (
            f"The data have no column, or no answers, for {listed(unasked, 12)}. These items count "
            "as not asked."
        )
        findings.append(
            Finding(
                "unanswered-items",
                "warning",
                message,
                mend="If they were asked, check their headings.",
            )
        )
    people = classification.classify(fit, responses, posteriors, tuple(findings))
    if output is not None:
        write_table(people.people.round(6).astype({"no_answers": np.int8}), output)
    return people


def reliability(
    result: ResultSource,
    data: TableSource | None = None,
    *,
    q: TableSource | None = None,
    **columns: Any,
) -> reliabilities.Reliability:
    """Classification accuracy and consistency, prevalence, and the attributes' correlations."""
    return reliabilities.reliability(_with_any_data(result, data, q, columns))
