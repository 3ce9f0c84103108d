"""A user's table as rows of text, whether it is delimited text, a workbook or a DataFrame."""

import csv
import io
import os
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mplusgen.errors import InputError
from mplusgen.inputs.files import PathLike, read_bytes, read_text

TableSource = PathLike | pd.DataFrame | np.ndarray[Any, Any]
Row = tuple[int, list[str]]
"""A line number and its cells."""

BLANKS = frozenset({"", ".", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"})
_LOOKAHEAD = 60


@dataclass(frozen=True)
class Table:
    """`rows` can be read once. `header` is None when the first row already holds numbers."""

    name: str
    header: list[str] | None
    rows: Iterator[Row]
    width: int
    delimiter: str = ""

    def column(self, heading: str, purpose: str) -> int:
        found = matching(heading, self.header or [])
        if len(found) != 1:
            count = "more than one" if found else "no"
            raise InputError(f"{self.name} has {count} column {heading!r} for the {purpose}.")
        return found[0]


def clean(text: str) -> str:
    """A name or cell without the spaces and invisible marks that nobody means."""
    return " ".join(re.sub("[\u200b-\u200f\ufeff]", "", unicodedata.normalize("NFC", text)).split())


def matching(name: str, names: Sequence[str]) -> list[int]:
    """Where `name` stands: exactly if it does, otherwise ignoring case."""
    name = clean(name)
    exact = [k for k, each in enumerate(names) if each == name]
    return exact or [k for k, each in enumerate(names) if each.casefold() == name.casefold()]


def binary(cell: str) -> int | None:
    """0 or 1, as spreadsheets and statistics programs spell them."""
    text = clean(cell).lower().removeprefix("'")
    if match := re.fullmatch(r"\+?0*([01])([.,]0*)?(e\+?0+)?", text):
        return int(match[1])
    return {"true": 1, "false": 0}.get(text)


def number(cell: str) -> float | None:
    text = clean(cell).replace("\u2212", "-").replace(",", ".")
    return (
        float(text)
        if re.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?", text)
        else None
    )


def open_table(source: TableSource, purpose: str, headed: bool = False) -> Table:
    """`headed` says that there is a header, even if it looks like a row of 0 and 1."""
    start = _headed if headed else _with_header
    if isinstance(source, pd.Series):
        source = source.to_frame().T
    elif not isinstance(source, str | os.PathLike | pd.DataFrame):
        if not isinstance(source, np.ndarray | list | tuple):
            raise InputError(f"The {purpose} must be a file's name, a DataFrame or an array.")
        source = pd.DataFrame(source if len(source) and np.ndim(source[0]) else [source])
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, f"The {purpose} table")
    path = Path(source)
    if path.suffix.lower() in (".xls", ".ods", ".sav", ".dta", ".rds", ".rdata", ".sas7bdat"):
        raise InputError(
            f"{path.name}: save it as .csv or .xlsx, which are the kinds that are read."
        )
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return start(path.name, _workbook_rows(path), "")
    text = read_text(path).rstrip("\x1a")
    lines = [line for line in text[:400_000].split("\n")[:_LOOKAHEAD] if line.strip()]
    delimiter = _delimiter(lines)
    return start(path.name, _text_rows(path.name, text, delimiter), delimiter)


def _delimiter(lines: list[str]) -> str:
    """The mark that splits most lines into one number of cells."""

    def agreement(mark: str) -> int:
        counts = Counter(re.sub('"[^"]*"', "", line).count(mark) for line in lines)
        return max((lines for marks, lines in counts.items() if marks), default=0)

    best = max("\t;|,", key=agreement)
    return best if 2 * agreement(best) >= len(lines) else " "


def _text_rows(name: str, text: str, delimiter: str) -> Iterator[Row]:
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if len(cells) > 1 or (cells and cells[0].strip()):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(
            f"{name}, line {reader.line_num}: {error}. Is a quote left open?"
        ) from None


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None or value is pd.NA or value != value else str(value)


def _workbook_rows(path: Path) -> Iterator[Row]:
    from openpyxl import load_workbook

    try:
        book = load_workbook(io.BytesIO(read_bytes(path)), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError, ValueError):
        raise InputError(f"{path.name} is not an Excel workbook, or is protected.") from None
    sheet = book.worksheets[0]
    sheet.reset_dimensions()
    rows = [[_shown(cell) for cell in row] for row in sheet.iter_rows()]
    while rows and not any(rows[-1]):
        rows.pop()
    width = max(map(len, rows), default=0)
    return ((line, row + [""] * (width - len(row))) for line, row in enumerate(rows, 1))


def _shown(cell: Any) -> str:
    """A cell's text. An ID such as 007 is often the number 7 with a format of zeros."""
    text = _text(cell.value)
    padded = text.isdigit() and len(cell.number_format) > 1 and not cell.number_format.strip("0")
    return text.zfill(len(cell.number_format)) if padded else text


def _from_frame(frame: pd.DataFrame, name: str) -> Table:
    header: list[str] | None = [clean(_text(column)) for column in frame.columns]
    if frame.columns.equals(pd.RangeIndex(frame.shape[1])):
        header = None
    labelled = header is not None and (
        frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index)
    )
    if labelled and header is not None:
        header = [
            "" if frame.index.name in frame.columns else clean(_text(frame.index.name)),
            *header,
        ]

    def rows() -> Iterator[Row]:
        for line, row in enumerate(frame.itertuples(index=labelled, name=None), 1):
            yield line, [_text(value) for value in row]

    return Table(name, header, rows(), frame.shape[1] + labelled)


def _reach(cells: list[str]) -> int:
    return max((k + 1 for k, cell in enumerate(cells) if cell.strip()), default=0)


def _headed(name: str, rows: Iterator[Row], delimiter: str) -> Table:
    top = list(islice(rows, _LOOKAHEAD))
    width = max((_reach(cells) for _, cells in top), default=0)
    if not width:
        raise InputError(f"{name} is empty.")
    at = next(k for k, (_, cells) in enumerate(top) if _reach(cells) == width)
    decimals = any(number(cell) and binary(cell) is None and "." in cell for cell in top[at][1])
    if at and decimals and _reach(top[at - 1][1]) == width - 1:
        # R leaves the heading of its row names out.
        at -= 1
        top[at][1].insert(0, "")
    return Table(
        name,
        [clean(cell) for cell in top[at][1][:width]],
        chain(top[at + 1 :], rows),
        width,
        delimiter,
    )


def _with_header(name: str, rows: Iterator[Row], delimiter: str) -> Table:
    """Pass over titles and empty lines, and take the header if there is one."""
    top = list(islice(rows, _LOOKAHEAD))

    def scored(cells: list[str]) -> bool:
        marks = {cell.strip().lower() for cell in cells[1:]} - {""}
        return marks == {"x"} or any(binary(cell) is not None for cell in cells)

    first = next((k for k, (_, cells) in enumerate(top) if scored(cells)), None)
    if first is None and sum(_reach(cells) > 0 for _, cells in top) < 2:
        raise InputError(f"{name} has no rows of values.")
    body = top[first or 0 :]
    width = Counter(len(cells) for _, cells in body).most_common(1)[0][0]
    needed = max(_reach(cells[:width]) for _, cells in body)
    # R leaves the heading of its row names out, so a header may be one cell short.
    above = [k for k, (_, cells) in enumerate(top[:first]) if _reach(cells) >= max(needed - 1, 1)]
    at = next((k for k in above if _reach(top[k][1]) >= needed), above[-1] if above else None)
    if at is None and first is not None:
        cells = [cell.strip().lower() for cell in top[first][1][:5]]
        # Items or attributes may be headed by their numbers, which pandas counts from 0.
        counting = (
            {"1", "2", "3"} <= set(cells)
            or cells[:3] in (["item", "1", "2"], ["0", "1", "2"])
            or cells == ["", "0", "1", "2"][: max(len(cells), 3)]
        )
        if not counting:
            return Table(name, None, chain(body, rows), width, delimiter)
        at = first
    header = [clean(cell) for cell in top[at or 0][1]]
    if len(header) == width - 1 and needed == width:
        header.insert(0, "")
    return Table(name, header, chain(top[(at or 0) + 1 :], rows), len(header), delimiter)
