"""Which end of each attribute is mastery: the likelihood cannot say, but the estimates can."""

from dataclasses import replace
from itertools import compress

import numpy as np

from mplusgen.arrays import Bools, Floats
from mplusgen.estimation.fit import Fit
from mplusgen.estimation.starts import by_cell
from mplusgen.findings import Finding
from mplusgen.model.model import Model
from mplusgen.model.specification import Specification


def _reversed(model: Model, values: Floats) -> Bools:
    """The attributes whose masters do worse on its items than its non-masters."""
    if model.q is None:
        return np.zeros(len(model.attributes), dtype=bool)
    sides = [model.profiles == level for level in (1, 0)]
    masters, others = (side / np.maximum(side.sum(axis=0), 1) for side in sides)
    effects = model.probabilities(values) @ (masters - others) * model.q.entries
    return np.asarray(effects.sum(axis=0) < -1e-6)


def oriented(model: Model, values: Floats) -> Model:
    """`model` with 1 for mastery, where nothing in its syntax said which classes are masters."""
    if model.is_oriented or not (turned := _reversed(model, values)).any():
        return model
    return replace(model, profiles=(model.profiles ^ turned).astype(np.int8))


def mirrored(model: Model, values: Floats) -> Floats | None:
    """A specified model's logits with its reversed attributes turned, if its profiles allow it."""
    source = model.source
    if not isinstance(source, Specification) or source.monotone:
        return None
    if not (turned := _reversed(model, values)).any():
        return None
    position = {row.tobytes(): k for k, row in enumerate(model.profiles)}
    images = (model.profiles ^ turned).astype(model.profiles.dtype)
    if -1 in (order := [position.get(row.tobytes(), -1) for row in images]):
        return None
    logits = model.logits(values)
    return by_cell(model, logits[model.cells[:, order]], logits[model.n_cells :][order])


def reversal_findings(fit: Fit) -> tuple[Finding, ...]:
    return tuple(
        Finding(
            "reversed-attribute",
            "warning",
            f"Masters of {name} do worse on its items than non-masters, so read its 1 as "
            "non-mastery.",
            mend="Use the order constraints, and check the scoring.",
        )
        for name in compress(fit.attributes, _reversed(fit.model, fit.estimates))
    )
