"""The model that the statements were found to state: profiles, Q-matrix, hierarchy and rules."""

from dataclasses import dataclass

import numpy as np

from mplusgen.audit.diagnosis import Examiner, Reading
from mplusgen.audit.reduced_rum import is_reduced_rum, sampled_link
from mplusgen.audit.shapes import same_span
from mplusgen.inputs.hierarchy_text import hierarchy_text
from mplusgen.model.hierarchy import Hierarchy
from mplusgen.model.links import IDENTITY, LOG
from mplusgen.model.qmatrix import QMatrix
from mplusgen.model.rules import digits, rule_named


@dataclass(frozen=True)
class Inferred:
    """A rule is its name, or None for one that has no name; `titles` describe them all."""

    q: QMatrix
    profiles: tuple[str, ...]
    hierarchy: list[str]
    rules: tuple[str | None, ...]
    titles: tuple[str, ...]
    structure: str
    monotone: bool


def _commented_gate(examiner: Examiner, reading: Reading) -> tuple[tuple[int, ...], str] | None:
    """A hierarchy hides some attributes of a DINA or DINO item, which its comment may give."""
    shape, wanted = reading.shape, examiner.aim.commented(reading.unit)
    if (
        not wanted
        or not set(wanted) > set(shape.groups.attributes)
        or np.isnan(reading.table).any()
    ):
        return None
    held = examiner.classes.profiles[:, wanted]
    for rule, gate in (("dina", held.all(axis=1)), ("dino", held.any(axis=1))):
        if same_span(shape.by_class(), np.column_stack([gate, ~gate]).astype(float)):
            return wanted, rule
    return None


def rule_of(examiner: Examiner, reading: Reading) -> str | None:
    if gate := _commented_gate(examiner, reading):
        return gate[1]
    if is_reduced_rum(examiner, reading) or np.isnan(reading.table).any():
        link = sampled_link(examiner, reading)
        return (
            "acdm"
            if link is IDENTITY
            else "rrum"
            if link is LOG or is_reduced_rum(examiner, reading)
            else None
        )
    rule = reading.shape.rule
    if reading.unit.link is IDENTITY:
        return {"crum": "acdm", "lcdm": "gdina", "dina": "dina", "dino": "dino"}.get(rule or "")
    return rule


def rule_title(examiner: Examiner, reading: Reading) -> str:
    if len(reading.shape.table) == 1 and not np.isnan(reading.table).any():
        return "an intercept alone"
    if not reading.table.any():
        return "fixed values"
    rule = rule_of(examiner, reading)
    return (
        rule_named(rule).title
        if rule
        else "a reduced LCDM"
        if reading.shape.regular
        else "no known rule"
    )


def inferred(examiner: Examiner, readings: list[Reading]) -> Inferred:
    meaning, classes = examiner.context.meaning, examiner.classes
    *items, means = readings
    entries = np.zeros((len(items), len(meaning.attributes)), dtype=np.int8)
    for row, reading in zip(entries, items, strict=True):
        by_labels = np.isnan(reading.table).any()
        groups = (
            classes.grouping(np.array([reading.used.index(k) for k in reading.labels]))
            if by_labels
            else reading.shape.groups
        )
        gate = _commented_gate(examiner, reading)
        row[list(gate[0] if gate else groups.attributes)] = 1
    real = examiner.context.real
    groups, present = means.shape.groups, means.shape.present
    highest = int(groups.order[present].max(initial=0))
    structure = "reduced log-linear"
    if means.shape.rank >= sum(real) - 1:
        structure = "saturated"
    elif highest and np.array_equal(present[1:], groups.order[1:] <= highest):
        structure = "independent" if highest == 1 else f"loglinear:{highest}"
    return Inferred(
        q=QMatrix(meaning.items, meaning.attributes, entries),
        profiles=tuple(map(digits, classes.profiles)),
        hierarchy=hierarchy_text(Hierarchy.of_profiles(meaning.attributes, classes.profiles[real])),
        rules=tuple(rule_of(examiner, each) for each in items),
        titles=tuple(rule_title(examiner, each) for each in items),
        structure=structure,
        monotone=examiner.ordered_share >= 0.5,
    )
