"""Whether some responses are the ones that a fit was estimated from."""

import numpy as np

from mplusgen.estimation.estep import Likelihood
from mplusgen.estimation.fit import Fit
from mplusgen.estimation.signature import Signature
from mplusgen.inputs.responses import Responses
from mplusgen.model.links import expit


def recomputed(fit: Fit, responses: Responses) -> tuple[float, float]:
    """The log-likelihood at the fit's estimates, and how far their rounding alone can move it."""
    counts = Likelihood(fit.model, responses).at(fit.logits)
    p = expit(fit.logits[: fit.model.n_cells])
    rounding = fit.precision / 2
    first = np.abs(counts.gradient(p, fit.proportions)).sum() * rounding
    second = (counts.asked @ (p * (1 - p)) + responses.n) * rounding**2 / 2
    return counts.loglikelihood, float(0.002 + first + second)


def mismatch(fit: Fit, responses: Responses) -> str | None:
    """Why these cannot be the fit's own data, or None if they can."""
    if responses.n != fit.n:
        return f"they have {responses.n:,} respondents with answers, and the fit had {fit.n:,}"
    value, tolerance = recomputed(fit, responses)
    if not abs(value - fit.loglikelihood) <= tolerance:
        return (
            f"at its estimates they give a log-likelihood of {value:.3f}, and not "
            f"{fit.loglikelihood:.3f}"
        )
    if fit.stated_signature and not Signature.of(responses).matches(fit.stated_signature):
        return "their items' proportions correct or their answer patterns are not the fit's"
    return None
