"""Examines every item and the class means, and says what concerns the model as a whole."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mplusgen.arrays import Ints
from mplusgen.audit.context import Context, lattice
from mplusgen.audit.diagnosis import Examiner, Reading
from mplusgen.audit.edits import appended, block_of, merged, rewritten
from mplusgen.audit.intention import unit_intention_fault
from mplusgen.audit.item_faults import anchor, item_name, mend_faults, naming_faults
from mplusgen.audit.reduced_rum import is_reduced_rum, reduced_rum_faults, sampled_link, unchecked
from mplusgen.audit.shapes import rank
from mplusgen.audit.summary import Inferred, inferred, rule_of
from mplusgen.errors import listed
from mplusgen.model.expression import Name, minus, names, render, total
from mplusgen.model.formulas import bound
from mplusgen.model.profile_search import identical_classes
from mplusgen.model.rules import digits
from mplusgen.mplus.syntax.profiles import named_term
from mplusgen.mplus.syntax.source import Fault


@dataclass(frozen=True)
class Examination:
    """`inferred` is the model once `faults` are mended; `cost` is how much was wrong with it."""

    faults: list[Fault]
    inferred: Inferred | None
    cost: float


def examine(context: Context) -> Examination:
    meaning, place = context.meaning, context.program.setup.options["VARIABLE", "CLASSES"]
    if not meaning.attributes:
        message = (
            "The statements show no attributes, so these are plain latent classes, named by number."
        )
        return Examination(
            [place.fault("no-attributes", message, "note")],
            None,
            0.0,
        )
    profiles = _distinct_profiles(context)
    if identical_classes(profiles.T.tolist()) and len(lattice(meaning.attributes, profiles)[1]):
        message = (
            "No item tells some classes apart, so their profiles cannot be inferred, and the items "
            "were not checked."
        )
        mend = "Give each class's profile in a comment on its heading: %c#1% ! 000"
        return Examination(
            [place.fault("unknown-profiles", message, "warning", mend=mend)], None, 0.0
        )
    examiner = Examiner(context, profiles)
    readings = [examiner.best(unit) for unit in examiner.units]
    faults = [fault for reading in readings for fault in _unit_faults(examiner, reading)]
    labels = [[slot.key for slot in row] for row in context.program.thresholds]
    for pair in identical_classes(labels):
        own = [
            [
                f
                for f in faults
                if f.finding.latent_class == k + 1 and f.finding.code == "wrong-label"
            ]
            for k in pair
        ]
        wrong = int(len(own[1]) > len(own[0]))
        # One wrong label can be all that told two classes apart, and is then the better finding.
        if len(own[wrong]) > 1 or np.array_equal(*examiner.classes.profiles[list(pair)]):
            twin = merged(_twin_fault(examiner, pair[wrong], pair[1 - wrong]), own[wrong])
            faults = [twin, *(f for f in faults if f not in own[wrong])]
    faults += [*_order_overall(examiner, readings), *_remarks(examiner, readings)]
    cost = sum({"error": 1.0, "warning": 0.01, "note": 0.0}[f.finding.severity] for f in faults)
    cost += sum(len(each.unused) for each in readings)
    cost += 0.1 * math.fsum(each.cost for each in readings if each.cost > 0.9)
    return Examination(list(dict.fromkeys(faults)), inferred(examiner, readings), cost)


def reference_faults(context: Context) -> Iterator[Fault]:
    """Where each class mean builds on a derived intercept, a slip in that shows in all of them."""
    program, defining = context.program, context.resolved.defining
    rights = [
        set(names(defining[slot.key].right)) for slot in program.means if slot.key in defining
    ]
    common = set.intersection(*rights) & defining.keys() if len(rights) > 1 else set()
    usual = context.meaning.attributes and context.meaning.profiles[-1].all()
    for intercept in common - context.tied if usual else ():
        statement = defining[intercept].statement
        used = set(names(defining[intercept].right)).union(*rights) - {intercept}
        terms = [each.label for each in program.declared if each.label in used]
        if context.full.affine(Name(intercept)) == dict.fromkeys(terms, -1.0):
            continue
        text = f"{intercept}={render(minus(total(terms)))}"
        edits = rewritten(context.source, statement, text)
        if examine(context.edited(edits)).cost <= examine(context).cost:
            forms = [context.full.affine(slot.expression) or {} for slot in program.means]
            saturated = rank(
                np.array([[form.get(k, 0.0) for k in terms] for form in forms])
            ) == len(forms)
            message = (
                f"{intercept} is not minus the sum of all the other terms, as the last class's mean"
                " of 0 requires."
            )
            yield statement.fault(
                "wrong-class-mean",
                message,
                "warning" if saturated else "error",
                mend=f"{text};",
                edits=edits,
            )


def _distinct_profiles(context: Context) -> Ints:
    """The profiles, with the later of two twins given the one profile that is lacking."""
    profiles = context.meaning.profiles.copy()
    twins, lacking = (
        identical_classes(profiles.T.tolist()),
        lattice(context.meaning.attributes, profiles)[1],
    )
    if len(twins) == len(lacking) == 1:
        profiles[twins[0][0]] = lacking[0]
    return profiles


def _twin_fault(examiner: Examiner, wrong: int, right: int) -> Fault:
    program, profiles = examiner.context.program, examiner.classes.profiles
    block = block_of(program, wrong + 1)
    same, own = digits(profiles[right]), digits(profiles[wrong])
    mend = (
        "Give it the labels of its own profile, or remove it."
        if own == same
        else f"Give it the labels of profile {own}, which no class has."
    )
    place = block[0] if block else program.setup.options["VARIABLE", "CLASSES"]
    return place.fault(
        "duplicate-profile",
        f"Classes {right + 1} and {wrong + 1} both have the thresholds of profile {same}.",
        latent_class=wrong + 1,
        mend=mend,
    )


def _unit_faults(examiner: Examiner, reading: Reading) -> Iterator[Fault]:
    unit = reading.unit
    if np.isnan(reading.table).any() or len(reading.edited) > max(2, len(reading.used) / 2):
        written = examiner.as_written(unit)
        if unit.item is None or sampled_link(examiner, written) is None:
            yield unchecked(examiner, written)
        return
    twins = [label for label, times in Counter(reading.labels).items() if times > 1]
    if unit.item is None and twins and twins[0] not in examiner.context.resolved.defining:
        yield _equal_means(examiner, reading)
        return
    if not reading.shape.regular and (unit.item is not None or examiner.context.real.all()):
        yield unchecked(examiner, reading)
        return
    if not reading.intended:
        yield unit_intention_fault(examiner, reading)
        return
    mends = list(mend_faults(examiner, reading))
    yield from mends
    if is_reduced_rum(examiner, reading):
        yield from reduced_rum_faults(examiner, reading)
    if not mends:
        yield from naming_faults(examiner, reading)


def _equal_means(examiner: Examiner, reading: Reading) -> Fault:
    program, labels = examiner.context.program, reading.labels
    twins = [k for k, label in enumerate(labels) if labels.count(label) > 1]
    wrong = next((k for k in twins if not labels[k].endswith(str(k + 1))), twins[-1])
    place = program.means[wrong].statement or anchor(examiner, reading.unit)
    text = f"[{program.setup.class_name}#{wrong + 1}]"
    message = (
        f"Classes {listed(k + 1 for k in twins)} share the label {labels[wrong]}, which forces them"
        " to be equally large."
    )
    edits = (
        rewritten(examiner.context.source, place, text)
        if place.node.mentions[0].span.last is None and len(place.node.mentions) == 1
        else []
    )
    return place.fault(
        "wrong-class-mean", message, latent_class=wrong + 1, mend=f"{text};", edits=edits
    )


def _order_overall(examiner: Examiner, readings: list[Reading]) -> Iterator[Fault]:
    """Order constraints that are absent or unwanted throughout are one decision, so one finding."""
    context, share = examiner.context, examiner.ordered_share
    items = [each for each in readings if each.order is not None]
    place = context.program.document.headings.get("MODEL CONSTRAINT") or anchor(
        examiner, items[0].unit
    )
    kept = [relation.statement for each in items if each.order for relation in each.order.kept]
    if share >= 0.5 and context.monotone is False and kept:
        edits = [edit for statement in kept for edit in rewritten(context.source, statement)]
        yield kept[0].fault(
            "needless-constraint",
            "The syntax has order constraints, but none are intended.",
            mend="Remove them all.",
            edits=edits,
        )
    if share >= 0.5 or context.monotone is False or not any(each.shape.rank for each in items):
        return
    message = (
        f"{'Most items have' if share else 'The model has'} no order constraints, so mastery may "
        "lower the chance of a right answer, and classes may switch."
    )
    edits = []
    for reading in items if context.monotone and context.program.relations else []:
        order = examiner.order(reading.unit, reading.shape, monotone=True)
        texts = [str(bound(order.columns[:-1], row[:-1], row[-1])) for row in order.missing]
        edits += (
            appended(context.source, anchor(examiner, reading.unit, last=True), *texts)
            if texts and reading.intended
            else []
        )
    yield (kept[0] if kept else place).fault(
        "few-order-constraints" if kept else "no-order-constraints",
        message,
        "error" if context.monotone else "warning",
        mend="Add them, unless that is intended (--no-monotone).",
        edits=edits,
        tolerated=True,
    )


def _remarks(examiner: Examiner, readings: list[Reading]) -> Iterator[Fault]:
    context = examiner.context
    items = [each for each in readings[:-1] if each.intended and not np.isnan(each.table).any()]
    for reading in items:
        unit, shape = reading.unit, reading.shape
        place, item = anchor(examiner, unit), item_name(examiner, unit)
        if len(shape.table) == 1 and shape.rank:
            yield place.fault(
                "intercept-only",
                "The item has an intercept alone, so it measures no attribute.",
                "note",
                item=item,
            )
        elif (
            shape.regular
            and (len(reading.used) > len(shape.table) or rule_of(examiner, reading) is None)
            and shape.rank
        ):
            yield place.fault(
                "reduced-item", "The item leaves out or ties some of its terms.", "note", item=item
            )
    intercepts = [
        column[0]
        for each in items
        for name, column in zip(each.unit.parameters, each.table.T, strict=True)
        if named_term(name) == ()
    ]
    if intercepts and np.mean(np.array(intercepts) < 0) > 0.5:
        message = (
            "The equations lack their minus sign: Mplus models the chance of a 0, so these "
            "estimates are of wrong answers, and masters may pass for non-masters."
        )
        yield anchor(examiner, items[0].unit).fault(
            "reversed-signs",
            message,
            "warning",
            mend="Write each threshold as minus its sum of terms.",
        )
        return
    commented, profiles = context.annotations.profiles, examiner.classes.profiles
    if (
        commented is not None
        and commented.shape == profiles.shape
        and sorted(c.tobytes() for c in commented.T) != sorted(c.tobytes() for c in profiles.T)
    ):
        wrong = int(np.flatnonzero((commented != profiles).any(axis=1))[0])
        if block := block_of(context.program, wrong + 1):
            message = (
                "The comment gives this class another profile than its labels do, which is "
                f"{digits(profiles[wrong])}."
            )
            yield block[0].fault(
                "misleading-comment",
                message,
                "warning",
                latent_class=wrong + 1,
                mend="Correct the comment.",
            )
