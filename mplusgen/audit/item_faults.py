"""Words a diagnosis as findings, each with the edits that mend it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from mplusgen.arrays import Floats
from mplusgen.audit.diagnosis import Examiner, Reading
from mplusgen.audit.edits import appended, at_name, relabelled, rewritten
from mplusgen.audit.shapes import same_span
from mplusgen.audit.units import Unit
from mplusgen.errors import listed
from mplusgen.model.algebra import from_affine
from mplusgen.model.expression import minus, render
from mplusgen.model.formulas import bound, log_odds_against, tidy_sum
from mplusgen.model.links import IDENTITY, LOGIT
from mplusgen.model.rules import digits
from mplusgen.mplus.syntax.profiles import named_term
from mplusgen.mplus.syntax.source import Fault
from mplusgen.mplus.syntax.statements import Statement


def anchor(examiner: Examiner, unit: Unit, last: bool = False) -> Statement:
    """The unit's first equation (or last statement), or failing that its first label."""
    program, defining = examiner.context.program, examiner.context.resolved.defining
    equations = [
        defining[label].statement
        for label in unit.forms
        if label in defining and label not in unit.foreign
    ]
    if last and program.relations:
        return (unit.last or program.relations[-1]).statement
    if equations:
        return min(equations, key=lambda each: each.start)
    slots = program.means if unit.item is None else program.thresholds[unit.item]
    return next(
        (slot.statement for slot in slots if slot.statement),
        program.setup.options["VARIABLE", "CLASSES"],
    )


def item_name(examiner: Examiner, unit: Unit) -> str | None:
    return None if unit.item is None else examiner.context.meaning.items[unit.item]


def mend_faults(examiner: Examiner, reading: Reading) -> Iterator[Fault]:
    """The edits of `reading`. Where they would leave the model as it is, they are only warnings."""
    unit = reading.unit
    changes = _changes(examiner, reading)
    if changes and _same_model(examiner, reading):
        if any(named_term(name) for name in unit.parameters):
            note = " The model is the same, but the estimates are not what their names say."
            yield from (
                Fault(replace(f.finding, severity="warning", message=f.finding.message + note))
                for f in changes
            )
        return
    if changes and reading.rival and (others := _changes(examiner, reading.rival)):
        other, first = others[0].finding, changes[0].finding
        note = f" Or else line {other.line} should read {other.mend} Give --q to settle which."
        yield Fault(replace(first, message=first.message + note))
        return
    yield from changes
    yield from _order_faults(examiner, reading)
    defining = examiner.context.resolved.defining
    for label in unit.spare:
        if label not in reading.used and label in defining:
            statement = defining[label].statement
            message = f"{label} has an equation, but it is in no class and not declared with NEW."
            yield statement.fault(
                "undefined-name",
                message,
                item=item_name(examiner, unit),
                mend="Remove the equation.",
                edits=rewritten(examiner.context.source, statement),
            )


def _changes(examiner: Examiner, reading: Reading) -> list[Fault]:
    return [*_label_faults(examiner, reading), *_equation_faults(examiner, reading)]


def _same_model(examiner: Examiner, mended: Reading) -> bool:
    unit = mended.unit
    written = examiner.as_written(unit)
    # Tied terms are not free, so equal spans say nothing of them.
    if np.isnan(written.table).any() or examiner.context.tied & set(unit.parameters):
        return False
    identified = written.shape.rank == np.sum(written.table.any(axis=0)) and not written.unused
    sound = set(unit.spare) <= set(written.used) and (
        written.order is None or written.order.cost < 1
    )
    return bool(
        identified and sound and same_span(written.shape.by_class(), mended.shape.by_class())
    )


def _profile(examiner: Examiner, latent_class: int) -> str:
    return digits(examiner.classes.profiles[latent_class])


def _label_faults(examiner: Examiner, reading: Reading) -> Iterator[Fault]:
    unit, program = reading.unit, examiner.context.program
    for latent_class, (old, new) in enumerate(zip(unit.labels, reading.labels, strict=True)):
        if old == new:
            continue
        statement, text, edits = relabelled(program, unit.item, latent_class, new)
        labelled = old in program.slots and program.slots[old].named
        what = "mean" if unit.item is None else "threshold"
        has = f"is labelled {old}" if labelled else "has no label"
        message = (
            f"The {what} of class {latent_class + 1} (profile {_profile(examiner, latent_class)}) "
            f"{has}, but that profile calls for {new}."
        )
        yield (statement or anchor(examiner, unit)).fault(
            "wrong-label" if labelled else "missing-label",
            message,
            item=item_name(examiner, unit),
            latent_class=latent_class + 1,
            mend=f"{text};",
            edits=edits,
        )


def _equation(unit: Unit, label: str, row: Floats) -> str:
    form = {name: float(value) for name, value in zip(unit.parameters, row, strict=True) if value}
    if unit.item is None:
        return f"{label}={render(tidy_sum(form))}"
    threshold = log_odds_against if unit.link is IDENTITY else minus
    return f"{label}={render(threshold(from_affine(form)))}"


def _equation_faults(examiner: Examiner, reading: Reading) -> Iterator[Fault]:
    unit, context = reading.unit, examiner.context
    for label in reading.edited:
        row, latent_class = reading.table[reading.used.index(label)], reading.labels.index(label)
        text, form = _equation(unit, label, row), unit.forms[label]
        details: dict[str, Any] = {
            "item": item_name(examiner, unit),
            "latent_class": latent_class + 1,
            "mend": f"{text};",
        }
        whose = f"{label} (profile {_profile(examiner, latent_class)})"
        if (relation := context.resolved.defining.get(label)) is None:
            earlier = [
                context.resolved.defining[k].statement
                for k in reading.used[: reading.used.index(label)]
                if k in context.resolved.defining
            ]
            place = earlier[-1] if earlier else anchor(examiner, unit)
            message = f"{whose} has no equation, so it is estimated freely."
            yield place.fault(
                "missing-equation", message, edits=appended(context.source, place, text), **details
            )
            continue
        wanted = dict(zip(unit.parameters, row, strict=True))
        differing = {
            name: (form or {}).get(name, 0.0)
            for name in wanted
            if (form or {}).get(name, 0.0) != wanted[name]
        }
        kinds = {
            "wrong-sign": [name for name, was in differing.items() if was == -wanted[name]],
            "missing-term": [name for name, was in differing.items() if not was],
            "extra-term": [name for name, was in differing.items() if was and was != -wanted[name]],
        }
        words = {
            "wrong-sign": "has the wrong sign on",
            "missing-term": "lacks",
            "extra-term": "has one term too many in",
        }
        found = {code: names for code, names in kinds.items() if names and form is not None}
        code = (
            "wrong-class-mean"
            if unit.item is None
            else next(iter(found))
            if len(found) == 1
            else "wrong-term"
        )
        problem = " and ".join(f"{words[kind]} {listed(names)}" for kind, names in found.items())
        statement = at_name(
            context.source,
            relation.statement,
            next(iter(kinds["extra-term"] + kinds["wrong-sign"]), None),
        )
        message = f"The equation of {whose} {problem or 'is not of the form of the others'}."
        yield statement.fault(
            code, message, edits=rewritten(context.source, statement, text), **details
        )


def _order_faults(examiner: Examiner, reading: Reading) -> Iterator[Fault]:
    order, unit, source = reading.order, reading.unit, examiner.context.source
    if order is None:
        return
    item = item_name(examiner, unit)

    def text(row: Floats) -> str:
        return str(bound(order.columns[:-1], row[:-1], row[-1]))

    for relation, row, reverse in order.replaced:
        code = "reversed-constraint" if reverse else "wrong-constraint"
        message = (
            "This inequality points the wrong way."
            if reverse
            else (
                "This is not the constraint that keeps the item's probabilities in order: "
                f"{text(row)} is missing."
            )
        )
        statement = relation.statement
        yield statement.fault(
            code,
            message,
            item=item,
            mend=f"{text(row)};",
            edits=rewritten(source, statement, text(row)),
        )
    if order.missing:
        texts = [text(row) for row in order.missing]
        place = anchor(examiner, unit, last=True)
        message = (
            f"The item lacks {listed(texts)}, so mastering an attribute may lower the chance of a "
            "right answer."
        )
        yield place.fault(
            "missing-constraint",
            message,
            item=item,
            mend=" ".join(f"{t};" for t in texts),
            edits=appended(source, place, *texts),
        )
    unwanted = (
        order.kept if examiner.context.monotone is False and examiner.ordered_share < 0.5 else []
    )
    curved = unit.curved if examiner.link_of(unit, reading.shape) is LOGIT else []
    for relation in [*order.needless, *unwanted, *curved]:
        message = (
            "The model's order does not call for this inequality, and it restricts the estimates."
        )
        yield relation.statement.fault(
            "needless-constraint",
            message,
            item=item,
            mend="Remove it.",
            edits=rewritten(source, relation.statement),
        )
    for relation in (each for each in order.redundant if not unit.shared & set(each.names)):
        yield relation.statement.fault(
            "redundant-constraint",
            "The other inequalities already imply this one.",
            "warning",
            item=item,
            mend="Remove it.",
        )


def naming_faults(examiner: Examiner, reading: Reading) -> Iterator[Fault]:
    """Names that say one term while their parameters are another."""
    unit, shape, context = reading.unit, reading.shape, examiner.context
    if not reading.misnamed or examiner.names_fit < 0.5:
        return
    attributes = context.meaning.attributes
    claims = []
    for name in reading.misnamed:
        term = shape.groups.patterns[np.argmax(shape.effects[:, unit.parameters.index(name)])]
        held = " x ".join(compress(attributes, term)) or "no attribute"
        claims.append(f"{name} is the term in {held}" if shape.usual else f"{name} is not its term")
    uses = [
        context.resolved.defining[k].statement
        for k in reading.used
        if k in context.resolved.defining and reading.misnamed[0] in (unit.forms[k] or ())
    ]
    what = "These names are swapped" if len(claims) == 2 else "A name misleads"
    message = f"{what}: {listed(claims)}."
    mend = "Rename them, and read their estimates accordingly. The model itself is sound."
    yield min(uses, key=lambda each: each.start, default=anchor(examiner, unit)).fault(
        "misleading-name", message, "warning", item=item_name(examiner, unit), mend=mend
    )
