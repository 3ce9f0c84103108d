"""A user's table as rows of text, whether it is a file of any kind or in memory."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mplusgen.errors import InputError
from mplusgen.inputs.cells import as_text, clean, matching, suggestion
from mplusgen.inputs.files import PathLike, read_text
from mplusgen.inputs.header import found_header, stated_header
from mplusgen.inputs.rows import (
    LOOKAHEAD,
    STATISTICS,
    UNREAD,
    WORKBOOKS,
    Row,
    find_delimiter,
    frame_rows,
    statistics_frame,
    text_rows,
    workbook_rows,
)

TableSource = PathLike | pd.DataFrame | np.ndarray[Any, Any]

MAX_COLUMNS = 20_000
_OTHER_KINDS = {".inp": "Mplus input", ".out": "Mplus output", ".toml": "a spec", ".json": "JSON"}


@dataclass(frozen=True)
class Table:
    """`rows` can be read once. `header` is None when the first row already holds numbers.

    `top` repeats a file's first rows. For a quicker way through a large table, `text` is the whole
    of a delimited file, and `frame` has the columns of a table that is in memory.
    """

    name: str
    header: list[str] | None
    rows: Iterator[Row]
    width: int
    delimiter: str = ""
    top: list[Row] = field(default_factory=list)
    text: str = ""
    frame: pd.DataFrame | None = None
    file: Path | None = None
    sheet: str | None = None

    def column(self, heading: str, purpose: str) -> int:
        """With no header, a column goes by its number."""
        if self.header is None and heading in map(str, range(1, self.width + 1)):
            return int(heading) - 1
        found = matching(heading, self.header or [])
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"{self.name} has more than one column {heading!r} for the {purpose}.")
        hint = suggestion(heading, self.header or [])
        if self.header is None:
            hint = " It has no header, so give the column's number."
        raise InputError(f"{self.name} has no column {heading!r} for the {purpose}.{hint}")

    def sample(self) -> list[list[str]]:
        """The first cells of each column."""
        top = self.top if self.frame is None else list(frame_rows(self.frame.head(LOOKAHEAD)))
        return [[cells[k] for _, cells in top if k < len(cells)] for k in range(self.width)]

    @property
    def unit(self) -> str:
        return "line" if self.delimiter else "row"

    def place(self, line: int, column: int | None = None) -> str:
        """How a message begins."""
        text = f"{self.name}, {self.unit} {line}"
        return text if column is None else f"{text}, column {self.heading(column)}"

    def heading(self, column: int) -> str:
        return (self.header[column] if self.header else "") or str(column + 1)


def open_table(source: TableSource, purpose: str, headed: bool = False) -> Table:
    """`headed` says that there is a header, even if it looks like a row of 0 and 1."""
    if not isinstance(source, str | os.PathLike):
        return _from_frame(_as_frame(source, purpose), f"The {purpose} table")
    path = Path(source)
    suffix = path.suffix.lower()
    if suffix in UNREAD:
        raise InputError(f"{path.name}: {suffix} files are not read. Save it as .csv or .xlsx.")
    if suffix in _OTHER_KINDS:
        raise InputError(f"{path.name} is {_OTHER_KINDS[suffix]}. Give the {purpose} as a table.")
    if suffix in STATISTICS:
        return replace(_from_frame(statistics_frame(path), path.name), file=path)
    name, sheet, text, delimiter = path.name, None, "", ""
    if suffix in WORKBOOKS:
        sheet, rows = workbook_rows(path, is_q=purpose == "Q-matrix")
        name += f" (sheet {sheet})" * (sheet is not None)
    else:
        text = read_text(path).rstrip("\x1a")
        rows = text_rows(name, text, delimiter := find_delimiter(text))
    top = list(islice(rows, LOOKAHEAD))
    _refuse_wide(name, max((len(cells) for _, cells in top), default=0))
    header, first, width = (stated_header if headed else found_header)(name, top)
    top = top[first:]
    return Table(name, header, chain(top, rows), width, delimiter, top, text, None, path, sheet)


def _refuse_wide(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Remove those that "
            "are not needed, and check that it is not transposed."
        )


def _as_frame(source: object, purpose: str) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, pd.Series):
        return source.to_frame().T
    if isinstance(source, np.ndarray | list | tuple):
        with suppress(ValueError, TypeError):
            return pd.DataFrame(source if len(source) and np.ndim(source[0]) else [source])
    raise InputError(
        f"The {purpose} must be a file's name, a DataFrame or an array of rows and columns."
    )


def _from_frame(frame: pd.DataFrame, name: str) -> Table:
    """An index of names becomes the first column."""
    _refuse_wide(name, frame.shape[1])
    headings: list[Any] = frame.columns.tolist()
    if headings == list(range(len(headings))):
        return Table(name, None, frame_rows(frame), frame.shape[1], frame=frame)
    header, index = [clean(as_text(column)) for column in headings], frame.index
    if index.name is not None or not pd.api.types.is_integer_dtype(index):
        header.insert(0, "" if index.name in frame.columns else clean(as_text(index.name)))
        labels = pd.DataFrame({0: index.to_flat_index()})
        frame = pd.concat([labels, frame.reset_index(drop=True)], axis=1)
    return Table(name, header, frame_rows(frame), len(header), frame=frame)
