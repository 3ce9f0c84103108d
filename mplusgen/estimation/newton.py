"""The M-step of blocks with no closed form: constrained Newton steps on a concave function."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from mplusgen.arrays import Floats, Ints
from mplusgen.estimation.projection import project
from mplusgen.model.blocks import LinearForm
from mplusgen.model.links import LOGIT, SMALLEST

# A block's objective, then its first and (negated) second derivative by each cell's linked value.
Local = tuple[Floats, Floats, Floats]


class Stack(ABC):
    """Blocks of one shape, solved together. Each array's first axis is the block."""

    def __init__(self, design: Floats, offset: Floats, rows: Floats, constants: Floats) -> None:
        self._design, self._offset, self._rows, self._constants = design, offset, rows, constants
        self._transposed = design.swapaxes(1, 2).copy()
        self._unit = np.eye(design.shape[2])
        self.beta: Floats = np.zeros(design.shape[::2])
        self._at: Floats = offset  # the linked values at beta

    @abstractmethod
    def _local(self, linked: Floats, successes: Floats, trials: Floats) -> Local: ...

    def _linked(self, beta: Floats) -> Floats:
        return np.asarray((self._design @ beta[..., None])[..., 0] + self._offset)

    def _hessian(self, weight: Floats) -> Floats:
        return np.asarray((self._transposed * weight[:, None]) @ self._design)

    def _newton(self, beta: Floats, slope: Floats, weight: Floats) -> tuple[Floats, Floats]:
        """The best feasible step by the quadratic approximation, and its first-order gain."""
        gradient = (self._transposed @ slope[..., None])[..., 0]
        hessian = self._hessian(weight)
        # The ridge keeps steps finite along directions that the data say nothing about.
        ridge = 1e-13 * hessian.max(axis=(1, 2)) + 1e-4 * np.abs(gradient).max(axis=1) + 1e-9
        hessian += ridge[:, None, None] * self._unit
        target = beta + np.linalg.solve(hessian, gradient[..., None])[..., 0]
        step = project(target, hessian, self._rows, self._constants) - beta
        return step, (gradient * step).sum(axis=1)

    def _place(self, linked: Floats) -> None:
        """Move to the feasible point nearest to `linked`."""
        self.beta = np.zeros_like(self.beta)
        self.beta = self._newton(self.beta, linked - self._offset, np.ones_like(linked))[0]
        self._at = self._linked(self.beta)

    def _climb(self, successes: Floats, trials: Floats) -> None:
        value, slope, weight = self._local(self._at, successes, trials)
        for _ in range(30):
            step, gain = self._newton(self.beta, slope, weight)
            floor = value - 1e-13 * np.abs(value)
            shortened = False
            for _ in range(40):
                self._at = self._linked(beta := self.beta + step)
                local = self._local(self._at, successes, trials)
                if not (worse := ~(local[0] >= floor)).any():
                    break
                step[worse] /= 4
                shortened |= bool(gain[worse].max() > 1e-10)
            self.beta = beta
            value, slope, weight = local
            # What a full step leaves undone is of the order of its gain squared.
            if gain.max() < 1e-3 and not shortened:
                return


class ItemStack(Stack):
    """Binomial regressions that share a link. `cells` are their positions in the model."""

    def __init__(self, forms: Sequence[LinearForm], cells: Ints) -> None:
        self.cells, self._link = cells, forms[0].link
        design, offset, rows, constants = (
            np.array([getattr(form, part) for form in forms])
            for part in ("design", "offset", "rows", "constants")
        )
        low, high = self._link.apply(np.array([SMALLEST, 1 - SMALLEST]))
        fixed = ~design.any(axis=2)
        above, below = (np.where(fixed, 1.0, room) for room in (offset - low, high - offset))
        rows = np.concatenate([rows, design, -design], axis=1)
        super().__init__(design, offset, rows, np.concatenate([constants, above, below], axis=1))

    def _probabilities(self, linked: Floats) -> Floats:
        return np.clip(self._link.inverse(linked), 1e-15, 1 - 1e-15)

    def _local(self, linked: Floats, successes: Floats, trials: Floats) -> Local:
        p = self._probabilities(linked)
        value = (successes * np.log(p) + (trials - successes) * np.log1p(-p)).sum(axis=1)
        residual, variance = successes - trials * p, trials * p * (1 - p)
        if self._link is LOGIT:
            return value, residual, variance
        slope, bend = self._link.slopes(p)
        return value, residual * slope, np.maximum(variance * slope**2 - residual * bend, 0.0)

    def place(self, probabilities: Floats) -> Floats:
        self._place(self._link.apply(probabilities[self.cells]))
        return self._probabilities(self._at)

    def maximise(self, right: Floats, asked: Floats) -> Floats:
        self._climb(right[self.cells], asked[self.cells])
        return self._probabilities(self._at)


class ClassStack(Stack):
    """A log-linear structure, as a Poisson regression whose last coefficient is the intercept."""

    def __init__(self, form: LinearForm) -> None:
        design = np.pad(form.design, ((0, 0), (0, 1)), constant_values=1.0)
        rows = np.pad(form.rows, ((0, 0), (0, 1)))
        super().__init__(design[None], form.offset[None], rows[None], form.constants[None])

    def _local(self, linked: Floats, successes: Floats, trials: Floats) -> Local:
        expected = trials * np.exp(np.clip(linked, -600, 200))
        return (successes * linked - expected).sum(axis=1), successes - expected, expected

    def _hessian(self, weight: Floats) -> Floats:
        # Of thousands of classes most are all but empty, and would only cost time here.
        kept = weight[0] > 1e-11 * weight.max()
        rows = self._design[0, kept] * np.sqrt(weight[0, kept, None])
        return np.asarray(rows.T @ rows)[None]

    def _proportions(self) -> Floats:
        peak = self._at.max()
        level = peak + np.log(np.exp(np.maximum(self._at - peak, -600)).sum())
        self.beta[0, -1] -= level
        self._at = self._at - level
        return np.asarray(np.exp(np.maximum(self._at[0], -600)))

    def place(self, proportions: Floats) -> Floats:
        self._place(np.log(proportions)[None])
        return self._proportions()

    def maximise(self, members: Floats) -> Floats:
        self._climb(members[None], members.sum(keepdims=True))
        return self._proportions()
