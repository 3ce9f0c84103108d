"""Reads a Q-matrix from a user's table."""

import re

import numpy as np

from mplusgen.errors import InputError
from mplusgen.inputs.table import TableSource, binary, clean, open_table
from mplusgen.model.qmatrix import QMatrix

_ITEM_HEADINGS = ("", "item", "items", "id", "item_id", "item id", "question", "name")
_REMARKS = re.compile("(remark|note|comment|description|text|stem|content)s?", re.IGNORECASE)


def read_qmatrix(source: TableSource | QMatrix) -> QMatrix:
    """One row per item, one column per attribute. Items without names are numbered from 1."""
    if isinstance(source, QMatrix):
        return source
    table = open_table(source, "Q-matrix")
    rows = [(line, [clean(cell) for cell in cells]) for line, cells in table.rows]
    rows = [(line, cells) for line, cells in rows if any(cells)]
    if not rows:
        raise InputError(f"{table.name} has no items.")
    width = max(table.width, *(len(cells) for _, cells in rows))
    if table.delimiter == " " and (short := [line for line, cells in rows if len(cells) < width]):
        raise InputError(
            f"{table.name}, line {short[0]} has too few cells, and blanks cannot show which are "
            "left out. Write each 0, or part the cells with commas."
        )
    header = [*(table.header or []), *[""] * width][:width]
    grid = np.array([cells + [""] * (width - len(cells)) for _, cells in rows], dtype=object)
    columns = [k for k in range(width) if header[k] or any(grid[:, k])]
    # Only its heading lets a column of words go: any other may be an attribute marked yes and no.
    columns = [
        k
        for k in columns
        if not (_REMARKS.fullmatch(header[k]) and 1 not in map(_entry, grid[:, k]))
    ]
    if columns and header[columns[0]]:
        columns.sort(key=lambda k: header[k].lower() != "item")

    def names_items(k: int) -> bool:
        titled = table.header is not None and header[k].lower() in _ITEM_HEADINGS
        return titled or 2 * sum(cell != "" and _entry(cell) is None for cell in grid[:, k]) >= len(
            grid
        )

    items = [str(number) for number in range(1, len(rows) + 1)]
    if len(columns) > 1 and names_items(columns[0]):
        # Row numbers that R or pandas wrote may stand before the names.
        if table.header and not header[columns[0]] and len(columns) > 2 and names_items(columns[1]):
            columns.pop(0)
        items = list(grid[:, columns.pop(0)])
    if "" in items:
        raise InputError(f"{table.name}, line {rows[items.index('')][0]}: the item has no name.")

    attributes = [header[k] if table.header else f"A{n}" for n, k in enumerate(columns, 1)]
    if "" in attributes:
        raise InputError(
            f"{table.name}: column {columns[attributes.index('')] + 1} has no heading."
        )
    cells = grid[:, columns]
    # Blanks stand for 0 only where no 0 is written: otherwise one may be an oversight.
    blank = None if any(_entry(cell) == 0 for cell in set(cells.flat)) else 0
    meaning = {cell: _entry(cell) if cell else blank for cell in set(cells.flat)}
    for (row, column), cell in np.ndenumerate(cells):
        if meaning[cell] is None:
            raise InputError(
                f"{table.name}, line {rows[row][0]}: item {items[row]} has "
                f"{repr(cell) if cell else 'nothing'} under {attributes[column]}. Write 0 or 1."
            )
    if len(attributes) > max(len(items), 16):
        raise InputError(
            f"{table.name} has {len(items)} rows and {len(attributes)} attribute columns, so it "
            "seems to be transposed. It needs one row per item and one column per attribute."
        )
    return QMatrix(tuple(items), tuple(attributes), np.vectorize(meaning.get)(cells))


def _entry(cell: str) -> int | None:
    return 1 if cell.lower() == "x" else binary(cell)
