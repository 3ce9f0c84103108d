"""Maximum likelihood from several starts."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, compress, islice

import numpy as np

from mplusgen.arrays import Floats
from mplusgen.errors import InputError, listed
from mplusgen.estimation.em import EM, TOLERANCE, Solution
from mplusgen.estimation.fit import Fit, Search
from mplusgen.estimation.likelihood import Likelihood, loglikelihood
from mplusgen.estimation.mstep import has_mstep
from mplusgen.estimation.sqp import SQP
from mplusgen.estimation.starts import starts as start_points
from mplusgen.estimation.threads import one_blas_thread
from mplusgen.findings import Finding
from mplusgen.inputs.responses import MISSING, Responses
from mplusgen.model.model import Model

Progress = Callable[[int, int], None]
"""Told how many rounds of a long job are done, and how many are planned."""

SAME_MAXIMUM = 0.01
_SCREENING = 1e-5
_FIRST_ROUND, _MOST_STARTS, _REPLICATIONS = 12, 60, 3
# Work is counted in E-step operations and not in seconds, so that results repeat on any machine.
_BUDGET = 1e11
_STEP_OVERHEAD = 4e6


def maximise(
    model: Model,
    responses: Responses,
    *,
    starts: int | None = None,
    seed: int = 0,
    initial: Floats | None = None,
    progress: Progress | None = None,
) -> Fit:
    """Fit `model`. `initial` is a vector of logits that takes the place of the first start.

    Without `starts`, starts are added until the best maximum has been reached three times.
    """
    if (starts is not None and starts < 1) or seed < 0:
        raise InputError("The number of starts must be 1 or more, and the seed 0 or more.")
    responses = responses.select(model.items)
    asked = (responses.values != MISSING)[responses.mass > 0].any(axis=0)
    if unasked := [item for item, seen in zip(model.items, asked, strict=True) if not seen]:
        raise InputError(
            f"Nobody answered these items, so they cannot be fitted: {listed(unasked)}."
        )
    likelihood = Likelihood(model, responses)
    with one_blas_thread():
        for fitter in (EM, SQP) if has_mstep(model) else (SQP,):
            points = chain(
                [] if initial is None else [initial], start_points(model, responses, seed)
            )
            best, search = _search(fitter, model, likelihood, points, starts, progress)
            # A linear form that was recognised numerically holds only if the equations agree here.
            value = loglikelihood(model, np.nan_to_num(model.logits(best.values)), responses)
            if abs(value - best.loglikelihood) < 1e-4 and not np.any(
                model.slack(best.values) < -1e-6
            ):
                break
    fit = Fit(model, best.values, "native", responses.n, value, best.converged, responses, search)
    return replace(
        fit, findings=tuple(_findings(fit, search, responses)), scaled_tests=responses.is_complex
    )


def _search(
    fitter: type[EM | SQP],
    model: Model,
    likelihood: Likelihood,
    points: Iterator[Floats],
    starts: int | None,
    progress: Progress | None,
) -> tuple[Solution, Search]:
    if starts == 1:
        only = fitter(model, likelihood).climb(next(points), TOLERANCE)
        return only, Search(1, 1, only.steps)

    def screen(point: Floats) -> Solution:
        return fitter(model, likelihood).climb(point, _SCREENING)

    cost = likelihood.cost + _STEP_OVERHEAD * (1 if fitter is EM else 25)
    solutions: list[Solution] = []
    planned = starts or _FIRST_ROUND
    # Small E-steps hold the interpreter's lock for most of their time, so threads would not help.
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1) if likelihood.cost > 5e6 else 1) as pool:
        while len(solutions) < planned:
            for solution in pool.map(screen, islice(points, min(planned - len(solutions), 4))):
                solutions.append(solution)
                if progress:
                    progress(len(solutions), planned)
            values = np.array([solution.loglikelihood for solution in solutions])
            reached = int(np.sum(values >= values.max() - SAME_MAXIMUM))
            steps = sum(solution.steps for solution in solutions)
            if starts is None and steps * cost > _BUDGET:
                break
            if starts is None and reached < _REPLICATIONS:
                planned = min(_MOST_STARTS, max(planned, len(solutions) + 4))
    # The earliest of equals, so that the user's own start keeps its order of classes.
    leader = solutions[int(np.argmax(values >= values.max() - SAME_MAXIMUM / 20))]
    best = fitter(model, likelihood).climb(model.logits(leader.values), TOLERANCE)
    return best, Search(len(solutions), reached, steps + best.steps)


def _findings(fit: Fit, search: Search, responses: Responses) -> Iterator[Finding]:
    model = fit.model
    if not fit.converged:
        yield Finding(
            "not-converged",
            "error",
            "The likelihood was still rising when the fit stopped, so these are not estimates.",
            mend="Look for classes or attributes that the items cannot tell apart, and simplify.",
        )
    if search.starts > 1 and search.reached == 1:
        yield Finding(
            "not-replicated",
            "warning",
            f"Only one of {search.starts} starts reached the best log-likelihood, so a higher "
            "maximum may exist.",
            mend=f"Try more starts (--starts {5 * search.starts}), or a simpler model.",
        )
    if model.q is not None:
        levels = np.where(
            model.profiles.T == 1,
            1 / np.maximum(model.profiles.sum(axis=0), 1)[:, None],
            -1 / np.maximum((1 - model.profiles).sum(axis=0), 1)[:, None],
        )
        effects = (fit.success @ levels.T * model.q.entries).sum(axis=0)
        for attribute in compress(model.attributes, effects < -1e-6):
            message = f"Masters of {attribute} do worse on its items than non-masters, so read its 1 as non-mastery."
            yield Finding(
                "reversed-attribute",
                "warning",
                message,
                mend="Use the order constraints, and check the scoring.",
            )
    if blank := int(np.sum(~responses.answered)):
        message = f"{blank} respondent(s) answered no item, and are not counted in N."
        yield Finding("no-answers", "note", message)
    for item, right, wrong in zip(
        fit.model.items, *((responses.values == x).any(axis=0) for x in (1, 0)), strict=True
    ):
        if not (right and wrong):
            message = f"Every answer is {int(right)}, so this item says nothing about anyone."
            yield Finding("constant-item", "warning", message, item=item, mend="Remove the item.")
