"""Undefined, duplicate and colliding names."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from itertools import count

from mplusgen.audit.context import Context
from mplusgen.audit.edits import (
    at_name,
    declared_in,
    new_text,
    redeclared,
    renamed,
    rewritten,
    statements_text,
)
from mplusgen.audit.units import spare_labels, stem
from mplusgen.errors import listed
from mplusgen.model.expression import names
from mplusgen.model.from_equations import components
from mplusgen.model.labels import LONGEST
from mplusgen.mplus.syntax.records import Declared, Program, Relation
from mplusgen.mplus.syntax.source import Edit, Fault

Trial = Callable[[Context], float]
"""How much is still wrong with the items and structure of a reading."""

_MOST_TRIALS = 12


def _best(context: Context, options: list[Fault], trial: Trial) -> Fault:
    """Of several explanations, the one whose mend leaves the least wrong."""
    scored = []
    for option in options[:_MOST_TRIALS]:
        scored.append((trial(context.edited(option.edits)), option))
        if not scored[-1][0]:
            break
    return min(scored, key=lambda each: each[0])[1]


def left_side_faults(context: Context, trial: Trial) -> Iterator[Fault]:
    """A mistyped label on the left of an equation leaves one threshold or mean without its own."""
    program, defining = context.program, context.resolved.defining
    spare = spare_labels(context)
    for number, row in enumerate([*program.thresholds, program.means]):
        labels = [key for key, slot in program.rows[number].items() if slot.named]
        bare = [label for label in labels if label not in defining]
        if len(bare) != 1 or len(labels) < 2:
            continue
        twice = {r.defines for r in context.resolved.implicit if r.defines in program.slots}
        suspects = [
            r
            for r in program.relations
            if r.defines in twice and (r.defines in labels or _close(context, r, labels))
        ]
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
            yield _best(context, options, trial) if len(options) > 1 else options[0]


def _close(context: Context, relation: Relation, labels: list[str]) -> bool:
    """Whether an equation's right side shares a parameter with the equations of `labels`."""
    defining = context.resolved.defining
    return any(
        set(names(relation.right)) & set(names(defining[k].right)) for k in labels if k in defining
    )


def declaration_faults(context: Context, trial: Trial) -> Iterator[Fault]:
    """Names that are used but not declared, and names that are declared twice."""
    program = context.program
    spare = {label for labels in spare_labels(context) for label in labels}
    uses: dict[str, list[Relation]] = defaultdict(list)
    for relation in program.relations:
        for name in relation.names:
            uses[name].append(relation)
    undefined = [name for name in uses if name not in program.known and name not in spare]
    repeated = program.redeclared
    idle = repeated + [each for each in program.declared if each.label not in uses]

    links = [
        [name for name in relation.names if name in undefined] for relation in program.relations
    ]
    root = components(links)
    for group in (
        [name for name in undefined if root[name] == each] for each in dict.fromkeys(root.values())
    ):
        relations = list(dict.fromkeys(relation for name in group for relation in uses[name]))
        home = _home(program, relations)
        typo = next((each for each in idle if home and each.statement is home.statement), None)
        if typo and len(group) == 1:
            idle.remove(typo)
            yield _mistyped_declaration(context, typo, group[0], typo in repeated)
            continue
        options = [_undeclared(context, group, relations, home)]
        if len(group) == len(relations) == 1 and len(undefined) < 6:
            options += _mistyped_uses(context, group[0], relations[0], home)
        yield _best(context, options, trial) if len(options) > 1 else options[0]
    for each in idle:
        if each in repeated:
            yield _repeated(context, each)


def _home(program: Program, relations: list[Relation]) -> Declared | None:
    """A name in the NEW statement where the undeclared one belongs."""
    company = {name for relation in relations for name in relation.names}
    if found := next((each for each in program.declared if each.label in company), None):
        return found
    earlier = [
        each for each in program.declared if each.statement.start < relations[0].statement.start
    ]
    return (
        earlier[-1]
        if earlier
        and (
            len(relations) == 1
            or earlier[-1].label not in {n for r in program.relations for n in r.names}
        )
        else None
    )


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
    context: Context, group: list[str], relations: list[Relation], home: Declared | None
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
    declared = declared_in(context.program, home.statement) | added
    edits = redeclared(context.source, home.statement, declared)
    return home.statement.fault(
        "undefined-name", message, mend=f"{new_text(declared)};", edits=edits
    )


def _mistyped_uses(
    context: Context, name: str, relation: Relation, home: Declared | None
) -> Iterator[Fault]:
    program = context.program
    nearby = declared_in(program, home.statement) if home else {}
    pool = {*nearby, *(known for known in program.known if known[:-1].lower() == name[:-1].lower())}

    def likeness(other: str) -> tuple[bool, float, str]:
        return (
            other in relation.names,
            -SequenceMatcher(None, name.lower(), other.lower()).ratio() - (other in nearby),
            other,
        )

    statement = at_name(context.source, relation.statement, name)
    message = f"{name} is neither a free parameter's label nor declared with NEW."
    for other in sorted(pool, key=likeness)[: _MOST_TRIALS - 3]:
        yield statement.fault(
            "undefined-name",
            message,
            mend=f"Write {other} for {name}.",
            edits=renamed(statement, name, other),
        )
    without = re.sub(rf"[+-]\s*{name}\b(?!\s*[*/])", "", statement.text, flags=re.IGNORECASE)
    if without != statement.text:
        yield statement.fault(
            "undefined-name",
            message,
            mend=f"Remove {name}.",
            edits=[Edit(statement.start, statement.end, without)],
        )
    yield statement.fault(
        "undefined-name",
        message,
        mend="Remove the statement.",
        edits=rewritten(context.source, statement),
    )


def _repeated(context: Context, repeat: Declared) -> Fault:
    program = context.program
    twins = [each for each in program.declared if each.label == repeat.label]
    # Of two declarations, the stray one is the further from where the name is used.
    used = next((r.statement.start for r in program.relations if repeat.label in r.names), 0)
    stray = max(
        twins[::-1],
        key=lambda each: (each.statement.start > used, abs(each.statement.start - used)),
    ).statement
    kept = declared_in(program, stray)
    if sum(each.statement is stray for each in twins) == 1:
        del kept[repeat.label]
    statement = at_name(context.source, stray, repeat.label, -1)
    return statement.fault(
        "duplicate-name",
        f"{repeat.label} is declared twice.",
        mend="Declare it once.",
        edits=redeclared(context.source, stray, kept),
    )


def collision_faults(context: Context) -> Iterator[Fault]:
    """The guide allows a name eight characters, and the output shows no more."""
    program, setup = context.program, context.program.setup
    places = {
        key: slot.statement for key, slot in program.slots.items() if slot.named and slot.statement
    }
    places |= {each.label: each.statement for each in program.declared}
    taken = {label[:LONGEST].lower() for label in places}
    for group in _colliding(list(places)):
        edits = []
        for label in sorted(group, key=len)[1:]:
            short = next(
                name
                for n in count(1)
                if (name := f"{label[: LONGEST - len(str(n)) - 1]}x{n}").lower() not in taken
            )
            taken.add(short.lower())
            statements = (
                s
                for command in ("MODEL", "MODEL CONSTRAINT")
                for s in program.document.commands.get(command, [])
            )
            edits += [edit for statement in statements for edit in renamed(statement, label, short)]
        last = max(group, key=lambda label: (len(label), places[label].start))
        message = (
            f"{listed(group)} share their first {LONGEST} characters, so Mplus prints them alike "
            "and may take them for one."
        )
        yield at_name(context.source, places[last], last).fault(
            "name-collision", message, mend="Shorten the names.", edits=edits, tolerated=True
        )
    for group in _colliding(setup.items):
        message = (
            f"{listed(group)} share their first {LONGEST} characters, so Mplus prints them alike."
        )
        yield setup.options["VARIABLE", "NAMES"].fault(
            "name-collision", message, "warning", mend="Shorten the names."
        )


def _colliding(labels: list[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for label in labels:
        groups[label[:LONGEST].lower()].append(label)
    return [group for group in groups.values() if len(group) > 1]
