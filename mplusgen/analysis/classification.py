"""Each respondent's most likely profile and probabilities of mastery."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mplusgen.arrays import Floats, Ints
from mplusgen.errors import InputError
from mplusgen.estimation.fit import Fit
from mplusgen.estimation.likelihood import modal, posterior_blocks
from mplusgen.estimation.threads import one_blas_thread
from mplusgen.findings import Finding
from mplusgen.inputs.responses import MISSING, Responses
from mplusgen.results import Analysis, Section, distinct_headings

_MOST_POSTERIORS = 10**8
_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Classification(Analysis):
    """`people` has a row for each of the data's. `profiles` and `n` count their frequencies."""

    people: pd.DataFrame
    profiles: pd.DataFrame

    @property
    def n(self) -> int:
        return int(self.profiles["people"].sum())

    def summary(self) -> dict[str, Any]:
        return {"n": self.n, "profiles": self.profiles, "findings": self.findings}

    def to_dict(self) -> dict[str, Any]:
        return self.summary() | {"people": self.people}

    def own_sections(self) -> list[Section]:
        title = (
            f"The first {_SHOWN} of {len(self.people):,} respondents"
            if len(self.people) > _SHOWN
            else "Respondents"
        )
        common = self.profiles.nlargest(64, "people").sort_index()
        return [
            Section(title, self.people.head(_SHOWN)),
            Section("Most likely profiles", common),
        ]


def classify(
    fit: Fit, responses: Responses, posteriors: bool, findings: tuple[Finding, ...] = ()
) -> Classification:
    """Somebody with no answers gets the prior. Plain classes always get `posteriors`."""
    model, values = fit.model, responses.values
    posteriors = posteriors or not model.attributes
    if posteriors and len(values) * model.n_classes > _MOST_POSTERIORS:
        raise InputError(
            f"Posteriors for every class are limited to {_MOST_POSTERIORS:,} values. Leave them "
            "out."
        )
    best, chance, table = _by_respondent(fit, values, posteriors)
    answered = (values != MISSING).sum(axis=1, dtype=np.int32)
    fixed = ("profile", "probability", "answered", "no_answers")
    key = (
        "row"
        if responses.ids is None
        else responses.id_name + " (ID)" * (responses.id_name in fixed)
    )
    headings = distinct_headings(model.attributes, [key, *fixed]) + [
        f"p_{name}" for name in model.classes if posteriors
    ]
    columns = {
        key: (
            np.arange(len(values)) + 1
            if responses.ids is None
            else pd.Series(responses.ids, dtype=object)
        ),
        "profile": pd.Series(np.array(model.classes, dtype=object)[best], dtype=object),
        "probability": chance,
        **dict(zip(headings, table, strict=True)),
        "answered": answered,
        "no_answers": answered == 0,
    }
    if blank := int(np.sum(answered == 0)):
        findings += (
            Finding(
                "no-answers",
                "warning",
                f"{blank:,} respondent(s) answered no item. They are flagged, and have the class "
                "proportions as their probabilities.",
            ),
        )
    counts = pd.DataFrame(
        {
            "profile": model.classes,
            "people": np.bincount(best, responses.frequencies, model.n_classes).astype(int),
        }
    )
    return Classification(pd.DataFrame(columns, copy=False), counts, findings=findings)


def _by_respondent(fit: Fit, values: Ints, posteriors: bool) -> tuple[Ints, Floats, Floats]:
    """The likeliest class, its probability, and a row for each attribute and then each class."""
    model = fit.model
    best, chance = np.empty(len(values), dtype=np.int32), np.empty(len(values))
    profiles = model.profiles.T.astype(float)
    table = np.empty((len(profiles) + model.n_classes * posteriors, len(values)))
    with one_blas_thread():
        for rows, posterior, _ in posterior_blocks(model, fit.logits, values):
            best[rows], chance[rows] = modal(posterior), posterior.max(axis=0)
            table[: len(profiles), rows] = np.minimum(profiles @ posterior, 1.0)
            if posteriors:
                table[len(profiles) :, rows] = posterior
    return best, chance, table
