"""What MODEL and MODEL CONSTRAINT say: each threshold's label, the new names and the relations."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property

from mplusgen.model.expression import Expr, Name, Number, inline, names, subtract
from mplusgen.mplus.syntax.grammar import Group, Mention, New, Span
from mplusgen.mplus.syntax.setup import Setup, between, read_setup
from mplusgen.mplus.syntax.source import Fault, Source
from mplusgen.mplus.syntax.statements import Document, Statement, read_document


@dataclass(frozen=True, slots=True)
class Slot:
    """One threshold in one class, or one class mean. Slots with one `key` are one parameter.

    The key is the label where there is one. `statement` is the last to mention the slot.
    """

    key: str
    named: bool = False
    fixed: float | None = None
    start: float | None = None
    statement: Statement | None = None

    @property
    def expression(self) -> Expr:
        return Name(self.key) if self.fixed is None else Number(self.fixed)


@dataclass(frozen=True)
class Declared:
    label: str
    start: float | None
    statement: Statement


@dataclass(frozen=True, eq=False)
class Relation:
    left: Expr
    operator: str
    right: Expr
    statement: Statement

    @property
    def slack(self) -> Expr:
        """Positive where an inequality holds, and zero where an equation does."""
        return (
            subtract(self.right, self.left)
            if self.operator == "<"
            else subtract(self.left, self.right)
        )

    @property
    def defines(self) -> str | None:
        return self.left.label if self.operator == "=" and isinstance(self.left, Name) else None

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(names(self.slack)))


@dataclass
class Program:
    """Each name has one spelling throughout, the one that declares it.

    `thresholds` is items by classes. `blocks` lists each `%c#k%` heading with its class number
    and the statements under it. `repeats` are slots that one block mentions twice, first and last.
    """

    document: Document
    setup: Setup
    thresholds: list[list[Slot]] = field(default_factory=list)
    means: list[Slot] = field(default_factory=list)
    blocks: list[tuple[int, Statement, list[Statement]]] = field(default_factory=list)
    repeats: list[tuple[int, int, Slot, Slot]] = field(default_factory=list)
    declared: list[Declared] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    spelling: dict[str, str] = field(default_factory=dict)

    @property
    def source(self) -> Source:
        return self.document.source

    def spelt(self, name: str) -> str:
        return self.spelling.setdefault(name.lower(), name)

    @cached_property
    def slots(self) -> dict[str, Slot]:
        """The first slot of each estimated threshold and mean, in Mplus's order of parameters."""
        found: dict[str, Slot] = {}
        for slot in (
            *(s for column in zip(*self.thresholds, strict=True) for s in column),
            *self.means,
        ):
            if slot.fixed is None and (slot.key not in found or slot.start is not None):
                found[slot.key] = slot
        return found

    @cached_property
    def redeclared(self) -> list[Declared]:
        """The NEW names that a label or an earlier NEW already has."""
        seen, found = set(self.slots), []
        for each in self.declared:
            if each.label in seen:
                found.append(each)
            seen.add(each.label)
        return found

    @cached_property
    def known(self) -> set[str]:
        """The names that MODEL CONSTRAINT may use."""
        return {key for key, slot in self.slots.items() if slot.named} | {
            each.label for each in self.declared
        }


def read_program(source: Source) -> Program:
    """Never raises: what is wrong is in `faults`, and the rest is read as far as it can be."""
    document = read_document(source)
    setup = read_setup(document)
    # A statement that could not be read may well be the option that then seems to be missing.
    sound = all(fault.finding.code != "syntax-error" for fault in document.faults)
    program = Program(document, setup, faults=document.faults + (setup.faults if sound else []))
    if setup.n_classes:
        _read_model(program)
        _read_constraints(program)
    return program


def _read_model(program: Program) -> None:
    setup = program.setup
    items, c = setup.items, setup.class_name
    classes = range(setup.n_classes)
    mentioned: dict[tuple[int | None, str], tuple[Slot, int]] = {}
    block: int | None = None
    reader = _Mentions(program)
    for statement in program.document.commands.get("MODEL", []):
        if isinstance(statement.node, str):
            heading = re.sub(r"\s", "", statement.node).lower()
            match = re.fullmatch(rf"%(?:overall|{c.lower()}#([0-9]{{1,9}}))%", heading)
            if match is None:
                message = f"A block is headed %OVERALL% or %{c}#1%, %{c}#2% and so on."
                program.faults.append(statement.fault("syntax-error", message))
            block = int(match[1]) - 1 if match and match[1] else None if match else -2
            program.blocks.append((0 if block is None else block + 1, statement, []))
            continue
        if program.blocks:
            program.blocks[-1][2].append(statement)
        for name, slot in reader.slots(statement, block is None):
            earlier = mentioned.get((block, name))
            if (
                earlier
                and earlier[1] == len(program.blocks)
                and block is not None
                and name in items
            ):
                program.repeats.append((items.index(name), block, earlier[0], slot))
            mentioned[block, name] = slot, len(program.blocks)

    def final(name: str, number: int | None, key: str) -> Slot:
        slot = (mentioned.get((number, name)) or mentioned.get((None, name)) or (Slot(""), 0))[0]
        return (
            slot
            if slot.key and slot.fixed is None
            else Slot(key, False, slot.fixed, slot.start, slot.statement)
        )

    program.thresholds = [
        [final(item, k, f"{c}#{k + 1}:{item}$1") for k in classes] for item in items
    ]
    program.means = [final(f"#{k + 1}", None, f"{c}#{k + 1}") for k in classes[:-1]]
    reader.check_means([name for block, name in mentioned if name[0] == "#"], mentioned)


class _Mentions:
    """Turns a bracketed list into slots, each under its item's name or `#` and its class number."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._targets: dict[Span, list[str] | Fault] = {}

    def slots(self, statement: Statement, overall: bool) -> list[tuple[str, Slot]]:
        group: Group = statement.node
        targets: list[tuple[str, Mention]] = []
        for mention in group.mentions:
            found = self._targets.get(mention.span)
            if not isinstance(found, list):
                found = self._targets[mention.span] = self._resolve(mention.span, statement)
            if isinstance(found, Fault):
                self._program.faults.append(found)
                return []
            targets += [(name, mention) for name in found]
        if not overall and any(name[0] == "#" for name, _ in targets):
            self._program.faults.append(
                statement.fault("syntax-error", "A class mean belongs under %OVERALL%.")
            )
            return []
        # Labels go to the parameters on their own line, which is the last.
        labelled = sum(mention.line == group.mentions[-1].line for _, mention in targets)
        labels = list(group.labels) * (labelled if len(group.labels) == 1 else 1)
        if labels and len(labels) != labelled:
            message = f"There are {len(labels)} labels for {labelled} parameters."
            self._program.faults.append(statement.fault("label-count", message))
            labels = []
        labels = [""] * (len(targets) - len(labels)) + labels
        return [
            (name, Slot(self._key(label), label[:1].isalpha(), m.fixed, m.start, statement))
            for (name, m), label in zip(targets, labels, strict=True)
        ]

    def _key(self, label: str) -> str:
        """A number in place of a label only makes parameters equal."""
        return self._program.spelt(label) if label[:1].isalpha() else label and f"({label})"

    def _resolve(self, span: Span, statement: Statement) -> list[str] | Fault:
        setup = self._program.setup
        ends = [end.lower() for end in (span.first, span.last or span.first)]
        if all(end.startswith(f"{setup.class_name.lower()}#") for end in ends):
            first, last = (min(int(end.partition("#")[2][:9]), 10**4) for end in ends)
            return [f"#{number}" for number in range(first, last + 1)]
        first_name, last_name = (end.partition("$")[0] for end in ends)
        if (found := between(setup.items, Span(first_name, last_name))) is None:
            name = span.first if between(setup.items, Span(first_name)) is None else span.last
            return statement.fault("unknown-variable", f"{name} is not one of the analysed items.")
        if any("$" not in end for end in ends):
            return statement.fault(
                "syntax-error", f"A binary item's threshold is written [{found[0]}$1]."
            )
        if any(not end.endswith("$1") for end in ends):
            return statement.fault(
                "extra-threshold", "mplusgen reads binary items, which have only the threshold $1."
            )
        return found

    def check_means(
        self, means: list[str], mentioned: dict[tuple[int | None, str], tuple[Slot, int]]
    ) -> None:
        """Blocks and means must name classes that exist. The last class has no mean."""
        program = self._program
        count = program.setup.n_classes
        beyond = [heading for number, heading, _ in program.blocks if number > count]
        beyond += [
            s
            for name in means
            if not 0 < int(name[1:]) < count and (s := mentioned[None, name][0].statement)
        ]
        if beyond:
            message = (
                f"CLASSES declares {count} classes, and the last has no mean, so this does not "
                "exist."
            )
            program.faults.append(beyond[0].fault("class-count", message))


def _read_constraints(program: Program) -> None:
    statements = program.document.commands.get("MODEL CONSTRAINT", [])
    for statement in statements:
        if isinstance(statement.node, New):
            program.declared += [
                Declared(program.spelt(name), start, statement)
                for name, start in statement.node.declared
            ]

    def spelt(expression: Expr) -> Expr:
        other = {
            name: Name(to) for name in names(expression) if (to := program.spelt(name)) != name
        }
        return inline(expression, other) if other else expression

    for statement in statements:
        for left, operator, right in (
            () if isinstance(statement.node, New) else statement.node.parts
        ):
            if operator == "=" and not isinstance(left, Name) and left != Number(0.0):
                message = "Mplus needs a label or 0 on the left of an equation."
                program.faults.append(
                    statement.fault("left-side", message, mend="Write it as 0 = right - (left).")
                )
            program.relations.append(Relation(spelt(left), operator, spelt(right), statement))
