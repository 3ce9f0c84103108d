"""The Wald test of linear restrictions, which users may write in several ways."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mplusgen.analysis import wald as walds
from mplusgen.api.loading import ResultSource, with_own_data
from mplusgen.arrays import Floats
from mplusgen.errors import InputError, listed
from mplusgen.estimation.covariance import kind_named
from mplusgen.estimation.fit import Fit
from mplusgen.inputs.table import TableSource
from mplusgen.model.algebra import CONSTANT, Expander
from mplusgen.model.expression import subtract
from mplusgen.mplus.syntax.grammar import Comparisons, Unreadable, parse

Restriction = str | Mapping[str, float]


def wald_test(
    result: ResultSource,
    restrictions: Restriction | Sequence[Restriction] | pd.DataFrame | Floats,
    values: float | Sequence[float] = 0.0,
    data: TableSource | None = None,
    *,
    covariance: str = "sandwich",
    **columns: Any,
) -> walds.WaldTest:
    """One Wald test of linear restrictions on free or derived parameters.

    A restriction is text (`"l1_11 = l1_12"`) or coefficients by label that sum to its entry in
    `values`. A matrix has one column for each free parameter, or a DataFrame one for each label.
    """
    fit = with_own_data(result, data, None, columns)
    labels = list(fit.model.named(fit.estimates))
    if isinstance(restrictions, pd.DataFrame):
        restrictions = [
            {str(k): v for k, v in row.items()} for row in restrictions.fillna(0).to_dict("records")
        ]
    entries: list[Any] = (
        [restrictions] if isinstance(restrictions, str | Mapping) else list(restrictions)
    )
    forms = [
        _form(each, fit)
        for each in (
            entries
            if all(np.ndim(each) or isinstance(each, str | Mapping) for each in entries)
            else [entries]
        )
    ]
    spelt = {label.lower(): k for k, label in enumerate([*labels, CONSTANT])}
    if unknown := [label for form in forms for label in form if label.lower() not in spelt]:
        raise InputError(
            f"{listed(unknown)} is not among the parameters, which are {listed(labels)}."
        )
    if np.size(values) not in (1, len(forms)):
        raise InputError(f"There are {np.size(values)} values for {len(forms)} restrictions.")
    matrix = np.zeros((len(forms), len(labels) + 1))
    for row, form in zip(matrix, forms, strict=True):
        np.add.at(row, [spelt[label.lower()] for label in form], list(form.values()))
    return walds.linear_test(
        fit, labels, matrix[:, :-1], np.asarray(values) - matrix[:, -1], kind_named(covariance)
    )


def _form(restriction: Any, fit: Fit) -> Mapping[str, float]:
    if isinstance(restriction, Mapping):
        return restriction
    if not isinstance(restriction, str):
        if len(restriction) != fit.model.n_parameters:
            raise InputError(
                f"A row of restrictions needs {fit.model.n_parameters} entries, one for each free "
                "parameter."
            )
        return dict(zip(fit.model.labels, restriction, strict=True))
    try:
        node = parse(
            "constraint",
            restriction.strip().removesuffix(";") + ("" if "=" in restriction else "=0"),
        )
    except Unreadable as error:
        raise InputError(f"Cannot read the restriction {restriction!r}: {error}") from None
    equal = isinstance(node, Comparisons) and node.parts[0][1] == "="
    if (form := Expander({}).affine(subtract(*node.parts[0][::2])) if equal else None) is None:
        raise InputError(f"The restriction {restriction!r} is not a linear equation.")
    return form
