"""Wald tests: of each item against the reduced rules, and of any linear restriction."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from mplusgen.analysis.testing import holm
from mplusgen.arrays import Floats
from mplusgen.errors import InputError, ModelError, listed
from mplusgen.estimation.boundary import split_space
from mplusgen.estimation.covariance import Covariance, Kind, refuse_too_many
from mplusgen.estimation.fit import Fit
from mplusgen.estimation.maximise import Progress, maximise
from mplusgen.estimation.starts import transferred
from mplusgen.findings import Finding
from mplusgen.model.from_specification import from_specification
from mplusgen.model.hierarchy import Hierarchy
from mplusgen.model.links import IDENTITY, expit
from mplusgen.model.model import Model
from mplusgen.model.qmatrix import QMatrix
from mplusgen.model.rules import RULES, ItemDesign, digits
from mplusgen.model.specification import Specification
from mplusgen.results import Analysis, Result, Section

TESTED = ("dina", "dino", "acdm", "crum", "rrum")
_FEWEST_PEOPLE = 5.0


@dataclass(frozen=True, eq=False, repr=False)
class Wald(Analysis):
    """`wald` has a row for each item and rule. `selected` is each item's simplest supported rule.

    `saturated` is the unconstrained fit that the tests rest on.
    """

    wald: pd.DataFrame
    selected: dict[str, str]
    saturated: Fit

    def to_dict(self) -> dict[str, Any]:
        return {
            "wald": self.wald,
            "selected": self.selected,
            "saturated_loglikelihood": self.saturated.loglikelihood,
            "findings": self.findings,
        }

    def own_sections(self) -> list[Section]:
        if not len(self.wald):
            return [
                Section("Item-level tests", lines=("No item measures more than one attribute.",)),
            ]
        kind = self.wald["covariance"].iloc[0]
        title = f"Wald tests with the {kind} covariance" if kind else "Likelihood ratio tests"
        table = self.wald.drop(columns=["covariance", "test"]).fillna({"reason": ""})
        chosen = {
            item: rule for item, rule in self.selected.items() if item in set(self.wald["item"])
        }
        simplest = pd.DataFrame({"item": chosen.keys(), "rule": chosen.values()})
        return [
            Section(f"{title}; p_adjusted is Holm's, over all of them", table),
            Section("The simplest rule that each item supports", simplest),
        ]


def _refit(fit: Fit, model: Model, starts: int | None) -> Fit:
    refit = maximise(model, fit.data, starts=starts, initial=transferred(fit, model))
    if not refit.converged:
        raise ModelError(
            "The refit without order constraints did not converge, so there are no tests."
        )
    return refit


def item_tests(fit: Fit, kind: Kind | None, alpha: float, progress: Progress | None = None) -> Wald:
    """With no `kind` of covariance, likelihood ratio tests."""
    model, source = fit.model, fit.model.source
    if (q := model.q) is None:
        raise InputError("Item rules need attributes, and this model has plain latent classes.")
    if not 0 < alpha < 1:
        raise InputError("The significance level must lie between 0 and 1.")
    if kind is None and fit.data.is_complex:
        raise InputError(
            "With sampling weights or clusters an item's likelihood ratio has no dependable "
            "correction. Use the Wald test."
        )
    specified = isinstance(source, Specification)
    hierarchy = (
        source.hierarchy
        if isinstance(source, Specification)
        else Hierarchy.of_profiles(model.attributes, model.profiles)
    )
    structure = source.structure if isinstance(source, Specification) else None
    full = Specification(q, hierarchy, (RULES["lcdm"],) * len(q.items), structure, monotone=False)
    unconstrained = from_specification(full)
    if kind:
        refuse_too_many(unconstrained)
    saturated = _refit(fit, unconstrained, starts=None)
    covariance = saturated.covariance(kind) if kind else None
    jacobian = saturated.model.jacobians(saturated.estimates)[0] if kind else None
    plan = [
        (j, rule)
        for j, design in enumerate(full.designs)
        if len(design.required) > 1
        for rule in TESTED
    ]
    rows = []
    for done, (j, rule) in enumerate(plan, 1):
        design = replace(full.designs[j], rule=RULES[rule])
        restriction = split_space(
            design.matrix[design.cell_of_group].T, np.eye(len(design.groups))
        )[1].T
        statistic, reason = np.nan, _obstacle(saturated, j, design, len(restriction))
        if reason is None and covariance is not None and jacobian is not None:
            statistic, reason = _wald(saturated, j, design, restriction, covariance, jacobian)
        elif reason is None:
            statistic, reason = _likelihood_ratio(saturated, full, j, rule)
        rows.append(
            (q.items[j], rule, "wald" if kind else "lr", kind, statistic, len(restriction), reason)
        )
        if progress and not kind:
            progress(done, len(plan))
    table = pd.DataFrame(
        rows,
        columns=["item", "rule", "test", "covariance", "statistic", "df", "reason"],
        dtype=object,
    )
    table = table.astype({"statistic": float, "df": int})
    p = chdtrc(table["df"].to_numpy(), table["statistic"].to_numpy())
    table.insert(6, "p", p)
    table.insert(7, "p_adjusted", holm(p))
    what = "the saturated model" + ("" if specified else " with a saturated structure")
    message = (
        f"The tests need an interior estimate, so they rest on a refit of {what} without order "
        f"constraints (log-likelihood {saturated.loglikelihood:.3f})."
    )
    return Wald(
        table,
        dict(_selected(table, q, alpha)),
        saturated,
        findings=(Finding("refitted", "note", message), *saturated.findings),
    )


def _obstacle(saturated: Fit, item: int, design: ItemDesign, df: int) -> str | None:
    if not df:
        return "under this hierarchy the rule is the saturated model"
    data = saturated.data
    people = np.bincount(design.group_of(saturated.model.profiles), saturated.proportions) * (
        data.counts @ (data.values[:, item] >= 0)
    )
    if people.min() < _FEWEST_PEOPLE:
        group = digits(design.groups[people.argmin(), design.required])
        return f"group {group} is nearly empty ({people.min():.1f} people)"
    return None


def _wald(
    saturated: Fit,
    item: int,
    design: ItemDesign,
    restriction: Floats,
    covariance: Covariance,
    jacobian: Floats,
) -> tuple[float, str | None]:
    cells = saturated.model.blocks[item].cells
    if flag := next(filter(None, covariance.flags(jacobian[cells])), None):
        return (
            np.nan,
            f"a group's probability is {flag}; the likelihood ratio test can do without its error",
        )
    # DINA and DINO are the same on any scale, but their statistics are not. This is the paper's.
    link = IDENTITY if design.rule.gate else design.rule.link
    p = expit(saturated.logits[cells])
    return _quadratic(
        restriction @ link.apply(p),
        restriction @ (jacobian[cells] / link.slopes(p)[0][:, None]),
        covariance,
    )


def _quadratic(
    values: Floats, gradients: Floats, covariance: Covariance
) -> tuple[float, str | None]:
    eigenvalues, vectors = np.linalg.eigh(gradients @ covariance.matrix @ gradients.T)
    if eigenvalues[0] <= 1e-12 * eigenvalues[-1]:
        return np.nan, "the covariance of the restrictions is singular"
    return float(np.sum((values @ vectors) ** 2 / eigenvalues)), None


def _likelihood_ratio(
    saturated: Fit, full: Specification, item: int, rule: str
) -> tuple[float, str | None]:
    rules = (*full.rules[:item], RULES[rule], *full.rules[item + 1 :])
    reduced = _refit(saturated, from_specification(replace(full, rules=rules)), starts=1)
    statistic = 2 * (saturated.loglikelihood - reduced.loglikelihood)
    if statistic < -0.01:
        return np.nan, "the reduced model fits better, so the saturated fit is a local maximum"
    return max(statistic, 0.0), None


def _selected(table: pd.DataFrame, q: QMatrix, alpha: float) -> Iterator[tuple[str, str]]:
    """Fewest parameters, then the largest p. Unadjusted: adjusting would only ease simplifying."""
    kept = (
        table[table["p"] >= alpha].sort_values(["df", "p"], ascending=False).drop_duplicates("item")
    )
    best = dict(zip(kept["item"], kept["rule"], strict=True))
    return ((item, best.get(item, "lcdm")) for item in q.items)


@dataclass(frozen=True, repr=False)
class WaldTest(Result):
    statistic: float
    df: int
    p: float
    covariance: Kind

    def sections(self) -> list[Section]:
        return [Section("Wald test", pd.DataFrame([self.to_dict()]))]


def linear_test(
    fit: Fit, labels: list[str], restriction: Floats, values: Floats, kind: Kind
) -> WaldTest:
    """Tests `restriction @ parameters = values`, over free or derived parameters."""
    table = fit.parameter_table(kind).set_index("label")
    used = [label for label, column in zip(labels, restriction.T, strict=True) if column.any()]
    if flagged := [f"{label} ({table['note'][label]})" for label in used if table["note"][label]]:
        raise InputError(
            f"A Wald test needs interior estimates, unlike {listed(flagged)}. Refit with "
            "monotone=False."
        )
    # Restrictions that repeat each other count once.
    rows = split_space(restriction.T, np.eye(len(restriction)))[0].T
    if not len(rows) or not np.allclose(rows.T @ rows @ values, values):
        raise InputError("The restrictions are empty, or contradict each other.")
    gaps = restriction @ table["estimate"][labels].to_numpy() - values
    statistic, reason = _quadratic(
        rows @ gaps,
        rows @ restriction @ fit.model.gradients(labels, fit.estimates),
        fit.covariance(kind),
    )
    if reason:
        raise InputError(
            f"There is no test: {reason}, as when the model already imposes one of them."
        )
    return WaldTest(statistic, len(rows), float(chdtrc(len(rows), statistic)), kind)
