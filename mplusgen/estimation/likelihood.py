"""The likelihood kernel: the one place where answers meet probabilities."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mplusgen.arrays import Floats, Ints
from mplusgen.inputs.responses import MISSING, Responses
from mplusgen.model.model import Model

# Entries of a classes-by-respondents table that are worked on at once, to stay in the cache.
_BLOCK = 2**16


def distinct_rows(table: Ints) -> tuple[Ints, Ints]:
    """The position of one copy of each distinct row, and which of them each row is."""
    table = np.ascontiguousarray(table)
    keys = table.view(f"V{table.shape[1] * table.itemsize}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first, inverse


def distinct_answers(values: Ints) -> tuple[Ints, Ints]:
    """`distinct_rows` for answers, quicker because short rows are packed into one integer."""
    bits = np.hstack([values == 1, values == MISSING]) if values.min() < 0 else values == 1
    packed = np.packbits(bits, axis=1)
    if packed.shape[1] > 8:
        return distinct_rows(packed)
    keys = np.zeros((len(values), 8), np.uint8)
    keys[:, : packed.shape[1]] = packed
    _, first, inverse = np.unique(
        keys.view(np.uint64).ravel(), return_index=True, return_inverse=True
    )
    return first, inverse


def sums_by(groups: Ints, values: Floats) -> Floats:
    """The sum of `values` in each group, where the groups are numbered from 0."""
    return np.asarray(np.bincount(groups.ravel(), values.ravel()), dtype=float)


def indicators(values: Ints, gaps: Ints) -> Floats:
    """One column per respondent: each right answer, each missing one among `gaps`, and a 1."""
    n_items = values.shape[1]
    table = np.ones((n_items + len(gaps) + 1, len(values)))
    table[:n_items] = (values == 1).T
    table[n_items:-1] = (values[:, gaps] == MISSING).T
    return table


def coefficients(right: Floats, wrong: Floats, log_shares: Floats, gaps: Ints) -> Floats:
    """Classes by indicators, from log P(right) and log P(wrong), each items by classes."""
    return np.concatenate([right - wrong, -wrong[gaps], (log_shares + wrong.sum(axis=0))[None]]).T


def joint(weights: Floats, table: Floats) -> tuple[Floats, Floats, Floats]:
    """Scaled joint probabilities (classes by respondents), their sums, and the log-likelihoods."""
    scaled = weights @ table
    peak = scaled.max(axis=0)
    scaled -= peak
    # Subnormal numbers would slow every later product many times over.
    if len(table) > 40 or len(weights) > 16:
        np.maximum(scaled, -300.0, out=scaled)
    np.exp(scaled, out=scaled)
    total = scaled.sum(axis=0)
    return scaled, total, peak + np.log(total)


def spans(n_rows: int, width: int, entries: int = _BLOCK) -> Iterator[slice]:
    size = max(64, entries // width)
    return (slice(start, start + size) for start in range(0, n_rows, size))


def posterior_blocks(
    model: Model, logits: Floats, values: Ints, entries: int = _BLOCK
) -> Iterator[tuple[slice, Floats, Floats]]:
    """For each run of respondents: posteriors (classes by respondents) and log-likelihoods."""
    gaps = np.flatnonzero(values.min(axis=0) == MISSING)
    right, wrong = (-np.logaddexp(0.0, sign * logits)[model.cells] for sign in (-1, 1))
    shares = logits[model.n_cells :]
    weights = coefficients(right, wrong, shares - np.logaddexp.reduce(shares), gaps)
    for rows in spans(len(values), model.n_classes + len(model.items), entries):
        scaled, total, loglikelihoods = joint(weights, indicators(values[rows], gaps))
        scaled /= total
        yield rows, scaled, loglikelihoods


def posteriors(model: Model, logits: Floats, values: Ints) -> Floats:
    """Respondents by classes."""
    return np.hstack([block for _, block, _ in posterior_blocks(model, logits, values)]).T


def modal(posterior: Floats) -> Ints:
    """Each respondent's (column's) likeliest class. Of equals the first, whatever rounding says."""
    return np.asarray((posterior >= posterior.max(axis=0) * (1 - 1e-9)).argmax(axis=0))


def loglikelihood(model: Model, logits: Floats, responses: Responses) -> float:
    blocks = posterior_blocks(model, logits, responses.values)
    return float(sum(each @ responses.mass[rows] for rows, _, each in blocks))


@dataclass(frozen=True)
class Counts:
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
    """

    def __init__(self, model: Model, responses: Responses) -> None:
        first, pattern = distinct_answers(responses.values)
        mass = np.bincount(pattern, responses.mass)
        values, mass = responses.values[first[mass > 0]], mass[mass > 0]
        first, self._kind = distinct_rows(model.cells.T)
        self._merged = len(first) < model.n_classes
        self._cells = model.cells[:, first] if self._merged else model.cells
        self._gaps = np.flatnonzero(values.min(axis=0) == MISSING)
        self._blocks = [
            (indicators(values[rows], self._gaps), mass[rows])
            for rows in spans(len(values), len(first))
        ]
        self.cost = len(values) * len(first) * (len(model.items) + len(self._gaps) + 30)

    def expect(self, probabilities: Floats, proportions: Floats) -> Counts:
        """The E-step, from each cell's probability and each class's proportion."""
        cells, n_items = self._cells, len(self._cells)
        shares = np.bincount(self._kind, proportions) if self._merged else proportions
        right, wrong = np.log(probabilities)[cells], np.log1p(-probabilities)[cells]
        weights = coefficients(right, wrong, np.log(shares), self._gaps)
        value, sums = 0.0, np.zeros(weights.shape[::-1])
        for table, mass in self._blocks:
            scaled, total, loglikelihoods = joint(weights, table)
            scaled *= mass / total
            sums += table @ scaled.T
            value += float(loglikelihoods @ mass)
        members = sums[-1]
        asked = np.tile(members, (n_items, 1))
        asked[self._gaps] -= sums[n_items:-1]
        return Counts(
            value,
            sums_by(cells, sums[:n_items]),
            sums_by(cells, asked),
            (members / shares)[self._kind] * proportions if self._merged else members,
        )
