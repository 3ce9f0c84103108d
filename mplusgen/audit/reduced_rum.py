"""Checks non-linear items by their values: Reduced RUM interactions, its bound, its π* and r*."""

import re
from collections.abc import Iterator

import numpy as np

from mplusgen.arrays import Floats
from mplusgen.audit.diagnosis import Examiner, Reading
from mplusgen.audit.edits import appended, rewritten
from mplusgen.audit.item_faults import anchor, item_name
from mplusgen.model.algebra import evaluate
from mplusgen.model.expression import Expr, Name, inline, minus, names, render
from mplusgen.model.formulas import Bound, formulas
from mplusgen.model.labels import term_labels
from mplusgen.model.links import IDENTITY, LOG, Link
from mplusgen.model.nonlinear import linear_form, sample
from mplusgen.model.rules import RULES, ItemDesign, positions
from mplusgen.mplus.syntax.source import Fault

_DRAWS = 400


def sampled_link(examiner: Examiner, reading: Reading) -> Link | None:
    """The scale on which the item, as written, has just one effect for each attribute."""
    context = examiner.context
    logits: list[Expr] = [minus(Name(label)) for label in reading.used]
    if not all(label in context.program.slots for label in reading.used):
        return None
    free = list({name: None for each in logits for name in context.full.free(each)})
    _, values, slack = sample(free, np.full(len(free), 0.5), context.resolved.definitions, logits)
    form = linear_form(values, slack, len(free))
    if form is None:
        return None
    of_class = np.array([reading.used.index(label) for label in reading.labels])
    groups = examiner.classes.grouping(of_class)
    by_group = np.zeros((len(groups.patterns), form.design.shape[1] + 1))
    by_group[groups.of_class] = np.column_stack([form.design, form.offset])[of_class]
    return (
        form.link
        if np.abs((groups.inverse @ by_group)[groups.order > 1]).max(initial=0.0) < 1e-6
        else None
    )


def reduced_rum_faults(examiner: Examiner, reading: Reading) -> Iterator[Fault]:
    context, unit, shape = examiner.context, reading.unit, reading.shape
    source, defining = context.source, context.resolved.defining
    item = item_name(examiner, unit)
    design = ItemDesign(RULES["rrum"], shape.groups.attributes, examiner.classes.hierarchy)
    if not (
        shape.usual and shape.present.all() and np.array_equal(design.groups, shape.groups.patterns)
    ):
        if sampled_link(examiner, reading) is None:
            yield unchecked(examiner, reading)
        return
    # Our own equations, in the author's names. The marks keep the two sets of names apart.
    ours = formulas(design, 0, monotone=True)
    theirs = dict(
        zip(
            term_labels("l0", positions(design.groups)),
            (unit.parameters[k] for k in shape.effects.argmax(axis=1)),
            strict=True,
        )
    )
    helpers = {label: each for label, each in ours.derived.items() if label not in theirs}

    def in_their_names(expression: Expr) -> Expr:
        marked = inline(
            inline(expression, helpers), {label: Name(f"?{name}") for label, name in theirs.items()}
        )
        return inline(marked, {f"?{name}": Name(name) for name in theirs.values()})

    random = np.random.default_rng(0)
    free = {
        label: random.uniform(0.05, 3, _DRAWS) * random.uniform(0, 1, _DRAWS) for label in ours.free
    }
    free[ours.free[0]] = random.uniform(-1.5 * len(ours.free), 1, _DRAWS)
    true = free | dict(
        zip(
            ours.derived, evaluate([Name(k) for k in ours.derived], free, ours.derived), strict=True
        )
    )
    given = {name: true[label] for label, name in theirs.items()}
    inside = np.all([np.isfinite(each) for each in true.values()], axis=0)

    def value(expression: Expr, **overrides: Floats) -> Floats:
        others = dict.fromkeys(context.full.free(expression), 0.5)
        return np.broadcast_to(
            evaluate([expression], others | given | overrides, context.resolved.definitions)[0],
            _DRAWS,
        )

    def agrees(a: Floats, b: Floats) -> bool:
        return bool(np.allclose(a[inside], b[inside], rtol=1e-7, atol=1e-7))

    tied = [label for label in ours.derived if label in theirs]
    wrong = [
        k
        for k in tied
        if theirs[k] not in defining or not agrees(value(defining[theirs[k]].right), true[k])
    ]
    if wrong and sampled_link(examiner, reading) is IDENTITY:
        return
    aside = [
        name
        for name in context.tied - set(theirs.values())
        if name in defining and set(context.full.free(Name(name))) & set(given)
    ]
    mended: dict[str, Floats] = {}
    for name in sorted(aside, key=lambda each: defining[each].statement.start):
        if any(agrees(value(Name(name), **mended), true[label]) for label in helpers):
            continue
        users = [
            k for k in tied if theirs[k] in defining and name in names(defining[theirs[k]].right)
        ]
        fixes = [
            h
            for h in helpers
            if set(users) & set(wrong)
            and all(
                agrees(value(defining[theirs[k]].right, **mended | {name: true[h]}), true[k])
                for k in users
            )
        ]
        statement = defining[name].statement
        if fixes:
            mended[name] = true[fixes[0]]
            wrong = [k for k in wrong if k not in users]
            text = f"{name}={render(in_their_names(helpers[fixes[0]]))}"
            message = (
                f"{name} is not the attribute's r*, so the interactions that use it are not the "
                "Reduced RUM's."
            )
            yield statement.fault(
                "wrong-interaction",
                message,
                item=item,
                mend=f"{text};",
                edits=rewritten(source, statement, text),
            )
        elif not users and re.match(r"(pi|r)(star)?_?[0-9]", name, re.IGNORECASE):
            message = (
                f"{name} is neither the item's pi* nor one of its r*. The model is the same, but "
                "this estimate misleads."
            )
            yield statement.fault(
                "misleading-name",
                message,
                "warning",
                item=item,
                mend=f"pi* is {render(in_their_names(helpers['pi0']))}",
            )
    last = anchor(examiner, unit, last=True)
    for label in wrong:
        name = theirs[label]
        text = f"{name}={render(in_their_names(ours.derived[label]))}"
        if name in defining:
            place, message = (
                defining[name].statement,
                f"{name} is not the interaction that the Reduced RUM implies.",
            )
            yield place.fault(
                "wrong-interaction",
                message,
                item=item,
                mend=f"{text};",
                edits=rewritten(source, place, text),
            )
        else:
            place, message = (
                anchor(examiner, unit),
                f"{name} has no equation, but the Reduced RUM has no free interaction.",
            )
            yield place.fault(
                "missing-equation",
                message,
                item=item,
                mend=f"{text};",
                edits=appended(source, place, text),
            )

    upper = [
        Bound(theirs[each.label], in_their_names(each.limit), True)
        for each in ours.bounds
        if each.upper
    ]
    holds = {relation: value(relation.slack, **mended) for relation in unit.curved}
    below_one = true["pi0"] < 1
    right = [
        r
        for r, slack in holds.items()
        if np.all((slack > 0) == below_one)
        or (np.all(slack[below_one] > 0) and not np.any(slack[~below_one] > 0))
    ]
    harmless = [
        r for r, slack in holds.items() if np.all(slack[below_one] > 0) and len(r.names) == 1
    ]
    texts = [] if right else list(map(str, upper))
    for relation in (each for each in unit.curved if each not in right and each not in harmless):
        message = "This is not the bound that keeps the Reduced RUM's pi* below 1."
        mend = f"{texts[0]};" if texts else "Remove it."
        yield relation.statement.fault(
            "wrong-bound",
            message,
            item=item,
            mend=mend,
            edits=rewritten(source, relation.statement, *texts),
        )
        texts = []
    if texts and examiner.monotone:
        message = (
            "The Reduced RUM's upper bound is missing, so pi* may pass 1, where the logarithms "
            "fail."
        )
        yield last.fault(
            "missing-bound",
            message,
            item=item,
            mend=f"{texts[0]};",
            edits=appended(source, last, *texts),
        )


def unchecked(examiner: Examiner, reading: Reading) -> Fault:
    """For equations that follow no known rule, and that no small edit would make follow one."""
    what = (
        "class means follow no log-linear model"
        if reading.unit.item is None
        else "item's thresholds follow no known rule"
    )
    return anchor(examiner, reading.unit).fault(
        "unknown-rule",
        f"The {what}, and no small edit would make them. They were not checked further.",
        "warning" if examiner.context.rules is None else "error",
        item=item_name(examiner, reading.unit),
        mend="Compare them with what `mplusgen generate` writes.",
    )


def is_reduced_rum(examiner: Examiner, reading: Reading) -> bool:
    return reading.unit.item is not None and examiner.link_of(reading.unit, reading.shape) is LOG
