"""A table with a row for each item, such as a Q-matrix: its names, and its columns of values."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from mplusgen.errors import InputError
from mplusgen.inputs.cells import clean, is_word, number
from mplusgen.inputs.table import Table

MAX_ITEMS = 5_000
_MAX_CELLS = 2_000_000
_ITEM_HEADING = re.compile(
    r"(?i)(items?|questions?)([ _.]?(id|name|no\.?|nr\.?|number|#))?|id|name"
)
_REMARKS = re.compile("(?i)(remark|note|comment|description|text|stem|content)s?")


@dataclass(frozen=True)
class ItemTable:
    """`cells` has a row for each of `items`, and a column for each of `headings`."""

    items: list[str]
    headings: list[str]
    cells: list[list[str]]
    lines: list[int]
    left_out: list[str]


def read_item_table(
    table: Table, is_value: Callable[[str], bool], heads_names: Callable[[str], bool]
) -> ItemTable:
    """Items without names are numbered from 1.

    `is_value` is true of a cell that only a column of values would hold, and `heads_names` of a
    heading that makes the first column the names.
    """
    lines, rows = _rows(table)
    header = [*(table.header or []), *[""] * len(rows[0])]
    columns = {
        k: cells for k, cells in enumerate(zip(*rows, strict=True)) if header[k] or any(cells)
    }
    distinct = {k: Counter(cells) for k, cells in columns.items()}
    valued = {
        k: sum(n for cell, n in each.items() if is_value(cell)) for k, each in distinct.items()
    }
    remarks = [k for k in columns if _REMARKS.fullmatch(header[k]) and not valued[k]]
    kept = [k for k in columns if k not in remarks]

    def labels(k: int) -> bool:
        others = len(rows) - valued[k] - distinct[k][""]
        return 2 * others >= len(rows) and (k == kept[0] or len(distinct[k]) == len(rows))

    def is_prose(k: int) -> bool:
        """A few words, such as yes and no, may be an attribute's marks."""
        return not valued[k] and len({c.casefold() for c in distinct[k] if _is_name(c)}) > 4

    titled = [k for k in kept if _ITEM_HEADING.fullmatch(header[k])]
    named = [k for k in kept if labels(k) and all(map(_is_name, columns[k]))]
    candidates = [
        *(k for k in titled if header[k].lower() == "item"),
        *(k for k in titled if k == kept[0] or labels(k)),
        *(k for k in kept[:1] if k in named),
        *(k for k in kept[1:2] if labels(k) and (k in named or not header[kept[0]])),
        *(k for k in kept[:1] if labels(k)),
        *(named if len(rows) > 2 else ()),
        *(k for k in kept[:1] if table.header and heads_names(header[k])),
    ]
    items = [str(row + 1) for row in range(len(rows))]
    if candidates and len(kept) > 1:
        kept.remove(names := candidates[0])
        items = list(columns[names])
        # R and pandas write their row numbers first and give them no heading.
        unheaded = [k for k in kept if table.header and k < names and not header[k]]
        counting = [k for k in kept if valued[k] == 1 and _counts_rows(columns[k])]
        remarks += [k for k in kept if k in unheaded or k in counting or is_prose(k)]
        kept = [k for k in kept if k not in remarks]
    if "" in items:
        raise InputError(
            f"{table.place(lines[items.index('')])}: the item has no name. Name it, or remove the "
            "row if it is not an item's."
        )
    if table.header and (bare := [k for k in kept if not header[k]]):
        row = next(row for row, cell in enumerate(columns[bare[0]]) if cell)
        raise InputError(
            f"{table.place(lines[row])} has {rows[row][bare[0]]!r} in column {bare[0] + 1}, which "
            "has no heading. Head the column, or remove the cell."
        )
    return ItemTable(
        items,
        [header[k] for k in kept],
        [[row[k] for k in kept] for row in rows],
        lines,
        [header[k] for k in sorted(remarks) if header[k]],
    )


def _is_name(cell: str) -> bool:
    return cell[:1].isalpha() and is_word(cell)


def _counts_rows(cells: tuple[str, ...]) -> bool:
    return len(cells) > 2 and set(map(number, cells)) == set(range(1, len(cells) + 1))


def _rows(table: Table) -> tuple[list[int], list[list[str]]]:
    filled = ((line, cells) for line, cells in table.rows if "".join(cells).strip())
    most = min(MAX_ITEMS, _MAX_CELLS // max(table.width, 1))
    found = list(islice(filled, most + 1))
    if not found:
        raise InputError(f"{table.name} has no items. It needs a row for each.")
    width = max(table.width, *(len(cells) for _, cells in found))
    if len(found) > MAX_ITEMS or len(found) * width > _MAX_CELLS:
        raise InputError(
            f"{table.name} has more than {MAX_ITEMS:,} items or {_MAX_CELLS:,} cells, which is the "
            "limit. It needs one row per item. Are these the responses?"
        )
    short = [line for line, cells in found if len(cells) < width]
    if table.delimiter == " " and short:
        raise InputError(
            f"{table.place(short[0])} has too few cells, and blanks cannot show which are left "
            "out. Write each 0, or part the cells with commas."
        )
    cleaned = {cell: clean(cell) for cell in {cell for _, cells in found for cell in cells}}
    rows = [[cleaned[cell] for cell in cells] + [""] * (width - len(cells)) for _, cells in found]
    return [line for line, _ in found], rows
