"""The E-step: expected counts by cell and class, from answers that are laid out once."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from mplusgen.arrays import CACHED, Bools, Floats
from mplusgen.estimation.likelihood import (
    coefficients,
    distinct_answers,
    gaps_in,
    indicators,
    joint,
    may_underflow,
    sums_by,
)
from mplusgen.estimation.threads import on_cores
from mplusgen.inputs.responses import Responses
from mplusgen.model.links import expit, softmax
from mplusgen.model.model import Model


class Counts(NamedTuple):
    """The E-step's result: expected right and all answers by cell, and people by class."""

    loglikelihood: float
    right: Floats
    asked: Floats
    members: Floats

    def gradient(self, probabilities: Floats, proportions: Floats) -> Floats:
        """The derivative of the log-likelihood by the model's logits."""
        classes = self.members - self.members.sum() * proportions
        return np.concatenate([self.right - self.asked * probabilities, classes])


class Likelihood:
    """One model on one data set, laid out for many E-steps.

    Equal answer patterns are merged, and so are classes that share all their cells.
    `cost` counts an E-step's operations.
    """

    def __init__(self, model: Model, responses: Responses) -> None:
        first, pattern = distinct_answers(responses.values)
        mass = sums_by(pattern, responses.mass)
        values, mass = responses.values[first[mass > 0]], mass[mass > 0]
        first, self._kind = model.kinds
        self._merged = len(first) < model.n_classes
        self._cells = model.cells[:, first] if self._merged else model.cells
        self._gaps, self.people = gaps_in(values), float(mass.sum())
        marks = len(model.items) + len(self._gaps)
        self.cost = len(values) * len(first) * (marks + 30)
        self.is_large = len(values) > max(30_000, 200 * len(first))

        width = len(first) + marks
        count = -(-len(values) // max(3 * CACHED // 2 // width, min(256, 2**20 // width), 64))
        # Patterns are dealt out in turn, so that any few blocks are a sample of them.
        self._blocks = [
            _Block(indicators(values[k::count], self._gaps), mass[k::count].copy(), count < 5)
            for k in range(count)
        ]
        self._spaces: list[Floats] = []

    def sample(self, turn: int) -> Likelihood:
        """The likelihood of a tenth of the answer patterns, and another tenth in each turn."""
        part = copy(self)
        part._blocks = self._blocks[turn % min(10, len(self._blocks)) :: 10]
        part.people, part.cost = sum(each.mass.sum() for each in part._blocks), self.cost // 10
        return part

    def at(self, logits: Floats) -> Counts:
        """The E-step, from the model's logits."""
        items, classes = logits[: -len(self._kind)], logits[-len(self._kind) :]
        return self.expect(expit(np.clip(items, -35, 35)), softmax(classes))

    def expect(self, probabilities: Floats, proportions: Floats, rough: bool = False) -> Counts:
        """The E-step, from each cell's probability and each class's proportion.

        A `rough` one is in single precision, which takes half the time and gives about six digits.
        """
        cells, n_items = self._cells, len(self._cells)
        shares = np.bincount(self._kind, proportions) if self._merged else proportions
        wrong = np.log1p(-probabilities)
        logits = np.log(probabilities) - wrong
        weights = coefficients(logits[cells], wrong[cells], np.log(shares), self._gaps)
        value, sums = self._all_sums(weights.astype(np.float32) if rough else weights)
        members = sums[-1]
        asked = members[None].repeat(n_items, axis=0)
        if len(self._gaps):
            asked[self._gaps] -= sums[n_items:-1]
        return Counts(
            value,
            sums_by(cells, sums[:n_items]),
            sums_by(cells, asked),
            (members / shares)[self._kind] * proportions if self._merged else members,
        )

    def _all_sums(self, weights: Floats) -> tuple[float, Floats]:
        of_part = partial(self._sums, weights, may_underflow(weights))
        if self.cost < 3e7:
            return of_part(self._blocks)
        # The parts do not depend on the number of cores, so neither does any rounding.
        count = min(len(self._blocks), 4 if self.cost < 2e8 else 16)
        parts = [self._blocks[k::count] for k in range(count)]
        values, sums = zip(*on_cores(of_part, parts), strict=True)
        return sum(values), sum(sums[1:], sums[0])

    def _sums(self, weights: Floats, shifted: bool, blocks: list[_Block]) -> tuple[float, Floats]:
        """The log-likelihood, and the indicators (rows) summed over the posteriors (columns)."""
        n_classes, n_marks = weights.shape
        # Fresh memory for each block would cost more than the arithmetic on it.
        try:
            space = self._spaces.pop()
        except IndexError:
            space = np.empty((n_classes + n_marks) * (len(blocks[0].mass) + 1))
        value, sums = 0.0, np.zeros((n_marks, n_classes))
        for block in blocks:
            size = (n_classes + n_marks) * len(block.mass)
            scratch = space.view(weights.dtype)[:size].reshape(n_classes + n_marks, -1)
            scaled, spare = scratch[:n_classes], scratch[n_classes:]
            table = block.as_numbers(spare)
            total, loglikelihoods = joint(weights, table, shifted, scaled)
            factors = np.divide(block.mass, total, out=total, casting="same_kind")
            # Either side of the product can carry the division, so the smaller one does.
            if n_marks < n_classes:
                table = np.multiply(table, factors, out=spare)
            else:
                scaled *= factors
            sums += table @ scaled.T
            value += float(loglikelihoods @ block.mass)
        self._spaces.append(space)
        return value, sums


@dataclass(frozen=True, eq=False)
class _Block:
    """Indicators by answer patterns, and the patterns' mass.

    A few blocks are `kept` as numbers. Many are quicker to convert than to fetch from memory.
    """

    marks: Bools
    mass: Floats
    kept: bool
    _numbers: dict[int, Floats] = field(default_factory=dict)

    def as_numbers(self, spare: Floats) -> Floats:
        """The indicators in the type of `spare`, which may be used for them."""
        if (numbers := self._numbers.get(spare.itemsize)) is not None:
            return numbers
        np.copyto(spare, self.marks)
        return self._numbers.setdefault(spare.itemsize, spare.copy()) if self.kept else spare
