"""Works out what each class means from the statements: Mplus itself knows no attributes."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from mplusgen.arrays import Bools, Floats, Ints
from mplusgen.errors import InputError
from mplusgen.model.algebra import CONSTANT, Affine, Expander
from mplusgen.model.expression import Definitions, minus
from mplusgen.model.hierarchy import Hierarchy
from mplusgen.model.labels import SYMBOLS
from mplusgen.model.profile_search import (
    Evidence,
    best_profiles,
    column_agreement,
    identical_classes,
    matched,
    measured,
    standard_orders,
)
from mplusgen.model.qmatrix import QMatrix
from mplusgen.mplus.syntax.annotations import Annotations
from mplusgen.mplus.syntax.program import Program


@dataclass(frozen=True, eq=False)
class Meaning:
    """`profiles` is classes by attributes. Plain latent classes have no attributes and no `q`."""

    items: tuple[str, ...]
    attributes: tuple[str, ...]
    profiles: Ints
    q: QMatrix | None


@dataclass(frozen=True)
class _Item:
    """An item's distinct logits as coefficients (1 where it is not linear), and each class's.

    It is `patchy` if most of its thresholds have equations and some have none.
    """

    forms: list[Affine]
    of_class: Ints
    patchy: bool


def named_term(label: str) -> tuple[int, ...] | None:
    """The attributes that a Templin-Hoffman name such as `l7_213` claims; None for other names."""
    match = re.fullmatch(r"[a-z]+[0-9]*_([0-9])([1-9a-z]*)", label.lower())
    if match is None or int(match[1]) != len(match[2]) or label[0] in "tT":
        return None
    return tuple(sorted(SYMBOLS.index(symbol) for symbol in match[2]))


def constrains_items(program: Program, definitions: Definitions) -> bool:
    """Whether most items' thresholds have equations or bounds, as those of plain classes do not."""
    held = definitions.keys() | {
        name for each in program.relations if each.operator != "=" for name in each.names
    }
    rows = program.thresholds
    return 2 * sum(any(slot.key in held for slot in row) for row in rows) > len(rows)


def read_meaning(
    program: Program,
    definitions: Definitions,
    notes: Annotations,
    q: QMatrix | None = None,
    hierarchy: Hierarchy | None = None,
) -> Meaning:
    """With `q`, the attributes are matched to its columns and the items take its names."""
    expander = Expander(definitions)
    items = [_item(program, j, expander) for j in range(len(program.setup.items))]
    if q is not None:
        q = aligned(q, notes.items, program.setup.items)
    names = notes.items if q is None or q.items[0] == "1" else q.items
    pairs = _ordered_cells(program, items, expander)
    evidence = _evidence(items, pairs, notes.profiles)
    plain = Meaning(names, (), np.zeros((program.setup.n_classes, 0), np.int8), None)
    if evidence is None or (
        not constrains_items(program, definitions)
        and q is None
        and notes.profiles is None
        and program.setup.n_classes < 4
    ):
        return plain
    proposals = [] if notes.profiles is None else [notes.profiles]
    if q is not None and len(q.attributes) <= 12:
        proposals += standard_orders((hierarchy or Hierarchy(q.attributes)).profiles())
    proposals = [each for each in proposals if len(each) == program.setup.n_classes]
    profiles, misfit = best_profiles(evidence, proposals)
    if misfit > max(0.4 * len(items), 2.5) or not profiles.shape[1]:
        return plain

    entries = np.zeros((len(items), profiles.shape[1]), dtype=np.int8)
    for row, item in zip(entries, items, strict=True):
        row[measured(item.of_class.tolist(), profiles)] = 1
    size = profiles.shape[1]
    attributes: Sequence[str] = [f"A{k + 1}" for k in range(size)]
    commented = (
        notes.profiles if notes.profiles is not None and notes.profiles.shape[1] == size else None
    )
    if q is not None and len(q.attributes) == size:
        order, attributes = matched(column_agreement(entries, q.entries)), q.attributes
    elif commented is not None:
        order = matched(column_agreement(profiles, commented))
        attributes = notes.attributes if len(notes.attributes) == size else attributes
    else:
        order = matched(_name_votes(items, profiles))
    return Meaning(
        names,
        tuple(attributes),
        profiles[:, order],
        QMatrix(names, tuple(attributes), entries[:, order]),
    )


def aligned(q: QMatrix, *spellings: Sequence[str]) -> QMatrix:
    """`q` in the order of the analysed items: by name if the names match, else as it is."""
    count = len(spellings[0])
    rows = {item.casefold(): row for row, item in enumerate(q.items)}
    for items in spellings:
        if all(item.casefold() in rows for item in items):
            return QMatrix(
                tuple(items), q.attributes, q.entries[[rows[item.casefold()] for item in items]]
            )
    if len(q.items) != count:
        raise InputError(f"The Q-matrix has {len(q.items)} items, but the syntax analyses {count}.")
    return q


def _name_votes(items: list[_Item], profiles: Ints) -> Floats:
    """How often a main effect's name gives an attribute each number. Names order, and no more."""
    votes = np.zeros((profiles.shape[1],) * 2)
    for item in items:
        for label in {label for form in item.forms for label in form}:
            term = named_term(label)
            if term is not None and len(term) == 1 and term[0] < len(votes):
                present = np.array([label in form for form in item.forms])[item.of_class] * (
                    not item.patchy
                )
                # An item with one attribute has no second main effect to be confused with.
                votes[(present == profiles.T).all(axis=1), term[0]] += (
                    5 if len(item.forms) == 2 else 1
                )
    return votes


def _item(program: Program, number: int, expander: Expander) -> _Item:
    cells: dict[Hashable, int] = {}
    forms: list[Affine] = []
    cell_of_key: dict[str, int] = {}
    for slot in {slot.key: slot for slot in program.thresholds[number]}.values():
        logit = minus(slot.expression)
        form = expander.affine(logit)
        form = (
            dict.fromkeys(expander.free(logit), 1.0) | {CONSTANT: np.nan} if form is None else form
        )
        key = frozenset((label, str(value)) for label, value in form.items())
        if key not in cells:
            cells[key] = len(forms)
            forms.append(form)
        cell_of_key[slot.key] = cells[key]
    bare = sum(key in forms[cell] for key, cell in cell_of_key.items())
    of_class = np.array([cell_of_key[slot.key] for slot in program.thresholds[number]])
    return _Item(forms, of_class, 0 < bare < len(cell_of_key) - bare + 1)


def _ordered_cells(
    program: Program, items: list[_Item], expander: Expander
) -> list[list[tuple[int, int]]]:
    """For each item, the (lower, upper) cells whose difference an inequality keeps positive."""
    rows: dict[str, list[Affine]] = {}
    for relation in program.relations:
        if relation.operator != "=" and (form := expander.affine(relation.slack)):
            for label in list(form)[:1]:
                rows.setdefault(label, []).append(form)
    found: list[list[tuple[int, int]]] = []
    for item in items:
        position = {frozenset(form.items()): cell for cell, form in enumerate(item.forms)}
        found.append([])
        for row in (
            row for label in {k for form in item.forms for k in form} for row in rows.get(label, [])
        ):
            for lower, form in enumerate(item.forms):
                raised = {k: v for k in form | row if (v := form.get(k, 0.0) + row.get(k, 0.0))}
                if (upper := position.get(frozenset(raised.items()))) is not None:
                    found[-1].append((lower, upper))
    return found


def _evidence(
    items: list[_Item], pairs: list[list[tuple[int, int]]], commented: Ints | None
) -> Evidence | None:
    """The sets of classes in which each effect is present, none holding the lowest class."""
    raw: list[Bools] = []
    n_classes = len(items[0].of_class)
    height, breadth, anchored = np.zeros((3, n_classes))
    for item, ordered in zip(items, pairs, strict=True):
        above = np.eye(len(item.forms), dtype=bool)
        for lower, upper in ordered:
            above[lower, upper] = True
            height += ((item.of_class == upper) * 1.0 - (item.of_class == lower)) * (
                not item.patchy
            )
        labels = list(dict.fromkeys(label for form in item.forms for label in form if label))
        table = np.array([[form.get(label, 0.0) for form in item.forms] for label in labels])
        if labels:
            breadth += np.array([len(form) for form in item.forms])[item.of_class]
        else:
            anchored += np.array([form.get(CONSTANT, 0.0) for form in item.forms])[item.of_class]
        if len(item.forms) == 2:
            sets = np.array([[True, False]]) ^ (len(item.forms[0]) <= len(item.forms[1]))
        elif np.count_nonzero(table) > len(labels):
            # Effect coding has every term in every cell, and shows the split by its sign.
            sets = np.where(table.all(axis=1, keepdims=True), table > 0, table != 0)
        else:
            for _ in range(len(item.forms).bit_length()):
                above = above @ above
            sets = above if ordered else above[:0]
        raw.append(sets[:, item.of_class])
    # Bare labels do not show which end is mastery. Fixed values do, and failing them comments.
    claimed = np.zeros(n_classes) if commented is None else commented.sum(axis=1)
    lowest = np.lexsort([claimed, anchored.round(6), breadth + height])[0]
    twins = identical_classes([item.of_class.tolist() for item in items])
    # Where one class is a copy of another, the one that is lost may be the lowest.
    turned = len(twins) != 1 or 2 * sum(splits[:, lowest].sum() for splits in raw) > sum(
        map(len, raw)
    )
    position: dict[bytes, int] = {}
    own = [
        [
            position.setdefault((each ^ (each[lowest] and turned)).tobytes(), len(position))
            for each in splits
            if each.any() and not each.all()
        ]
        for splits in raw
    ]
    if not position:
        return None
    shown = np.array([np.isin(np.arange(len(position)), each) for each in own])
    gates = np.array([len(item.forms) == 2 for item in items])
    return Evidence(
        np.array([np.frombuffer(split, bool) for split in position]),
        shown,
        gates,
        twins[0] if len(twins) == 1 else None,
    )
