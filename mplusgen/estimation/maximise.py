"""Maximum likelihood from several starts."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, compress, islice

import numpy as np

from mplusgen.arrays import Floats
from mplusgen.errors import InputError, listed
from mplusgen.estimation.em import EM, TOLERANCE, Solution
from mplusgen.estimation.estep import Likelihood
from mplusgen.estimation.fit import Fit, Search
from mplusgen.estimation.mstep import has_mstep
from mplusgen.estimation.orientation import mirrored, oriented, reversal_findings
from mplusgen.estimation.sqp import SQP
from mplusgen.estimation.starts import halfway, seeded_starts, written
from mplusgen.estimation.threads import on_cores, one_blas_thread
from mplusgen.findings import Finding
from mplusgen.inputs.responses import Responses
from mplusgen.model.blocks import EquationBlock
from mplusgen.model.model import Model
from mplusgen.model.specification import Specification

Progress = Callable[[int, int], None]
"""Told how many rounds of a long job are done, and how many are planned."""

SAME_MAXIMUM = 0.01
_SCREENING = 1e-5
_ROUND, _FIRST_STARTS, _MOST_STARTS, _REPLICATIONS = 4, 12, 60, 3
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
    if unasked := list(compress(model.items, responses.totals[1] == 0)):
        raise InputError(
            f"Nobody answered these items, so they cannot be fitted: {listed(unasked)}."
        )
    likelihood = Likelihood(model, responses)
    with one_blas_thread():
        for fitter in (EM, SQP) if has_mstep(model) else (SQP,):
            points = _start_points(model, responses, seed, initial, likelihood, fitter)
            best, search = _Searcher(fitter, model, likelihood, points, progress).search(starts)
            value = best.loglikelihood
            if _is_linear(model):
                break
            # A linear form that stands in for equations holds only if they agree with it here.
            value = likelihood.at(np.nan_to_num(model.logits(best.values))).loglikelihood
            if value > best.loglikelihood - 1e-4 and not np.any(model.slack(best.values) < -1e-6):
                break
    model = oriented(model, best.values)
    fit = Fit(model, best.values, "native", responses.n, value, best.converged, responses, search)
    return replace(
        fit, findings=tuple(_findings(fit, search, responses)), scaled_tests=responses.is_complex
    )


def _is_linear(model: Model) -> bool:
    specified = isinstance(model.source, Specification)
    return specified and not any(isinstance(block, EquationBlock) for block in model.blocks)


def _start_points(
    model: Model,
    responses: Responses,
    seed: int,
    initial: Floats | None,
    likelihood: Likelihood,
    fitter: type[EM | SQP],
) -> Iterator[Floats]:
    """Those that were given, then our own. With many respondents, these first climb on a tenth."""
    if initial is not None:
        yield initial
    ours = seeded_starts(model, responses, seed)
    yield from written(model, sensible := next(ours))
    for turn, point in enumerate(chain([sensible], ours)):
        if likelihood.is_large and fitter is EM:
            part = likelihood.sample(turn)
            point = model.logits(EM(model, part).climb(point, max(0.1, part.people / 1e4)).values)
        yield point


class _Searcher:
    """Climbs roughly from many starts, then to full precision from the best of them."""

    def __init__(
        self,
        fitter: type[EM | SQP],
        model: Model,
        likelihood: Likelihood,
        points: Iterator[Floats],
        progress: Progress | None,
    ) -> None:
        self._fitter, self._model, self._likelihood = fitter, model, likelihood
        self._points, self._progress = points, progress
        self._cost = likelihood.cost + _STEP_OVERHEAD * (1 if fitter is EM else 25)
        self._solutions: list[Solution] = []
        self._independent: list[Solution] = []
        self._steps = 0

    def search(self, starts: int | None) -> tuple[Solution, Search]:
        # The first start is most often the best, and shows the others where they may stop.
        self._independent += self._round(self._points, 1, starts or _FIRST_STARTS, TOLERANCE)
        self._add_starts(starts)
        if starts is None and self._reached() < len(self._independent):
            self._explore()
            self._add_starts(None)
        if (best := self._leader()) is not self._solutions[0]:
            point = self._model.logits(best.values)
            best = self._fitter(self._model, self._likelihood).climb(point, TOLERANCE)
            self._steps += best.steps
        best = self._upright(best)
        return best, Search(len(self._independent), max(self._reached(), 1), self._steps)

    def _upright(self, best: Solution) -> Solution:
        """Without order constraints, a start may end with an attribute's 0 and 1 exchanged.

        Where the model has the same maximum the right way round, that is the one to report.
        """
        if (point := mirrored(self._model, best.values)) is None:
            return best
        other = self._fitter(self._model, self._likelihood).climb(point, TOLERANCE)
        self._steps += other.steps
        same = other.converged and other.loglikelihood >= best.loglikelihood - SAME_MAXIMUM / 20
        return other if same else best

    def _add_starts(self, starts: int | None) -> None:
        """Up to `starts`, or else until the best maximum so far has been reached often enough."""
        while starts or self._affordable():
            done = len(self._independent)
            more = _ROUND if self._reached() < _REPLICATIONS else 0
            left = (starts or min(_MOST_STARTS, max(_FIRST_STARTS, done + more))) - done
            if not left:
                return
            self._independent += self._round(self._points, min(left, _ROUND), left)

    def _explore(self) -> None:
        """Where there are several maxima, a higher one often lies near the best so far."""
        idle = 0
        while idle < 2 and self._affordable(1.5):
            leader = self._leader()
            near = partial(halfway, self._model, self._model.logits(leader.values))
            self._round(map(near, self._points), _ROUND, _ROUND * (2 - idle))
            better = self._leader().loglikelihood >= leader.loglikelihood + SAME_MAXIMUM
            idle = 0 if better else idle + 1

    def _round(
        self, points: Iterator[Floats], count: int, left: int, tolerance: float = _SCREENING
    ) -> list[Solution]:
        """Climbs from `count` points, of the `left` that are planned."""
        known, before = [each for each in self._solutions if each.converged], len(self._solutions)

        def climb(point: Floats) -> Solution:
            return self._fitter(self._model, self._likelihood).climb(point, tolerance, known)

        # Small E-steps hold the interpreter's lock most of the time, so threads would not help.
        each_of = on_cores if self._likelihood.cost > 5e6 else map
        for solution in each_of(climb, list(islice(points, count))):
            self._solutions.append(solution)
            self._steps += solution.steps
            if self._progress and before + left > 1:
                self._progress(len(self._solutions), before + left)
        return self._solutions[before:]

    def _affordable(self, share: float = 1.0) -> bool:
        return len(self._solutions) < _ROUND or self._steps * self._cost < share * _BUDGET

    def _highest(self) -> float:
        return max(each.loglikelihood for each in self._solutions)

    def _reached(self) -> int:
        """How many of the starts that owe nothing to the others ended at the best maximum."""
        least = self._highest() - SAME_MAXIMUM
        return sum(each.loglikelihood >= least for each in self._independent)

    def _leader(self) -> Solution:
        """The earliest of equals, so that the user's own start keeps its order of classes."""
        least = self._highest() - SAME_MAXIMUM / 20
        return next(
            (each for each in self._solutions if each.loglikelihood >= least), self._solutions[0]
        )


def _findings(fit: Fit, search: Search, responses: Responses) -> Iterator[Finding]:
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
    yield from reversal_findings(fit)
    if blank := int(np.sum(~responses.answered)):
        message = f"{blank} respondent(s) answered no item, and are not counted in N."
        yield Finding("no-answers", "note", message)
    for item in compress(fit.model.items, ~responses.varied):
        message = "Every answer is the same, so this item says nothing about anyone."
        yield Finding("constant-item", "warning", message, item=item, mend="Remove the item.")
