"""Holds an item's inequalities to the order that its terms call for, by what they imply."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from mplusgen.arrays import Floats
from mplusgen.audit.shapes import Shape
from mplusgen.audit.units import Unit
from mplusgen.estimation.projection import in_cone
from mplusgen.model.algebra import CONSTANT
from mplusgen.model.links import IDENTITY
from mplusgen.mplus.syntax.records import Relation

# On the logit scale: a margin this small stands for 0, and a bound this loose only guards the fit.
_MARGIN, _LOOSE = 0.05, 5.0

Key = tuple[float, ...]


@dataclass(frozen=True)
class Order:
    """Rows are over `columns`, which end with the constant.

    `replaced` pairs a wrong inequality with the row that it should be. `needless` ones change the
    model and `redundant` ones do not. `kept` are those that are order constraints as they stand.
    """

    columns: list[str]
    kept: list[Relation]
    replaced: list[tuple[Relation, Floats, bool]] = field(default_factory=list)
    missing: list[Floats] = field(default_factory=list)
    needless: list[Relation] = field(default_factory=list)
    redundant: list[Relation] = field(default_factory=list)

    @property
    def cost(self) -> float:
        return (
            len(self.replaced) + len(self.missing) + len(self.needless) + 0.3 * len(self.redundant)
        )


def _key(row: Floats) -> Key:
    return tuple((np.round(row / (np.abs(row[:-1]).max(initial=0.0) or 1.0), 7) + 0.0).tolist())


def _distinct(rows: Iterable[Floats]) -> dict[Key, Floats]:
    return {_key(row): row for row in rows if row[:-1].any()}


def check_order(unit: Unit, shape: Shape, tied: set[str], monotone: bool) -> Order:
    """Without `monotone`, no constraint is missed."""
    others = [
        name for _, form in unit.bounds for name in form if name and name not in unit.parameters
    ]
    columns = [*unit.parameters, *dict.fromkeys(others), CONSTANT]
    table = np.zeros((len(shape.table), len(columns)))
    table[:, : len(unit.parameters)], table[:, -1] = shape.table, shape.constants
    one = np.eye(len(columns))[-1]
    lower, upper = shape.groups.steps.T
    rises = _distinct(table[upper] - table[lower])
    # A Reduced RUM's interactions keep the order by their own equations.
    follows = [k for k, name in enumerate(columns) if name in tied]
    required = {key: row for key, row in rises.items() if not row[follows].any()}
    ranges = _distinct([*table, *(one - table)]) if unit.link is IDENTITY else {}
    allowed = rises | ranges

    written = _written(unit, columns, allowed)
    keys = [_key(row) for _, row in written]
    order = Order(columns, kept=[relation for relation, row in written if _key(row) in rises])
    if len(set(keys)) == len(keys) and allowed.keys() >= set(keys) >= (
        required.keys() if monotone else set()
    ):
        return order

    cone = np.array([one, *allowed.values()])
    sound = {r: row for r, row in written if _key(row) in allowed or in_cone(row, cone)}
    have = [one, *sound.values()]
    for key, row in sorted(required.items(), key=lambda each: np.count_nonzero(each[1])):
        if key not in keys and not in_cone(row, np.array(have)):
            order.missing.append(row)
            have.append(row)
    optional = [] if order.missing else [row for key, row in ranges.items() if key not in keys]
    for relation, row in written:
        if relation not in sound:
            _pair_wrong(
                order,
                relation,
                row,
                order.missing if order.missing and (monotone or _key(-row) in rises) else optional,
            )
    if not monotone:
        return replace(order, missing=[])
    _pair_spare(
        order, sound, have, {key for key in keys if key in allowed and keys.count(key) == 1}
    )
    return order


def _written(
    unit: Unit, columns: list[str], allowed: dict[Key, Floats]
) -> list[tuple[Relation, Floats]]:
    found = []
    for relation, form in unit.bounds:
        row = np.array([form.get(name, 0.0) for name in columns])
        size = np.abs(row[:-1]).max(initial=0.0)
        if _key(row) not in allowed and abs(row[-1]) <= _MARGIN * size:
            row[-1] = 0.0
        # An inequality on another item's terms alone is that item's to answer for.
        lent = form.keys() - {CONSTANT} <= unit.borrowed and _key(row) not in allowed
        if (unit.link is IDENTITY or row[-1] < _LOOSE * size) and not (lent and unit.borrowed):
            found.append((relation, row))
    return found


def _nearest(row: Floats, pool: list[Floats]) -> int:
    return int(
        np.argmin([min(np.abs(row - each).sum(), np.abs(row + each).sum()) for each in pool])
    )


def _pair_wrong(order: Order, relation: Relation, row: Floats, absent: list[Floats]) -> None:
    """An inequality that restricts too much stands for the nearest absent one, or is needless."""
    if absent:
        right = absent.pop(_nearest(row, absent))
        order.replaced.append((relation, right, _key(-row) == _key(right)))
    else:
        order.needless.append(relation)


def _pair_spare(
    order: Order, sound: dict[Relation, Floats], have: list[Floats], usual: set[Key]
) -> None:
    """An inequality that the others imply may be a missing one, mistyped."""
    for relation, row in reversed(sound.items()):
        rest = [each for each in have if each is not row]
        odd = _key(row) not in usual
        if not (order.missing or odd) or not in_cone(row, np.array(rest)):
            continue
        have = rest
        alike = [k for k, each in enumerate(order.missing) if np.any(each[:-1] * row[:-1])]
        if alike := alike or list(range(len(order.missing) * odd)):
            right = order.missing.pop(alike[_nearest(row, [order.missing[k] for k in alike])])
            # Of two copies, blame the one that stands where the missing one would.
            earlier = np.flatnonzero(right)[-1] < np.flatnonzero(row)[-1]
            first = next(r for r, each in sound.items() if _key(each) == _key(row))
            order.replaced.append((first if earlier else relation, right, False))
        elif odd:
            order.redundant.append(relation)
