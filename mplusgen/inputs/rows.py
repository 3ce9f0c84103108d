"""The rows of each kind of file, as text."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from mplusgen.errors import InputError
from mplusgen.inputs.cells import as_text, binary, number
from mplusgen.inputs.files import read_bytes

Row = tuple[int, list[str]]
"""A line number and its cells."""

LOOKAHEAD = 60
WORKBOOKS = (".xlsx", ".xlsm")
STATISTICS = (".sav", ".zsav", ".dta", ".sas7bdat")
UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".rds", ".rda", ".rdata", ".por", ".xpt")
NOT_TEXT = (*WORKBOOKS, *STATISTICS, *UNREAD)
_MAX_CELLS = 100_000_000
_Q_SHEET = re.compile(r"(?i)q([ _.-]?matri\w+)?")
_DECIMAL_COMMA = re.compile(r"-?\d*,\d+([eE][+-]?\d+)?")


def find_delimiter(text: str) -> str:
    """The mark that splits most of the first lines into one number of cells."""
    top = text[:400_000].split("\n", LOOKAHEAD)[:LOOKAHEAD]
    lines = [re.sub('"[^"]*"', "", line) for line in top if line.strip()]

    def agreement(mark: str) -> int:
        counts = Counter(
            line.count(mark) for line in lines if mark != "," or not _has_decimal_commas(line)
        )
        return max((lines for marks, lines in counts.items() if marks), default=0)

    best = max("\t;|,", key=agreement)
    return best if 2 * agreement(best) >= len(lines) else " "


def _has_decimal_commas(line: str) -> bool:
    """Whether blanks part the cells, and the commas stand inside numbers."""
    cells = line.split()
    decimals = sum(_DECIMAL_COMMA.fullmatch(cell) is not None for cell in cells)
    return decimals > 1 or (decimals == line.count(",") and len(cells) > 2)


def text_rows(name: str, text: str, delimiter: str) -> Iterator[Row]:
    lines = (match[0] for match in re.finditer(r".+\n?|\n", text))
    if delimiter == " ":
        lines = (line.replace("\t", " ").replace("\u00a0", " ").strip() + "\n" for line in lines)
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            if reader.line_num > line and _holds_rows(cells, delimiter):
                raise csv.Error("a cell runs over other rows")
            if len(cells) > 1 or (cells and cells[0].strip()):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {line}: {error}. Is a quote left open?") from None


def _holds_rows(cells: list[str], delimiter: str) -> bool:
    """A cell may have line breaks, but not lines of answers."""
    inner = (line.split(delimiter) for cell in cells for line in cell.split("\n")[1:])
    return any(len(line) >= len(cells) and _has_values([line]) for line in inner)


def _has_values(rows: Iterable[list[str]]) -> bool:
    return any(binary(cell) is not None or cell.lower() == "x" for row in rows for cell in row)


def workbook_rows(path: Path, is_q: bool) -> tuple[str | None, Iterator[Row]]:
    """The first visible sheet that holds a table, and its title if there are other sheets.

    Where one workbook holds the Q-matrix and the responses, a title such as `Q` tells them apart.
    """
    from openpyxl import load_workbook

    content = io.BytesIO(read_bytes(path))
    try:
        with warnings.catch_warnings(action="ignore"):
            book = load_workbook(content, read_only=True, data_only=True)
            shown = [each for each in book.worksheets if each.sheet_state == "visible"]
            shown.sort(key=lambda each: bool(_Q_SHEET.fullmatch(each.title)) != is_q)
            sheet = next(filter(_holds_table, shown), shown[0])
            rows = list(_sheet_rows(sheet))
    except Exception:  # a damaged file raises whatever its zip or XML parser does
        raise InputError(
            f"{path.name} is not an Excel workbook, or is damaged or protected. Save it again as "
            ".xlsx or .csv."
        ) from None
    while rows and not rows[-1]:
        rows.pop()
    width = max(map(len, rows), default=0)
    if len(rows) * width > _MAX_CELLS:
        raise InputError(
            f"{path.name} spans {len(rows):,} rows and {width:,} columns, and the limit is "
            f"{_MAX_CELLS:,} cells. Clear any stray cell far from the table, or save it as .csv."
        )
    first = next((k for k, row in enumerate(rows) if row), 0)
    padded = ((k + 1, rows[k] + [""] * (width - len(rows[k]))) for k in range(first, len(rows)))
    return (sheet.title if len(shown) > 1 else None), padded


def _holds_table(sheet: Any) -> bool:
    """Notes may hold a number too, but not in row after row."""
    rows = [row for row in _sheet_rows(sheet, LOOKAHEAD) if len(row) > 1]
    numeric = sum(_has_values([row]) or any(number(cell) for cell in row) for row in rows)
    return numeric > 0 and 2 * numeric >= len(rows) > 1


def _sheet_rows(sheet: Any, most: int | None = None) -> Iterator[list[str]]:
    sheet.reset_dimensions()
    for row in sheet.iter_rows(max_row=most):
        cells = [_shown(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        yield cells


def _shown(cell: Any) -> str:
    """A cell's text. An ID such as 007 is often the number 7 with a format of zeros."""
    text = as_text(cell.value)
    padded = text.isdigit() and len(cell.number_format) > 1 and not cell.number_format.strip("0")
    return text.zfill(len(cell.number_format)) if padded else text


def statistics_frame(path: Path) -> pd.DataFrame:
    """An SPSS, Stata or SAS file's codes, not their labels. Declared missing values are gaps."""
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            f"Reading {path.name} needs pyreadstat. In mplusgen's folder run pip install "
            '".[stats]", or save the table as .csv or .xlsx.'
        ) from None
    suffix = path.suffix.lower()
    reader = getattr(pyreadstat, f"read_{suffix[1:].removeprefix('z')}")
    read_bytes(path, 0)
    try:
        frame: pd.DataFrame = reader(str(path), disable_datetime_conversion=True)[0]
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError) as error:
        raise InputError(f"{path.name} is not a usable {suffix} file: {error}.") from None
    return frame


def frame_rows(frame: pd.DataFrame) -> Iterator[Row]:
    for line, row in enumerate(_cells_by_row(frame), 1):
        yield line, [as_text(value) for value in row]


def _cells_by_row(frame: pd.DataFrame) -> Iterator[list[object]]:
    for start in range(0, len(frame), 10_000):
        part = frame.iloc[start : start + 10_000] if len(frame) > 10_000 else frame
        yield from part.to_numpy(object).tolist()
