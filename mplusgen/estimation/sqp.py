"""The fitter for equations that no scale makes linear: SLSQP with exact gradients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mplusgen.arrays import Floats
from mplusgen.errors import ModelError
from mplusgen.estimation.em import Solution
from mplusgen.estimation.estep import Likelihood
from mplusgen.estimation.projection import project
from mplusgen.model.links import LOGIT_LIMIT, expit, softmax
from mplusgen.model.model import Model

# SLSQP's line search cannot resolve the last digits that EM reaches.
_ATTAINABLE = 1e-6


@dataclass(frozen=True)
class _Point:
    """`slack` and its derivatives `rows` cover the inequalities and the range of each logit."""

    loglikelihood: float
    gradient: Floats
    jacobian: Floats
    weights: Floats
    slack: Floats
    rows: Floats


class SQP:
    def __init__(self, model: Model, likelihood: Likelihood) -> None:
        self._model, self._likelihood = model, likelihood
        self._last: tuple[bytes, _Point | None] = (b"-", None)
        self._steps = 0

    def climb(
        self, logits: Floats, tolerance: float = _ATTAINABLE, known: Sequence[Solution] = ()
    ) -> Solution:
        model = self._model
        logits = np.append(logits[: model.n_cells], logits[model.n_cells :] - logits[-1])
        values = model.solve(logits, np.array([each.start or 0.5 for each in model.parameters]))
        point, self._steps = self._at(values), 0
        if point is None:
            raise ModelError("The model's equations are not defined at any start that was tried.")
        for _ in range(12):
            metric = (point.jacobian.T * point.weights) @ point.jacobian
            metric += np.diag(1e-3 + 1e-10 * np.diag(metric))
            newton = np.linalg.solve(metric, point.gradient)
            step = project(newton[None], metric[None], point.rows[None], point.slack[None])[0]
            if step @ metric @ step / 2 < max(tolerance, _ATTAINABLE):
                return Solution(values, point.loglikelihood, True, self._steps)
            moved = self._slsqp(values, np.linalg.inv(np.linalg.cholesky(metric)).T, point)
            if (reached := self._at(moved)) is None:
                break
            values, point = moved, reached
        value = point.loglikelihood if point.slack.min(initial=0.0) > -1e-6 else -np.inf
        return Solution(values, value, False, self._steps)

    def _slsqp(self, origin: Floats, scale: Floats, start: _Point) -> Floats:
        """One run in coordinates where the complete-data information is the identity."""
        from scipy.optimize import minimize

        def at(x: Floats) -> _Point:
            return self._at(origin + scale @ x) or start

        def objective(x: Floats) -> tuple[float, Floats]:
            if (point := self._at(origin + scale @ x)) is None:
                return -start.loglikelihood, np.zeros_like(
                    x
                )  # steep enough to turn the search back
            return start.loglikelihood - point.loglikelihood, -point.gradient @ scale

        limits = {"type": "ineq", "fun": lambda x: at(x).slack, "jac": lambda x: at(x).rows @ scale}
        options = {"maxiter": 150, "ftol": 1e-10}
        result = minimize(
            objective, 0 * origin, jac=True, method="SLSQP", constraints=limits, options=options
        )
        return np.asarray(origin + scale @ result.x)

    def _at(self, values: Floats) -> _Point | None:
        if self._last[0] != values.tobytes():
            self._last = values.tobytes(), self._evaluate(values)
        return self._last[1]

    def _evaluate(self, values: Floats) -> _Point | None:
        model = self._model
        logits = model.logits(values)
        if not np.isfinite(logits).all():
            return None
        jacobian, rows = model.jacobians(values)
        if not np.isfinite(jacobian).all():
            return None
        self._steps += 1
        items, classes = np.split(logits, [model.n_cells])
        p, shares = expit(np.clip(items, -35, 35)), softmax(classes)
        counts = self._likelihood.expect(p, shares)
        moving = jacobian[: model.n_cells]
        room = np.where(moving.any(axis=1), LOGIT_LIMIT - np.abs(items), 1.0)
        return _Point(
            counts.loglikelihood,
            counts.gradient(p, shares) @ jacobian,
            jacobian,
            np.concatenate([counts.asked * p * (1 - p), counts.members]),
            np.nan_to_num(np.concatenate([model.slack(values), room]), nan=1.0, posinf=1.0),
            np.nan_to_num(np.vstack([rows, -np.sign(items)[:, None] * moving]), posinf=0, neginf=0),
        )
