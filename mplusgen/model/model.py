"""The constrained latent class model at which writers, readers, fitters and analyses meet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mplusgen.arrays import Floats, Ints, distinct_rows
from mplusgen.model.algebra import Expander, differentiate, evaluate
from mplusgen.model.blocks import Block
from mplusgen.model.equations import Equations, Parameter
from mplusgen.model.expression import Definitions, Name
from mplusgen.model.links import expit, softmax
from mplusgen.model.qmatrix import QMatrix
from mplusgen.model.rules import class_names
from mplusgen.model.specification import Specification
from mplusgen.results import Result, Section


@dataclass(frozen=True, eq=False, repr=False)
class Model(Result):
    """Maps named free parameters to success probabilities and class proportions.

    The map goes through one vector of logits: first each *cell* (the classes in which an item has
    one probability), then each class. `cells[item, class]` is a position in that vector.
    Plain latent classes have no attributes, and their `profiles` have no columns.
    `derived` parameters are functions of the free ones, through `definitions`.
    `source` is what the model was built from, and all that is needed to build it again.
    """

    items: tuple[str, ...]
    attributes: tuple[str, ...]
    profiles: Ints
    cells: Ints
    blocks: tuple[Block, ...]
    parameters: tuple[Parameter, ...]
    derived: tuple[Parameter, ...]
    definitions: Definitions
    source: Specification | Equations
    q: QMatrix | None = None

    @property
    def n_parameters(self) -> int:
        return len(self.parameters)

    @property
    def n_classes(self) -> int:
        return int(self.cells.shape[1])

    @property
    def is_oriented(self) -> bool:
        return isinstance(self.source, Specification) or self.source.oriented

    @cached_property
    def n_cells(self) -> int:
        return int(self.cells.max()) + 1

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(parameter.label for parameter in self.parameters)

    @cached_property
    def classes(self) -> tuple[str, ...]:
        return class_names(self.profiles)

    @cached_property
    def item_of_cell(self) -> Ints:
        items = np.empty(self.n_cells, dtype=int)
        items[self.cells] = np.arange(len(self.items))[:, None]
        return items

    @cached_property
    def kinds(self) -> tuple[Ints, Ints]:
        """Classes that share all their cells are of a kind: one class of each, and each's kind."""
        return distinct_rows(self.cells.T)

    def logits(self, values: Floats) -> Floats:
        logits = np.empty(self.n_cells + self.n_classes)
        for block in self.blocks:
            logits[block.cells] = block.logits(values[block.parameters])
        return logits

    def probabilities(self, values: Floats) -> Floats:
        """Items by classes: the probability of a correct answer."""
        return expit(self.logits(values))[self.cells]

    def proportions(self, values: Floats) -> Floats:
        return softmax(self.logits(values)[self.n_cells :])

    def slack(self, values: Floats) -> Floats:
        """One number for each inequality, positive where it holds."""
        return np.concatenate([block.slack(values[block.parameters]) for block in self.blocks])

    def jacobians(self, values: Floats) -> tuple[Floats, Floats]:
        """The derivatives of `logits` and of `slack`, with one column for each parameter."""
        of_logits = np.zeros((self.n_cells + self.n_classes, self.n_parameters))
        of_slack = []
        for block in self.blocks:
            own, rows = block.jacobians(values[block.parameters])
            of_logits[np.ix_(block.cells, block.parameters)] = own
            of_slack.append(np.zeros((len(rows), self.n_parameters)))
            of_slack[-1][:, block.parameters] = rows
        return of_logits, np.concatenate(of_slack)

    def solve(self, logits: Floats, near: Floats | None = None) -> Floats:
        """The parameters whose logits come closest to `logits`."""
        values = np.zeros(self.n_parameters) if near is None else near.copy()
        for block in self.blocks:
            values[block.parameters] = block.solve(logits[block.cells], values[block.parameters])
        return values

    def named(self, values: Floats) -> dict[str, float]:
        """The free and derived parameters by label."""
        free = dict(zip(self.labels, values, strict=True))
        labels = [parameter.label for parameter in self.derived]
        derived = evaluate([Name(label) for label in labels], free, self.definitions)
        return {k: float(v) for k, v in (free | dict(zip(labels, derived, strict=True))).items()}

    def gradients(self, labels: Sequence[str], values: Floats) -> Floats:
        """The derivatives of free or derived parameters, one a row."""
        position = {label: index for index, label in enumerate(self.labels)}
        expander = Expander(self.definitions)
        rows = np.zeros((len(labels), self.n_parameters))
        for row, label in zip(rows, labels, strict=True):
            if label in position:
                row[position[label]] = 1.0
                continue
            free = list(expander.free(Name(label)))
            columns = [position[each] for each in free]
            (jet,) = differentiate([Name(label)], free, values[columns], self.definitions)
            row[columns] = jet.gradient
        return rows

    def to_dict(self) -> dict[str, Any]:
        return {
            "items": self.items,
            "attributes": self.attributes,
            "profiles": self.classes,
            "n_parameters": self.n_parameters,
        }

    def sections(self) -> list[Section]:
        size = (
            f"{len(self.items)} items, {len(self.attributes)} attributes, "
            f"{self.n_classes} classes, {self.n_parameters} free parameters"
        )
        if not isinstance(self.source, Specification):
            return [Section("Model", lines=(size,))]
        q = self.source.q
        needs = [", ".join(q.attributes[k] for k in q.required(j)) for j in range(len(q.items))]
        rules = [rule.title for rule in self.source.rules]
        table = pd.DataFrame({"item": self.items, "rule": rules, "attributes": needs})
        return [Section(self.source.title, table, (size,))]
