"""Holds an item's inequalities to the order that its terms call for, by what they imply."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mplusgen.arrays import Floats
from mplusgen.audit.shapes import Shape
from mplusgen.audit.units import Unit
from mplusgen.estimation.projection import in_cone
from mplusgen.model.algebra import CONSTANT
from mplusgen.model.links import IDENTITY
from mplusgen.mplus.syntax.program import Relation

# On the logit scale: a margin this small stands for 0, and a bound this loose only guards the fit.
_MARGIN, _LOOSE = 0.05, 5.0

Key = tuple[float, ...]


@dataclass(frozen=True)
class Order:
    """Rows are over `columns`, which end with the constant.

    `replaced` pairs a wrong inequality with the row that it should be. `needless` ones change the
    model and `redundant` ones do not. `kept` counts those that are order constraints as they stand.
    """

    columns: list[str]
    replaced: list[tuple[Relation, Floats, bool]]
    missing: list[Floats]
    needless: list[Relation]
    redundant: list[Relation]
    kept: list[Relation]

    @property
    def cost(self) -> float:
        return (
            len(self.replaced) + len(self.missing) + len(self.needless) + 0.3 * len(self.redundant)
        )


def _key(row: Floats) -> Key:
    return tuple((np.round(row / (np.abs(row[:-1]).max(initial=0.0) or 1.0), 7) + 0.0).tolist())


def _distinct(rows: Iterable[Floats]) -> dict[Key, Floats]:
    return {_key(row): row for row in rows if row[:-1].any()}


def check_order(unit: Unit, shape: Shape, offsets: Floats, tied: set[str], monotone: bool) -> Order:
    """`offsets` are the groups' constants. Without `monotone`, no constraint is missed."""
    others = [
        name for _, form in unit.bounds for name in form if name and name not in unit.parameters
    ]
    columns = [*unit.parameters, *dict.fromkeys(others), CONSTANT]
    table = np.zeros((len(shape.table), len(columns)))
    table[:, : len(unit.parameters)], table[:, -1] = shape.table, offsets
    one = np.eye(len(columns))[-1]
    lower, upper = shape.groups.steps.T
    rises = _distinct(table[upper] - table[lower])
    # A Reduced RUM's interactions keep the order by their own equations.
    follows = [k for k, name in enumerate(columns) if name in tied]
    required = {key: row for key, row in rises.items() if not row[follows].any()}
    allowed = rises | (_distinct([*table, *(one - table)]) if unit.link is IDENTITY else {})

    written: list[tuple[Relation, Floats]] = []
    for relation, form in unit.bounds:
        row = np.array([form.get(name, 0.0) for name in columns])
        size = np.abs(row[:-1]).max(initial=0.0)
        if _key(row) not in allowed and abs(row[-1]) <= _MARGIN * size:
            row[-1] = 0.0
        if unit.link is IDENTITY or row[-1] < _LOOSE * size:
            written.append((relation, row))
    keys = [_key(row) for _, row in written]
    kept = [relation for (relation, _), key in zip(written, keys, strict=True) if key in rises]
    if len(set(keys)) == len(keys) and allowed.keys() >= set(keys) >= (
        required.keys() if monotone else set()
    ):
        return Order(columns, [], [], [], [], kept)

    cone = np.array([one, *allowed.values()])
    sound = [
        (r, row)
        for (r, row), key in zip(written, keys, strict=True)
        if key in allowed or in_cone(row, cone)
    ]
    wrong = [(r, row) for r, row in written if not any(r is each for each, _ in sound)]
    have = [one, *(row for _, row in sound)]
    missing = []
    for key, row in sorted(required.items(), key=lambda each: np.count_nonzero(each[1])):
        if key not in keys and not in_cone(row, np.array(have)):
            missing.append(row)
            have.append(row)
    optional = [row for key, row in allowed.items() if key not in keys and key not in rises]

    replaced, needless, redundant = [], [], []

    def nearest(row: Floats, pool: list[Floats]) -> int:
        return int(
            np.argmin([min(np.abs(row - each).sum(), np.abs(row + each).sum()) for each in pool])
        )

    for relation, row in wrong:
        if pool := (
            missing
            if missing and (monotone or _key(-row) in rises)
            else optional
            if len(missing) == 0
            else []
        ):
            right = pool.pop(nearest(row, pool))
            replaced.append((relation, right, _key(-row) == _key(right)))
        else:
            needless.append(relation)
    for position in reversed(range(len(sound)) if monotone else ()):
        relation, row = sound[position]
        plain = _key(row) in allowed and keys.count(_key(row)) == 1
        if (missing or not plain) and in_cone(
            row, np.array([each for each in have if each is not row])
        ):
            have = [each for each in have if each is not row]
            alike = [each for each in missing if np.any(each[:-1] * row[:-1])] or (
                missing if not plain else []
            )
            if alike:
                right = alike[nearest(row, alike)]
                missing = [each for each in missing if each is not right]
                # Of two copies, the one that stands where the missing one would.
                if np.flatnonzero(right)[-1] < np.flatnonzero(row)[-1]:
                    relation = next(r for r, each in sound if _key(each) == _key(row))
                replaced.append((relation, right, False))
            elif not plain:
                redundant.append(relation)
    return Order(columns, replaced, missing if monotone else [], needless, redundant, kept)
