"""First- and second-order margins of the answers: observed, implied, and their covariance."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from mplusgen.arrays import Floats, Ints
from mplusgen.estimation.boundary import split_space
from mplusgen.estimation.fit import Fit
from mplusgen.estimation.likelihood import distinct_answers, spans
from mplusgen.inputs.responses import MISSING
from mplusgen.model.links import EMPTY_MEAN, expit


@dataclass(frozen=True, eq=False)
class Moments:
    """Moment m is the chance of answering both `first[m]` and `second[m]` correctly.

    The two are one item for a first-order moment. Each moment rests on the people who were given
    its items, and pairs that nobody was given together are left out. So are constant items, whose
    moments only repeat the others.
    """

    fit: Fit

    @cached_property
    def tables(self) -> tuple[Floats, Floats, Floats]:
        """Items by items: who answered both, got both right, and got the row right of the two."""
        data = self.fit.data
        seen, both, one = np.zeros((3, len(data.items), len(data.items)))
        for rows in spans(len(data.values), len(data.items)):
            right, asked = (data.values[rows] == 1) * 1.0, (data.values[rows] != MISSING) * 1.0
            weighted = right.T * data.mass[rows]
            seen += (asked.T * data.mass[rows]) @ asked
            both += weighted @ right
            one += weighted @ asked
        return seen, both, one

    @property
    def n_parameters(self) -> int:
        """The fit's, less those of constant items."""
        constant = set(compress(self.fit.model.items, ~self.fit.data.varied))
        own = sum(each.item in constant for each in self.fit.model.parameters)
        return self.fit.n_parameters - own

    @cached_property
    def _items(self) -> tuple[Ints, Ints]:
        varied = self.fit.data.varied
        kept = (self.tables[0] > 0) & np.outer(varied, varied)
        first, second = np.nonzero(np.triu(kept))
        return first, second

    @cached_property
    def _shares(self) -> Floats:
        """The proportions, with 0 for each class that a mean fixed far down rules out.

        Its one person in a million would otherwise seem to identify further parameters.
        """
        model, fit = self.fit.model, self.fit
        empty = (fit.logits <= EMPTY_MEAN) & (np.arange(len(fit.logits)) >= model.n_cells)
        for block in (each for each in model.blocks if empty[each.cells].any()):
            empty[block.cells] &= ~block.jacobians(fit.estimates[block.parameters])[0].any(axis=1)
        return np.where(empty[model.n_cells :], 0.0, fit.proportions)

    @property
    def first(self) -> Ints:
        return self._items[0]

    @property
    def second(self) -> Ints:
        return self._items[1]

    @cached_property
    def people(self) -> Floats:
        return self.tables[0][self._items]

    @cached_property
    def observed(self) -> Floats:
        return self.tables[1][self._items] / self.people

    @cached_property
    def _partner(self) -> Floats:
        """Moments by classes: the second item's probability, or 1 where there is only one item."""
        return np.where((self.first == self.second)[:, None], 1.0, self.fit.success[self.second])

    @cached_property
    def _by_class(self) -> Floats:
        return self.fit.success[self.first] * self._partner

    @cached_property
    def implied(self) -> Floats:
        return self._by_class @ self.fit.proportions

    def correlations(self) -> tuple[Floats, Floats]:
        """Each moment's observed and implied correlation; NaN for one item or a constant one."""
        seen, both, one = self.tables
        a, b = self._items
        margin = self.fit.success @ self.fit.proportions

        def correlation(joint: Floats, x: Floats, y: Floats) -> Floats:
            spread = x * (1 - x) * y * (1 - y)
            return (joint - x * y) / np.sqrt(np.where((a != b) & (spread > 1e-14), spread, np.nan))

        observed = correlation(
            both[a, b] / seen[a, b], one[a, b] / seen[a, b], one[b, a] / seen[a, b]
        )
        return observed, correlation(self.implied, margin[a], margin[b])

    def covariance(self) -> Floats:
        """The sampling covariance of `observed`, from class-wise products and not 2^J patterns."""
        success, shares, by_class = self.fit.success, self.fit.proportions, self._by_class
        centred = (by_class - self.implied[:, None]) * np.sqrt(shares)
        matrix = centred @ centred.T
        # Within a class, two moments covary only through an item that they share.
        for item, p in enumerate(success):
            own = np.flatnonzero((self.first == item) | (self.second == item))
            other = self.first[own] + self.second[own] - item
            rest = np.where((other == item)[:, None], 1.0, success[other])
            shared = (rest * (shares * p * (1 - p))) @ rest.T
            np.fill_diagonal(shared, 0.0)
            matrix[np.ix_(own, own)] += shared
        matrix[np.diag_indices_from(matrix)] += (by_class * (1 - by_class)) @ shares
        matrix *= self._overlap()
        return matrix

    def _overlap(self) -> Floats | float:
        """n_ab / (n_a n_b), where n_ab people were given every item of moments a and b."""
        data = self.fit.data
        gaps = np.minimum(data.values[data.answered], 0)
        if not gaps.any():
            return 1 / float(data.mass.sum())
        first, kind = distinct_answers(gaps)
        asked, root = gaps[first] == 0, np.sqrt(np.bincount(kind, data.mass[data.answered]))
        overlap = np.zeros((len(self.people),) * 2)
        for rows in spans(len(asked), len(self.people), 2**23):
            given = (asked[rows][:, self.first] & asked[rows][:, self.second]) * root[rows, None]
            given /= self.people
            overlap += given.T @ given
        return overlap

    def by_probabilities(self) -> Floats:
        """The derivatives of `implied` by each cell's probability, then each class's proportion."""
        model, shares = self.fit.model, self._shares
        rows = np.arange(len(self.first))[:, None] * model.n_cells
        pair = (self.first != self.second)[:, None]
        size = len(rows) * model.n_cells
        cells = np.bincount(
            (rows + model.cells[self.first]).ravel(), (self._partner * shares).ravel(), size
        ) + np.bincount(
            (rows + model.cells[self.second]).ravel(),
            (self.fit.success[self.first] * shares * pair).ravel(),
            size,
        )
        return np.hstack([cells.reshape(len(rows), -1), self._by_class - self.implied[:, None]])

    def jacobian(self) -> Floats:
        """The derivatives of `implied` along an orthonormal basis of the model's probabilities.

        That spans what the derivatives by parameters span, and stays well scaled near a bound.
        """
        model, values, shares = self.fit.model, self.fit.estimates, self._shares
        p = expit(self.fit.logits[: model.n_cells])
        slope = np.concatenate([p * (1 - p), shares])
        by_probabilities = self.by_probabilities()
        columns = [np.zeros((len(self.first), 0))]
        for block in model.blocks:
            rows = block.jacobians(values[block.parameters])[0]
            is_class = block.cells >= model.n_cells
            if is_class.any():
                rows = rows - np.outer(is_class, shares @ rows[is_class])
            rows = rows @ split_space(rows, np.eye(rows.shape[1]))[0] * slope[block.cells, None]
            if rows.size:
                # Householder QR keeps the small rows' digits when the large ones come first.
                order = np.argsort(-np.abs(rows).max(axis=1))
                columns.append(
                    by_probabilities[:, block.cells[order]] @ np.linalg.qr(rows[order])[0]
                )
        return np.hstack(columns)
