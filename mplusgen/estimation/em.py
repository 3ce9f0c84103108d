"""EM, accelerated by treating its step as a preconditioned gradient in a quasi-Newton search.

The search runs on angles (p = sin^2) and on square roots of proportions. There the complete-data
information is constant, and a probability of 0 or an empty class is an ordinary smooth maximum.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mplusgen.arrays import Floats
from mplusgen.estimation.estep import Likelihood
from mplusgen.estimation.mstep import RAREST, MStep
from mplusgen.model.links import SMALLEST, expit, softmax
from mplusgen.model.model import Model

TOLERANCE = 1e-10
"""A maximum is where the squared projected gradient, in log-likelihood units, is below this.

It holds for each thousand respondents, so that large samples' estimates have as many digits.
"""
MAX_STEPS = 10_000
_MEMORY, _FADING, _MOST_STRETCH = 40, 0.9, 300
_NEAR, _ROUGH = 0.5, 0.02


@dataclass(frozen=True)
class Solution:
    """`steps` counts evaluations of the likelihood."""

    values: Floats
    loglikelihood: float
    converged: bool
    steps: int
    angles: Floats | None = None


class _Step(NamedTuple):
    """One EM step, from `origin` to `target`. Only the target is sure to lie in the model.

    `merit` is EM's lower bound on the log-likelihood at the target, so plain steps always raise it.
    """

    origin: Floats
    target: Floats
    probabilities: Floats
    proportions: Floats
    merit: float
    information: Floats
    gradient: Floats
    gain: float


class _Curvature:
    """Limited-memory BFGS in compact form (Byrd, Nocedal and Schnabel, 1994).

    Its first guess is diagonal: the EM step, stretched for each coordinate by how far that has had
    to move to change its gradient. Rare classes, on which EM crawls, gain the most.
    """

    def __init__(self, size: int) -> None:
        self._moves, self._changes = np.zeros((2, 0, size))
        self._products = np.zeros(0)
        self._inverse = np.zeros((0, 0))
        self._moved, self._changed = np.zeros(size), np.full(size, 1e-200)

    def learn(self, before: _Step, after: _Step) -> None:
        move, change = after.origin - before.origin, before.gradient - after.gradient
        product = move @ change
        if not product > 1e-200:
            return
        keep = slice(-_MEMORY + 1, None)
        moves, old = self._moves[keep], self._inverse[keep, keep]
        self._inverse = np.zeros((len(old) + 1,) * 2)
        self._inverse[:-1, :-1] = old
        self._inverse[:-1, -1] = old @ (moves @ change) / -product
        self._inverse[-1, -1] = 1 / product
        self._moves = np.concatenate([moves, move[None]])
        self._changes = np.concatenate([self._changes[keep], change[None]])
        self._products = np.concatenate([self._products[keep], [product]])
        self._moved = _FADING * self._moved + move * move / product
        self._changed = _FADING * self._changed + change * change / product + 1e-200

    def direction(self, step: _Step) -> Floats:
        plain = 1 / step.information
        learnt = np.sqrt(self._moved / (2 * self._changed))
        diagonal = np.minimum(np.maximum(learnt, plain), _MOST_STRETCH * plain)
        first = self._inverse @ (self._moves @ step.gradient)
        guess = (step.gradient - first @ self._changes) * diagonal
        second = (self._products * first - self._changes @ guess) @ self._inverse
        return np.asarray(guess + second @ self._moves)


class EM:
    def __init__(self, model: Model, likelihood: Likelihood) -> None:
        self._likelihood, self._mstep, self._n_cells = likelihood, MStep(model), model.n_cells
        self._steps, self._far = 0, max(1.0, likelihood.people / 1000)
        self._known: Sequence[Solution] = ()

    def climb(
        self, logits: Floats, tolerance: float = TOLERANCE, known: Sequence[Solution] = ()
    ) -> Solution:
        """The maximum above a start, which need not lie in the model.

        A looser `tolerance` does not grow with the sample, as maxima are compared by a fixed
        margin. The climb ends early where it has all but reached a maximum that is `known`.
        """
        self._steps, self._known = 0, known
        tolerance = max(tolerance, TOLERANCE * self._far)
        items, classes = logits[: self._n_cells], logits[self._n_cells :]
        probabilities, proportions = self._mstep.place(expit(items), softmax(classes))
        step = self._maximum(self._step(_angles(probabilities, proportions), np.inf), tolerance)
        if reached := self._reached(step):
            return replace(reached, steps=self._steps)
        values = self._mstep.parameters(step.probabilities, step.proportions)
        angles = _angles(step.probabilities, step.proportions)
        return Solution(values, step.merit, step.gain < tolerance, self._steps, angles)

    def _reached(self, step: _Step) -> Solution | None:
        """A known maximum that is higher, and nearer than one respondent's data could move it."""
        for each in self._known if step.gain < _NEAR else ():
            if each.angles is not None and 0 <= each.loglikelihood - step.merit < _NEAR:
                gap = _angles(step.probabilities, step.proportions) - each.angles
                if step.information @ (gap * gap) / 2 < _NEAR:
                    return each
        return None

    def _maximum(self, step: _Step, tolerance: float) -> _Step:
        step = self._search(step, tolerance)
        while step.gain < tolerance and (freed := self._released(step)) is not None:
            before, step = step, self._search(self._step(freed), tolerance)
            if step.merit < before.merit - 1e-6 and not self._reached(step):
                step = self._search(self._step(before.target), tolerance)
            if step.merit < before.merit + 1e-6:
                break
        return step

    def _search(self, step: _Step, tolerance: float) -> _Step:
        # Plain steps first: far from a maximum they are long, and they keep to the start's basin.
        before, curvature = step, _Curvature(len(step.origin))
        while step.gain > self._far and self._steps < MAX_STEPS:
            before, step = step, self._step(step.target, step.gain)
        curvature.learn(before, step)
        while step.gain >= tolerance and self._steps < MAX_STEPS and not self._reached(step):
            beyond = step.origin + curvature.direction(step) - step.target
            for size in (1.0, 0.3, 0.06, 0.0):
                trial = self._step(step.target + size * beyond, step.gain)
                if trial.merit >= step.merit * (1 + 1e-14):
                    break
            if not size:
                curvature = _Curvature(len(step.origin))
            curvature.learn(step, trial)
            step = trial
        return step

    def _step(self, point: Floats, last_gain: float = 0.0) -> _Step:
        """Far from a maximum, where the last step gained much, a rough E-step does as well."""
        rough = last_gain > _ROUGH * self._far
        self._steps += 1
        n_cells, origin = self._n_cells, point.copy()
        angles, roots = origin[:n_cells], origin[n_cells:]
        sine = np.sin(angles)
        p = np.minimum(np.maximum(sine * sine, 1e-15), 1 - 1e-15)
        roots /= math.sqrt(roots @ roots)
        shares = np.maximum(roots * roots, RAREST**2)
        counts = self._likelihood.expect(p, shares, rough)
        probabilities, proportions = self._mstep(counts)
        rise = (
            counts.right @ np.log(probabilities / p)
            + (counts.asked - counts.right) @ np.log((1 - probabilities) / (1 - p))
            + counts.members @ np.log(proportions / shares)
        )
        # The search may pass through a boundary. The target stays on the side that it is on.
        turns = np.pi * np.rint(origin / np.pi)
        target = np.copysign(_angles(probabilities, proportions), origin - turns) + turns
        information = np.full(len(origin), 4 * self._likelihood.people)
        information[:n_cells] = 4 * np.maximum(counts.asked, 1e-9)
        move = target - origin
        gradient = information * move
        merit, gain = counts.loglikelihood + float(rise), float(gradient @ move) / 2
        if rough and gain < _ROUGH * self._far / 100:
            return self._step(point)
        return _Step(origin, target, probabilities, proportions, merit, information, gradient, gain)

    def _released(self, step: _Step) -> Floats | None:
        """A point off the boundary, if the gradient points inwards there.

        EM multiplies, so it leaves a boundary too slowly for its step to show that it should.
        """
        edge = np.pi / 2 * np.rint(step.target / (np.pi / 2))
        edge[self._n_cells :] = 0.0
        distance, before = np.abs(step.target - edge), np.abs(step.origin - edge)
        enough = np.sqrt(0.04 / step.information)  # where a hundredth of a person is expected
        floor = np.where(np.arange(len(edge)) < self._n_cells, SMALLEST, RAREST) ** 0.5
        rising = distance > np.maximum(before, floor) * 1.0002
        stuck = rising & (distance < enough / 3) & (enough < 0.3)
        return np.where(stuck, edge + enough, step.target) if stuck.any() else None


def _angles(probabilities: Floats, proportions: Floats) -> Floats:
    return np.concatenate([np.arcsin(np.sqrt(probabilities)), np.sqrt(proportions)])
