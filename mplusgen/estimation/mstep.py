"""The M-step: closed forms where there are any, and Newton steps for the other blocks."""

from collections import defaultdict

import numpy as np

from mplusgen.arrays import Floats, Ints
from mplusgen.estimation.estep import Counts
from mplusgen.estimation.newton import ClassStack, ItemStack
from mplusgen.estimation.projection import isotonic
from mplusgen.model.blocks import Block, FreeClasses, LinearBlock, LinearForm
from mplusgen.model.links import SMALLEST, logit
from mplusgen.model.model import Model

# An empty class keeps this share, so that its logit is finite and it can fill again.
RAREST = 1e-13


def has_mstep(model: Model) -> bool:
    """Whether each block is linear on some scale, and none ties items to the structure."""

    def mixed(cells: Ints) -> bool:
        return bool(len(cells) and cells[0] < model.n_cells <= cells[-1])

    return all(
        isinstance(block, FreeClasses) or (block.linear is not None and not mixed(block.cells))
        for block in model.blocks
    )


class MStep:
    """Maximises the expected log-likelihood. It keeps its last solution as the next one's start."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._ordered: list[tuple[Ints, Floats]] = []
        self._classes: ClassStack | None = None
        pairs, owners = [np.zeros((0, 2), dtype=int)], []
        shapes: dict[object, list[tuple[Block, LinearForm]]] = defaultdict(list)
        self._fixed: list[tuple[Ints, Floats]] = []
        for block in model.blocks:
            form = block.linear
            if form is None or not len(block.cells):
                continue
            if block.cells[0] >= model.n_cells:
                self._structure, self._classes = block, ClassStack(form)
            elif not form.design.size:
                self._fixed.append(
                    (block.cells, np.clip(form.link.inverse(form.offset), 1e-15, 1 - 1e-15))
                )
            elif form.order is None:
                shapes[form.link.name, form.design.shape, len(form.rows)].append((block, form))
            elif len(form.order):
                pairs.append(block.cells[form.order])
                owners += [len(self._ordered)] * len(form.order)
                self._ordered.append((block.cells, form.rises))
        self._lower, self._upper = np.concatenate(pairs).T
        self._owner = np.array(owners, dtype=int)
        self._stacks = [
            (
                [b for b, _ in each],
                ItemStack([f for _, f in each], np.array([b.cells for b, _ in each])),
            )
            for each in shapes.values()
        ]

    def _closed_form(self, rates: Floats, weights: Floats) -> Floats:
        broken = self._owner[rates[self._lower] > rates[self._upper]]
        for index in set(broken.tolist()):
            cells, rises = self._ordered[index]
            rates[cells] = isotonic(rates[cells], weights[cells], rises)
        rates = np.minimum(np.maximum(rates, SMALLEST), 1 - SMALLEST)
        for cells, probabilities in self._fixed:
            rates[cells] = probabilities
        return rates

    def place(self, probabilities: Floats, proportions: Floats) -> tuple[Floats, Floats]:
        """Start afresh from the point of the model nearest to these values."""
        probabilities = np.clip(probabilities, SMALLEST, 1 - SMALLEST)
        placed = self._closed_form(probabilities.copy(), np.ones_like(probabilities))
        for _, stack in self._stacks:
            placed[stack.cells] = stack.place(probabilities)
        if self._classes:
            return placed, self._classes.place(proportions)
        return placed, np.maximum(proportions, RAREST)

    def __call__(self, counts: Counts) -> tuple[Floats, Floats]:
        # The tiny addends give even odds to a cell in which nobody was asked.
        asked = np.maximum(counts.asked, counts.right)
        probabilities = self._closed_form((counts.right + 1e-100) / (asked + 2e-100), asked)
        for _, stack in self._stacks:
            probabilities[stack.cells] = stack.maximise(counts.right, asked)
        if self._classes:
            return probabilities, self._classes.maximise(counts.members)
        return probabilities, np.maximum(counts.members / counts.members.sum(), RAREST)

    def parameters(self, probabilities: Floats, proportions: Floats) -> Floats:
        """The model's parameters at the values that the last step returned."""
        probabilities = probabilities.copy()
        # Rounding in the isotonic regression must not leave an inequality broken.
        while np.any(probabilities[self._lower] > probabilities[self._upper]):
            np.maximum.at(probabilities, self._upper, probabilities[self._lower])
        logits = np.concatenate([logit(probabilities), np.log(proportions / proportions[-1])])
        values = np.array([parameter.start or 0.0 for parameter in self._model.parameters])
        known: dict[Block, Floats] = (
            {self._structure: self._classes.beta[0, :-1]} if self._classes else {}
        )
        for blocks, stack in self._stacks:
            known |= {
                b: beta
                for b, beta in zip(blocks, stack.beta, strict=True)
                if isinstance(b, LinearBlock)
            }
        for block in self._model.blocks:
            own = block.parameters
            values[own] = (
                known[block] if block in known else block.solve(logits[block.cells], values[own])
            )
        return values
