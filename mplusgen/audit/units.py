"""Gathers the statements that make up each item, and those that make up the class means."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from operator import ne

import numpy as np

from mplusgen.audit.context import Context
from mplusgen.model.algebra import CONSTANT, Affine, from_affine
from mplusgen.model.expression import Expr, Name, minus, names
from mplusgen.model.links import IDENTITY, LOGIT, Link, expit
from mplusgen.model.nonlinear import ordered_pairs, sample
from mplusgen.mplus.syntax.records import Program, Relation

REFERENCE = "(last class)"


@dataclass(eq=False)
class Unit:
    """One item, or the class means (`item` is None). `labels` has each class's key.

    `forms` gives each label's value on the scale of `link`, or None where that is not linear.
    `spare` labels seem to be this unit's but are in no class; `foreign` ones are another item's.
    `parameters` are in order of declaration. `own` ones were declared for this unit, `borrowed`
    ones for another, and `shared` ones are used by another too. With `has_ties`, its equations
    rest on further linear ones.
    `bounds` are its linear inequalities, and `curved` the others. `last` ends its statements.
    """

    item: int | None
    labels: tuple[str, ...]
    spare: list[str]
    foreign: set[str]
    link: Link = LOGIT
    forms: dict[str, Affine | None] = field(default_factory=dict)
    parameters: list[str] = field(default_factory=list)
    own: set[str] = field(default_factory=set)
    shared: set[str] = field(default_factory=set)
    borrowed: set[str] = field(default_factory=set)
    has_ties: bool = False
    bounds: list[tuple[Relation, Affine]] = field(default_factory=list)
    curved: list[Relation] = field(default_factory=list)
    last: Relation | None = None

    def changes(self, labels: tuple[str, ...]) -> int:
        """In how many classes `labels` differ from those written."""
        return 0 if labels is self.labels else sum(map(ne, labels, self.labels))


def stem(label: str) -> str:
    return label.rstrip("0123456789")


def _owners(context: Context) -> dict[str, int]:
    """The row (an item, or last the means) that each label belongs to."""
    program = context.program
    best: dict[str, tuple[float, int]] = {}
    for number, row in enumerate([*program.thresholds, program.means]):
        count = Counter([slot.key for slot in row])
        stems = Counter(map(stem, count))
        for key, times in count.items():
            best[key] = max(best.get(key, (0.0, 0)), (times + 0.9 * stems[stem(key)], number))
    return {key: number for key, (_, number) in best.items()}


def spare_labels(context: Context) -> list[list[str]]:
    """For each item and last the means: undeclared names that look like its labels."""
    program, defining = context.program, context.resolved.defining
    spare: list[list[str]] = [[] for _ in program.rows]
    if not (strays := _stray_names(program)):
        return spare
    by_stem: dict[str, set[int]] = defaultdict(set)
    by_name: dict[str, Counter[int]] = defaultdict(Counter)
    for key, number in _owners(context).items():
        if key in program.slots and program.slots[key].named:
            by_stem[stem(key).lower()].add(number)
            for name in names(defining[key].right) if key in defining else ():
                by_name[name][number] += 1
    for name in strays:
        terms = names(defining[name].right) if name in defining else []
        votes = sum((by_name[each] for each in terms), Counter[int]())
        alike = by_stem.get(stem(name).lower(), set())
        if not votes and len(alike) != 1:
            continue
        number = votes.most_common(1)[0][0] if votes else min(alike)
        initials = (key[0].lower() for key, slot in program.rows[number].items() if slot.named)
        # A derived parameter that NEW lacks has an equation too, but is not named like a label.
        if alike or name[0].lower() in initials:
            spare[number].append(name)
    return spare


def _stray_names(program: Program) -> list[str]:
    """The undeclared names that stand on the right of no equation."""
    found = dict.fromkeys(
        name for each in program.relations for name in each.names if name not in program.known
    )
    equations = (each for each in program.relations if found and each.operator == "=")
    used = {name for each in equations for name in names(each.right)}
    return [name for name in found if name not in used]


def gather(context: Context) -> list[Unit]:
    """The items in their order, then the class means."""
    program, owners, spare = context.program, _owners(context), spare_labels(context)
    units = []
    for number, row in enumerate([*program.thresholds, program.means]):
        of_means = number == len(program.thresholds)
        labels = (*[slot.key for slot in row], *[REFERENCE] * of_means)
        foreign = {key for key in program.rows[number] if owners[key] != number}
        unit = Unit(None if of_means else number, labels, spare[number], foreign)
        values = {key: slot.expression for key, slot in program.rows[number].items()} | {
            label: Name(label) for label in unit.spare
        }
        _read_forms(
            context,
            unit,
            values if of_means else {key: minus(each) for key, each in values.items()},
        )
        units.append(unit)
    _share_parameters(context, units)
    _share_bounds(context, units)
    return units


def _read_forms(context: Context, unit: Unit, logits: dict[str, Expr]) -> None:
    unit.forms = {label: context.linear.affine(each) for label, each in logits.items()}
    unit.parameters = list(
        dict.fromkeys(name for each in logits.values() for name in context.linear.free(each))
    )
    defining = context.resolved.defining
    terms = {name for label in logits if label in defining for name in names(defining[label].right)}
    unit.has_ties = bool(terms & context.resolved.definitions.keys() - context.tied)
    if unit.item is None:
        unit.forms[REFERENCE] = {}
    elif 2 * list(unit.forms.values()).count(None) >= len(unit.forms):
        additive = {label: _as_probability(context, each) for label, each in logits.items()}
        if 2 * list(additive.values()).count(None) <= len(additive):
            unit.link, unit.forms = IDENTITY, additive


def _as_probability(context: Context, logit: Expr) -> Affine | None:
    """The probability as a linear form, if it is one, found from its values at many points."""
    labels = list(context.full.free(logit))
    points, values, _ = sample(
        labels,
        np.full(len(labels), 0.5 / max(len(labels), 1)),
        context.resolved.definitions,
        [logit],
    )
    if len(points) < 2 * len(labels) + 5:
        return None
    design, p = np.column_stack([points, np.ones(len(points))]), expit(values[:, 0])
    coefficients = np.linalg.lstsq(design, p)[0]
    if np.abs(design @ coefficients - p).max() > 1e-9:
        return None
    return {
        label: float(c)
        for label, c in zip([*labels, CONSTANT], coefficients.round(7), strict=True)
        if c
    }


def _share_parameters(context: Context, units: list[Unit]) -> None:
    """A NEW statement is the unit's that uses most of its names, if it uses most of them."""
    program = context.program
    users: dict[str, list[Unit]] = defaultdict(list)
    for unit in units:
        for name in {
            name
            for label, form in unit.forms.items()
            if label not in unit.foreign
            for name in (form or unit.parameters)
        }:
            users[name].append(unit)
    by_statement = defaultdict(list)
    for each in program.declared:
        by_statement[each.statement.start].append(each.label)
    homes: dict[str, Unit] = {}
    for labels in by_statement.values():
        used = [label for label in labels if users[label]]
        votes = Counter(unit for label in used for unit in users[label])
        (home, times), *others = votes.most_common() or [(units[-1], 0)]
        if times and times == len(used) and sum(n for _, n in others) < min(times, 2):
            own = [
                label
                for label in labels
                if label in used
                or label not in context.resolved.definitions
                or _is_idle_interaction(context, label)
            ]
            home.own |= set(own)
            homes |= dict.fromkeys(own, home)
    position = {each.label: k for k, each in enumerate(program.declared)}
    for unit in units:
        unit.parameters = sorted(
            {*unit.parameters, *unit.own},
            key=lambda name: (position.get(name, -1), len(name), name),
        )
        unit.shared = {name for name in unit.parameters if len(users[name]) > 1}
        unit.borrowed = {name for name in unit.parameters if homes.get(name, unit) is not unit}


def _is_idle_interaction(context: Context, label: str) -> bool:
    """Whether a logarithm defines `label` and nothing uses it, as when a threshold has lost it."""
    relation = context.resolved.defining.get(label)
    if relation is None or "LOG" not in relation.statement.text.upper():
        return False
    return sum(label in each.names for each in context.program.relations) == 1


def _share_bounds(context: Context, units: list[Unit]) -> None:
    """An inequality goes to the units that have all its names, or else to that of its first."""
    holders: dict[str, list[Unit]] = defaultdict(list)
    for unit in units:
        for name in unit.parameters:
            holders[name].append(unit)
    placed: list[tuple[Relation, Affine | None, list[Unit], Unit | None]] = []
    section: Unit | None = None
    for relation in context.program.relations:
        free = list(context.linear.free(relation.slack))
        known = [name for name in free if name in holders]
        named = known or [name for name in context.full.free(relation.slack) if name in holders]
        if not named:
            continue
        first = [unit for unit in holders[named[0]] if named[0] not in unit.borrowed] or holders[
            named[0]
        ]
        if relation.operator == "=":
            section = first[0]
            section.last = relation
            continue
        whole = [
            unit for unit in holders[named[0]] if all(name in unit.parameters for name in named)
        ]
        nearby = (
            [section] if section and any(section in holders[name] for name in named) else first[:1]
        )
        form = context.linear.affine(relation.slack) if known == free else None
        placed.append((relation, form, whole or nearby, section))
    times = Counter(frozenset(form.items()) for _, form, _, _ in placed if form)
    for relation, form, owners, section in placed:
        # A copy of another item's inequality was likely meant for the item that it stands under.
        astray = (
            form
            and times[frozenset(form.items())] > 1
            and section
            and section not in owners
            and any(other == form and under in theirs for _, other, theirs, under in placed)
        )
        for unit in [section] if astray and section else owners:
            if (
                straight := form if form is not None else _as_order(context, unit, relation)
            ) is None:
                unit.curved.append(relation)
            else:
                unit.bounds.append((relation, straight))
            if unit.last is None or unit.last.statement.start < relation.statement.start:
                unit.last = relation


def _as_order(context: Context, unit: Unit, relation: Relation) -> Affine | None:
    """The difference of two logits that a non-linear inequality amounts to, if there is one."""
    forms = [form for form in unit.forms.values() if form is not None]
    if (
        unit.link is not LOGIT
        or context.tied & set(unit.parameters)
        or len(forms) < len(unit.forms)
    ):
        return None
    free = list(dict.fromkeys(unit.parameters) | context.full.free(relation.slack))
    _, logits, slack = sample(
        free,
        np.zeros(len(free)),
        context.resolved.definitions,
        list(map(from_affine, forms)),
        [relation.slack],
    )
    if not (pairs := ordered_pairs(logits, slack)):
        return None if pairs is None else {CONSTANT: 1.0}
    lower, upper = (forms[k] for k in pairs[0])
    return {
        name: gap for name in upper | lower if (gap := upper.get(name, 0.0) - lower.get(name, 0.0))
    }
