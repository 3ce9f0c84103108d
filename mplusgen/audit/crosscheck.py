"""Cross-validates an Mplus output against a native fit of the same syntax."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mplusgen.arrays import Floats
from mplusgen.errors import InputError
from mplusgen.estimation.agreement import mismatch, recomputed
from mplusgen.estimation.covariance import MAX_PARAMETERS
from mplusgen.estimation.fit import Fit
from mplusgen.estimation.likelihood import posteriors
from mplusgen.estimation.maximise import SAME_MAXIMUM, Progress, maximise
from mplusgen.findings import Finding
from mplusgen.inputs.responses import Responses
from mplusgen.mplus.data_file import to_responses
from mplusgen.mplus.output.saved_files import read_saved_rows
from mplusgen.mplus.output.to_fit import ListedFit
from mplusgen.results import Result, Section


@dataclass(frozen=True, repr=False)
class Crosscheck(Result):
    """The `verdict`s are listed in docs/checking.md.

    Differences are the largest between the output and the native maximum nearest to it.
    """

    agrees: bool
    verdict: str
    explanation: str
    loglikelihood_at_estimates: float
    native_loglikelihood: float | None = None
    nearest_loglikelihood: float | None = None
    shortfall: float | None = None
    native_n_parameters: int | None = None
    probability_difference: float | None = None
    proportion_difference: float | None = None
    standard_error_difference: float | None = None
    posterior_difference: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def sections(self) -> list[Section]:
        rows = {
            "log-likelihood at the output's estimates": self.loglikelihood_at_estimates,
            "native maximum": self.native_loglikelihood,
            "native parameter count": self.native_n_parameters,
            "largest difference in a probability": self.probability_difference,
            "largest difference in a class proportion": self.proportion_difference,
            "largest relative difference in a standard error": self.standard_error_difference,
            "largest difference in a saved posterior": self.posterior_difference,
        }
        rows = {key: each for key, each in rows.items() if each is not None}
        table = pd.DataFrame(
            {"compared": rows.keys(), "value": np.array(list(rows.values()), dtype=object)}
        )
        return [Section("Cross-check against the native fit", table, (self.explanation,))]


def crosscheck(
    fit: ListedFit, responses: Responses, starts: int | None, seed: int, progress: Progress | None
) -> tuple[Crosscheck, Fit | None, list[Finding]]:
    """The verdict, the best native fit, and findings. Other data give no native fit."""
    who = "Mplus" if fit.source == "mplus" else "The listing's fit"
    value, tolerance = recomputed(fit, responses)
    if reason := mismatch(fit, responses):
        explanation = f"The data are not the ones that {who.replace('The', 'the')} used: {reason}."
        finding = Finding(
            "different-data",
            "error",
            explanation,
            mend="Give the right file with --data, and check its missing code and column order.",
        )
        return Crosscheck(False, "different-data", explanation, value), None, [finding]

    nearest = replace(
        maximise(fit.model, responses, starts=1, initial=fit.logits), errors=fit.errors
    )
    searched = maximise(fit.model, responses, starts=starts, seed=seed, progress=progress)
    best = searched if searched.loglikelihood > nearest.loglikelihood + SAME_MAXIMUM else nearest
    shortfall = best.loglikelihood - fit.loglikelihood
    verdict, explanation, mend = "agree", f"{who} and the native fit agree.", None
    if fit.n_parameters != fit.model.n_parameters:
        verdict = "different-model"
        explanation = (
            f"{who} counts {fit.n_parameters} parameters, but the statements as read here give "
            f"{fit.model.n_parameters}."
        )
    elif best is searched:
        verdict, mend = (
            "local-maximum",
            "Rerun Mplus with more starts, or from the native estimates (`mplusgen run`).",
        )
        explanation = (
            f"{who} stopped at or near a local maximum: other starts reach a log-likelihood "
            f"{shortfall:.3f} higher."
        )
    elif shortfall > SAME_MAXIMUM:
        verdict, mend = (
            "stopped-short",
            (
                "Rerun Mplus with its default convergence criteria, or tighter ones, and more "
                "MITERATIONS."
            ),
        )
        criterion = fit.listing.statistics.get("criterion", 0.0)
        loose = (
            f" Its log-likelihood criterion was {criterion:g}, against a default of 1e-07."
            if criterion > 1e-6
            else ""
        )
        explanation = (
            f"{who} stopped short of the maximum: from its estimates the log-likelihood rises by "
            f"{shortfall:.3f}.{loose}"
        )
    elif not nearest.converged or shortfall < -max(SAME_MAXIMUM, tolerance):
        verdict = "undecided"
        explanation = (
            "The native fit did not converge, or ended below the output, whose estimates may break "
            "a constraint."
        )

    findings = [] if verdict == "agree" else [Finding(verdict, "error", explanation, mend=mend)]
    probability, proportion = (
        float(np.abs(a - b).max())
        for a, b in ((fit.success, nearest.success), (fit.proportions, nearest.proportions))
    )
    errors, posterior = _error_difference(fit, nearest), _posterior_difference(fit, nearest)
    doubts = [
        (
            max(probability, proportion),
            0.01,
            "flat-likelihood",
            (
                "Some probabilities or proportions differ by {:.3f} at the same likelihood, so the "
                "data hardly determine them."
            ),
        ),
        (
            errors,
            0.1,
            "standard-errors-differ",
            (
                "Some standard errors differ by {:.0%}, as they can near a bound or a nearly empty "
                "class."
            ),
        ),
        (
            posterior,
            0.01,
            "posteriors-differ",
            (
                "The saved posteriors differ by up to {:.3f}: the SAVEDATA file may be from another"
                " run."
            ),
        ),
    ]
    findings += [
        Finding(code, "warning", text.format(size))
        for size, limit, code, text in doubts
        if verdict == "agree" and (size or 0) > limit
    ]
    result = Crosscheck(
        verdict == "agree",
        verdict,
        explanation,
        value,
        best.loglikelihood,
        nearest.loglikelihood,
        shortfall,
        fit.model.n_parameters,
        probability,
        proportion,
        errors,
        posterior,
    )
    return result, best, findings


def _largest(differences: Floats) -> float | None:
    return float(np.nanmax(differences)) if np.isfinite(differences).any() else None


def _error_difference(fit: ListedFit, native: Fit) -> float | None:
    """Relative, beyond what printing rounds away. Bootstrapped errors are not comparable."""
    if fit.model.n_parameters > MAX_PARAMETERS or fit.syntax.program.setup.text(
        "ANALYSIS", "BOOTSTRAP"
    ):
        return None
    theirs, ours = fit.parameters["se"].to_numpy(), native.parameters["se"].to_numpy()
    return _largest(
        np.maximum(np.abs(theirs - ours) - fit.precision / 2, 0.0) / np.maximum(ours, 1e-3)
    )


def _posterior_difference(fit: ListedFit, native: Fit) -> float | None:
    """By the answers in each saved row, so that neither the rows' order nor IDs matter."""
    setup = fit.syntax.program.setup
    try:
        saved = read_saved_rows(fit.listing, setup)
        if (
            saved is None
            or saved.posteriors.shape[1] != setup.n_classes
            or not all(item in saved.columns for item in setup.items)
        ):
            return None
        values = to_responses(saved.name, saved.columns, setup, fit.model.items).values
    except InputError:
        return 1.0  # a file that does not fit its stated layout is not from this run
    if len(values) != len(saved.posteriors):
        return 1.0
    return _largest(np.abs(posteriors(native.model, native.logits, values) - saved.posteriors))
