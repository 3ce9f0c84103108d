"""Parameters that nothing determines, and start values that break a constraint."""

from collections.abc import Iterator

import numpy as np

from mplusgen.arrays import Floats
from mplusgen.audit.context import Context
from mplusgen.audit.edits import at_name, declared_in, new_text, redeclared, rewritten
from mplusgen.errors import ModelError, listed
from mplusgen.estimation.boundary import split_space
from mplusgen.model.blocks import Block, EquationBlock, FreeClasses
from mplusgen.model.model import Model
from mplusgen.mplus.syntax.source import Edit, Fault
from mplusgen.mplus.syntax.statements import Statement
from mplusgen.mplus.syntax.to_model import name_faults
from mplusgen.mplus.writer.start_values import block_starts


def parameter_faults(context: Context) -> Iterator[Fault]:
    program = context.program
    if remaining := name_faults(program, context.resolved):
        yield from remaining
        return
    try:
        model = context.parsed.model(context.meaning)
    except ModelError as error:
        yield program.document.headings["MODEL CONSTRAINT"].fault("undefined-equation", str(error))
        return
    idle = [
        model.labels[k]
        for block in model.blocks
        for k in block.parameters[~_jacobian(model, block).any(axis=0)]
    ]
    yield from _unused(context, idle)
    for block in model.blocks:
        if len(block.parameters) and len(block.cells) and not isinstance(block, FreeClasses):
            yield from list(_unidentified(context, model, block)) or _bad_starts(
                context, model, block
            )


def _jacobian(model: Model, block: Block) -> Floats:
    """At a point with nothing special about it. Class means count only against each other."""
    size = len(block.parameters)
    point = (
        block.inside + np.linspace(1e-4, 1e-3, size)
        if isinstance(block, EquationBlock)
        else np.zeros(size)
    )
    jacobian = np.nan_to_num(block.jacobians(point)[0])
    if (of_classes := block.cells >= model.n_cells).any():
        return np.asarray(jacobian - np.outer(of_classes, jacobian[of_classes].mean(axis=0)))
    return np.asarray(jacobian)


def _declaration(context: Context, label: str) -> Statement:
    program = context.program
    found = (
        next((each.statement for each in program.declared if each.label == label), None)
        or program.slots[label].statement
    )
    return at_name(context.source, found or program.setup.options["VARIABLE", "CLASSES"], label)


def _unused(context: Context, labels: list[str]) -> Iterator[Fault]:
    program, source = context.program, context.source
    statements = {
        each.statement.start: each.statement for each in program.declared if each.label in labels
    }
    for statement in statements.values():
        declared = declared_in(program, statement)
        own = [label for label in declared if label in labels]
        relations = [relation for relation in program.relations if set(own) & set(relation.names)]
        edits: list[Edit] = []
        if all(relation.operator != "=" for relation in relations):
            edits = redeclared(
                source, statement, {k: v for k, v in declared.items() if k not in own}
            )
            edits += [edit for each in relations for edit in rewritten(source, each.statement)]
        message = f"No threshold or class mean depends on {listed(own)}, so it is not identified."
        mend = "Remove it, or add it to the equations that should have it."
        yield at_name(source, statement, own[0]).fault(
            "unused-name", message, mend=mend, edits=edits
        )


def _unidentified(context: Context, model: Model, block: Block) -> Iterator[Fault]:
    jacobian = _jacobian(model, block)
    used = np.flatnonzero(np.abs(jacobian).sum(axis=0))
    flat = split_space(jacobian[:, used], np.eye(len(used)))[1]
    if tangled := [
        model.parameters[k] for k in block.parameters[used[np.abs(flat).sum(axis=1) > 1e-6]]
    ]:
        message = (
            f"{listed(each.label for each in tangled)} are not identified: the model depends on too"
            " few combinations of them."
        )
        place = _declaration(context, tangled[-1].label)
        yield place.fault(
            "unidentified",
            message,
            item=tangled[-1].item,
            mend=f"Remove or fix {flat.shape[1]} of them.",
        )


def _bad_starts(context: Context, model: Model, block: Block) -> list[Fault]:
    parameters = [model.parameters[k] for k in block.parameters]
    program = context.program
    new = {each.label for each in program.declared}
    if any(each.start is None and each.label not in new for each in parameters) and all(
        each.start is None for each in parameters
    ):
        return []
    values = np.array([0.5 if each.start is None else each.start for each in parameters])
    known = np.array([each.start is not None or each.label in new for each in parameters])
    given = np.array([each.start is not None for each in parameters])
    rows = np.nan_to_num(block.jacobians(values)[1], nan=1.0) != 0
    broken = (block.slack(values) <= 0) & ~rows[:, ~known].any(axis=1) & rows[:, given].any(axis=1)
    undefined = not np.isfinite(block.logits(values)).all()
    if not broken.any() and not undefined:
        return []
    involved = (
        rows[broken].any(axis=0) & given if broken.any() else np.ones(len(values), dtype=bool)
    )
    labels = [each.label for each, hit in zip(parameters, involved, strict=True) if hit]
    what = "leave a logarithm or root undefined" if undefined else "break an inequality"
    message = f"The start values of {listed(labels)} {what}" + (
        "." if given.all() else " (the default is 0.5)."
    )
    starts = block_starts(model, block, None)
    mend, edits = "Give start values that satisfy every inequality strictly.", []
    if starts is not None and all(each.label in new for each in parameters):
        better = dict(zip((each.label for each in parameters), starts.tolist(), strict=True))
        for statement in {
            d.statement.start: d.statement for d in program.declared if d.label in better
        }.values():
            declared = {k: better.get(k, v) for k, v in declared_in(program, statement).items()}
            mend = f"{new_text(declared)};"
            edits += redeclared(context.source, statement, declared)
    return [
        _declaration(context, labels[-1]).fault(
            "bad-start",
            message,
            "error" if given.any() else "warning",
            item=parameters[0].item,
            mend=mend,
            edits=edits,
            tolerated=True,
        )
    ]
