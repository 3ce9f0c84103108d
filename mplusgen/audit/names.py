"""Undefined, duplicate and mistyped names."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher

from mplusgen.audit.context import Context
from mplusgen.audit.edits import (
    at_name,
    declaring,
    new_text,
    redeclared,
    renamed,
    rewritten,
    statements_text,
)
from mplusgen.audit.examination import examine
from mplusgen.audit.label_owners import spare_labels, stem
from mplusgen.errors import listed
from mplusgen.model.expression import names
from mplusgen.model.from_equations import components
from mplusgen.mplus.syntax.records import Declared, Program, Relation
from mplusgen.mplus.syntax.source import Edit, Fault
from mplusgen.mplus.syntax.statements import Statement

_MOST_TRIALS = 12


def _best(context: Context, options: list[Fault]) -> Fault:
    """Of several explanations, the one whose mend leaves the least wrong."""
    if len(options) == 1:
        return options[0]
    scored = []
    for option in options[:_MOST_TRIALS]:
        scored.append((examine(context.edited(option.edits)).cost, option))
        if not scored[-1][0]:
            break
    return min(scored, key=lambda each: each[0])[1]


def left_side_faults(context: Context) -> Iterator[Fault]:
    """A mistyped label on the left of an equation leaves one threshold or mean without its own."""
    program, defining = context.program, context.resolved.defining
    spare = spare_labels(context)
    twice = {r.defines for r in context.resolved.implicit if r.defines in program.slots}
    doubled = [r for r in program.relations if r.defines in twice]
    for number, row in enumerate([*program.thresholds, program.means]):
        labels = [key for key, slot in program.rows[number].items() if slot.named]
        bare = [label for label in labels if label not in defining]
        if len(bare) != 1 or len(labels) < 2:
            continue
        suspects = [r for r in doubled if r.defines in labels or _close(context, r, labels)]
        # A label in one class alone, and out of sequence, is a likelier slip than the equation.
        regular = {f"{stem(labels[0])}{n}".lower() for n in range(1, len(labels) + 1)}
        if sum(slot.key == bare[0] for slot in row) > 1 or bare[0].lower() in regular:
            suspects += [defining[label] for label in spare[number] if label in defining]
        options = [
            r.statement.fault(
                "wrong-left-side",
                f"{bare[0]} has no equation, while {r.defines} has "
                f"{'two' if r.defines in twice else 'one but is in no class'}.",
                mend=f"Write {bare[0]} on the left.",
                item=(
                    context.annotations.items[number] if number < len(program.thresholds) else None
                ),
                edits=renamed(r.statement, r.defines or "", bare[0], slice(1)),
            )
            for r in suspects
        ]
        if options:
            yield _best(context, options)


def _close(context: Context, relation: Relation, labels: list[str]) -> bool:
    """Whether an equation's right side shares a parameter with the equations of `labels`."""
    defining = context.resolved.defining
    return any(
        set(names(relation.right)) & set(names(defining[k].right)) for k in labels if k in defining
    )


def declaration_faults(context: Context) -> Iterator[Fault]:
    """Names that are used but not declared, and names that are declared twice."""
    program = context.program
    spare = {label for labels in spare_labels(context) for label in labels}
    undefined = dict.fromkeys(k for k in program.uses if k not in program.known and k not in spare)
    repeated = dict.fromkeys(program.redeclared)
    idle: dict[Statement, list[Declared]] = defaultdict(list)
    for each in [*repeated, *(d for d in program.declared if d.label not in program.uses)]:
        idle[each.statement].append(each)
    for group in _related(program, undefined):
        relations = list(dict.fromkeys(each for name in group for each in program.uses[name]))
        home = _home(program, relations)
        if home and idle[home] and len(group) == 1:
            typo = idle[home].pop(0)
            yield _mistyped_declaration(context, typo, group[0], typo in repeated)
            repeated.pop(typo, None)
            continue
        options = [_undeclared(context, group, relations, home)]
        if len(group) == len(relations) == 1 and len(undefined) < 6:
            options += _mistyped_uses(context, group[0], relations[0], home)
        yield _best(context, options)
    yield from (_repeated(context, each) for each in repeated)


def _related(program: Program, labels: Collection[str]) -> list[list[str]]:
    """`labels` in the groups that relations link."""
    root = components([k for k in each.names if k in labels] for each in program.relations)
    groups = defaultdict(list)
    for label in labels:
        groups[root[label]].append(label)
    return list(groups.values())


def _home(program: Program, relations: list[Relation]) -> Statement | None:
    """The NEW statement where an undeclared name belongs."""
    if company := declaring(program, (name for each in relations for name in each.names)):
        return company[0]
    at = relations[0].statement.start
    if not (before := bisect_left(program.declared, at, key=lambda each: each.statement.start)):
        return None
    last = program.declared[before - 1]
    return last.statement if len(relations) == 1 or last.label not in program.uses else None


def _mistyped_declaration(context: Context, typo: Declared, name: str, repeated: bool) -> Fault:
    statement = at_name(context.source, typo.statement, typo.label, -1)
    message = (
        f"{name} is used but not declared, while {typo.label} is "
        f"{'declared twice' if repeated else 'never used'}."
    )
    edits = renamed(typo.statement, typo.label, name, slice(-1, None))
    return statement.fault(
        "duplicate-name" if repeated else "undefined-name",
        message,
        mend=f"Write {name} for {typo.label}.",
        edits=edits,
    )


def _undeclared(
    context: Context, group: list[str], relations: list[Relation], home: Statement | None
) -> Fault:
    message = (
        f"{listed(group)} is used on line {relations[0].statement.line}, but is neither a free "
        "parameter's label nor declared with NEW."
    )
    added = dict.fromkeys(group)
    if home is None:
        first = relations[0].statement
        edit = Edit(first.start, first.start, statements_text([new_text(added)]) + "\n")
        return first.fault("undefined-name", message, mend=f"{new_text(added)};", edits=[edit])
    declared = context.program.declared_by[home] | added
    edits = redeclared(context.source, home, declared)
    return home.fault("undefined-name", message, mend=f"{new_text(declared)};", edits=edits)


def _mistyped_uses(
    context: Context, name: str, relation: Relation, home: Statement | None
) -> Iterator[Fault]:
    program = context.program
    nearby = program.declared_by[home] if home else {}
    pool = {*nearby, *(known for known in program.known if known[:-1].lower() == name[:-1].lower())}

    def likeness(other: str) -> tuple[bool, float, str]:
        return (
            other in relation.names,
            -SequenceMatcher(None, name.lower(), other.lower()).ratio() - (other in nearby),
            other,
        )

    statement = at_name(context.source, relation.statement, name)
    message = f"{name} is neither a free parameter's label nor declared with NEW."
    mends = {
        f"Write {other} for {name}.": renamed(statement, name, other)
        for other in sorted(pool, key=likeness)[: _MOST_TRIALS - 3]
    }
    without = re.sub(rf"[+-]\s*{name}\b(?!\s*[*/])", "", statement.text, flags=re.IGNORECASE)
    if without != statement.text:
        mends[f"Remove {name}."] = [Edit(statement.start, statement.end, without)]
    mends["Remove the statement."] = rewritten(context.source, statement)
    for mend, edits in mends.items():
        yield statement.fault("undefined-name", message, mend=mend, edits=edits)


def _repeated(context: Context, repeat: Declared) -> Fault:
    program = context.program
    twins = [each for each in program.declared if each.label == repeat.label]
    # Of two declarations, the stray one is the further from where the name is used.
    used = next((each.statement.start for each in program.uses.get(repeat.label, [])), 0)
    stray = max(
        twins[::-1],
        key=lambda each: (each.statement.start > used, abs(each.statement.start - used)),
    ).statement
    kept = dict(program.declared_by[stray])
    if sum(each.statement is stray for each in twins) == 1:
        del kept[repeat.label]
    statement = at_name(context.source, stray, repeat.label, -1)
    return statement.fault(
        "duplicate-name",
        f"{repeat.label} is declared twice.",
        mend="Declare it once.",
        edits=redeclared(context.source, stray, kept),
    )
