"""Mistakes in the layout of MODEL: the class count, block headings, and the items in each block."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from mplusgen.audit.context import Context
from mplusgen.audit.edits import block_of, renamed, rewritten
from mplusgen.errors import listed
from mplusgen.mplus.syntax.profiles import constrains_items
from mplusgen.mplus.syntax.source import Edit, Fault
from mplusgen.mplus.syntax.statements import Statement


def class_faults(context: Context) -> Iterator[Fault]:
    program = context.program
    setup, source = program.setup, context.source
    count, c = setup.n_classes, setup.class_name
    blocks = [block for block in program.blocks if block[0] > 0]
    numbers = [number for number, _, _ in blocks]
    headed = Counter(numbers)
    # A class may also take all its labels from %OVERALL%.
    absent = [
        k + 1
        for k in range(count)
        if k + 1 not in headed and not all(row[k].statement for row in program.thresholds)
    ]
    reported = [fault for fault in program.faults if fault.finding.code == "class-count"]
    # A plain latent class model may well leave blocks out.
    if not blocks or not (
        reported or (absent and constrains_items(program, context.resolved.definitions))
    ):
        yield from reported
        return
    option = setup.options["VARIABLE", "CLASSES"]
    overall = block_of(program, 0)
    means = [
        m.span.last or m.span.first
        for each in (overall[1] if overall else [])
        for m in each.node.mentions
    ]
    highest = max((int(name.partition("#")[2][:9]) for name in means if "#" in name), default=0)

    if len(blocks) == count and len(absent) == 1:
        odd = [k for k, number in enumerate(numbers) if number > count or headed[number] > 1]
        heading = blocks[next((k for k in odd if numbers[k] != k + 1), odd[-1])][1]
        text = f"%{c}#{absent[0]}%"
        message = f"No block is headed {text}, and this heading repeats another or names no class."
        yield heading.fault(
            "class-count",
            message,
            mend=text,
            latent_class=absent[0],
            edits=[Edit(heading.start, heading.end, text)],
        )
    elif (
        len(absent) == 1
        and len(program.repeats) >= len(setup.items)
        and (first := program.repeats[0][3].statement)
    ):
        text = f"%{c}#{absent[0]}%"
        message = f"The items begin again here, but the heading {text} is missing."
        yield first.fault(
            "class-count",
            message,
            mend=text,
            latent_class=absent[0],
            edits=[Edit(first.start, first.start, f"{text}\n")],
        )
    elif (
        sorted(numbers) == list(range(1, len(numbers) + 1))
        and len(numbers) != count
        and (highest < len(numbers) or len(numbers) > count)
    ):
        text = f"CLASSES = {c}({len(numbers)})"
        message = f"CLASSES declares {count} classes, but MODEL has blocks for {len(numbers)}."
        yield option.fault(
            "class-count", message, mend=f"{text};", edits=rewritten(source, option, text)
        )
    elif absent:
        message = (
            f"CLASSES declares {count} classes, but class {listed(absent)} has no block, so all its"
            " thresholds are free."
        )
        yield option.fault(
            "class-count",
            message,
            mend="Add the block, or lower the count.",
            latent_class=absent[0],
        )
    else:
        yield from reported


def mention_faults(context: Context) -> Iterator[Fault]:
    """A mistyped item name leaves one item out of a block, for a repeated or unknown one."""
    program = context.program
    items = program.setup.items
    mistaken = [
        f for f in program.faults if f.finding.code in ("unknown-variable", "extra-threshold")
    ]
    if not mistaken and not program.repeats:
        return
    owners = Counter(
        (slot.key, j) for j, row in enumerate(program.thresholds) for slot in row if slot.named
    )

    def left_out(latent_class: int) -> list[int]:
        return [
            j for j, row in enumerate(program.thresholds) if row[latent_class].statement is None
        ]

    def mistyped(statement: Statement, latent_class: int, code: str, what: str) -> Fault | None:
        labels = [program.spelt(span.first) for span in statement.node.labels]
        if not (absent := left_out(latent_class)) or len(statement.node.mentions) > 1:
            return None
        item = max(absent, key=lambda j: sum(owners[label, j] for label in labels))
        edits = renamed(statement, statement.node.mentions[0].span.first, f"{items[item]}$1")
        message = f"{what}, and the block leaves {items[item]} out."
        details: dict[str, Any] = {
            "item": context.annotations.items[item],
            "latent_class": latent_class + 1,
        }
        return statement.fault(
            code, message, mend=f"Write {items[item]}$1 here.", edits=edits, **details
        )

    places = {
        statement.line: (statement, number - 1)
        for number, _, body in program.blocks[::-1]
        for statement in body[::-1]
        if 0 < number <= program.setup.n_classes
    }
    for fault in mistaken:
        found, finding = places.get(fault.finding.line or 0), fault.finding
        yield (found and mistyped(*found, finding.code, finding.message.rstrip("."))) or fault
    for item, latent_class, first, last in program.repeats:
        if (
            first.statement is None
            or last.statement is None
            or latent_class >= program.setup.n_classes
        ):
            continue
        absent = left_out(latent_class)
        stray = max(
            (first, last),
            key=lambda s: (sum(owners[s.key, j] for j in absent), (s is last) == (absent > [item])),
        )
        assert stray.statement is not None
        slip = mistyped(
            stray.statement,
            latent_class,
            "repeated-item",
            f"{items[item]} stands twice in this block",
        )
        if slip and (first.named or last.named):
            yield slip
        elif (
            first.key != last.key
            and first.named
            and first.statement.node.mentions[0].span.last is None
        ):
            message = (
                f"{items[item]} stands twice in this block, and only this last mention counts."
            )
            yield last.statement.fault(
                "repeated-item", message, "warning", latent_class=latent_class + 1, mend="Keep one."
            )
