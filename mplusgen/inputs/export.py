"""Writes tables for spreadsheets, in which the user's text must stay text."""

import codecs
import csv
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from mplusgen.errors import InputError
from mplusgen.inputs.files import PathLike, read_text, replacing
from mplusgen.inputs.table import open_table

_EXCEL_ROWS = 1_048_575
_FORMULA = re.compile(r"(?![+-][0-9.]+$)(['\t\n]|\s*[=+@-])")
_CHUNK = 50_000


def write_table(table: pd.DataFrame, path: PathLike) -> Path:
    """A workbook if the name ends in .xlsx, otherwise CSV."""
    suffix = Path(path).suffix.lower()
    if suffix in (".xls", ".xlsm", ".ods", ".sav", ".dta", ".sas7bdat", ".rds"):
        raise InputError(f"Cannot write {Path(path).name}: name it .csv or .xlsx.")
    if suffix == ".xlsx" and len(table) > _EXCEL_ROWS:
        raise InputError(
            f"A worksheet holds {_EXCEL_ROWS:,} rows, and there are {len(table):,}. Write CSV."
        )
    with replacing(path) as scratch, scratch.open("wb") as file:
        (_write_workbook if suffix == ".xlsx" else _write_csv)(table, file)
    return Path(path)


def csv_bytes(table: pd.DataFrame) -> bytes:
    _write_csv(table, file := io.BytesIO())
    return file.getvalue()


def first_rows(path: Path) -> tuple[list[str], list[str]]:
    """The headings and first row of a file that `write_table` may have written; else nothing."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as book:
                if sum(name.startswith("xl/worksheets/sheet") for name in book.namelist()) > 1:
                    return [], []
        table = open_table(path, "output", headed=True)
        return table.header or [], next(table.rows, (0, []))[1]
    except (InputError, zipfile.BadZipFile):
        return [], []


def read_csv_rows(path: PathLike) -> list[list[str]]:
    """The cells of a CSV file that `write_table` wrote, as they were before it."""
    return [
        [cell.removeprefix("'") for cell in row] for row in csv.reader(io.StringIO(read_text(path)))
    ]


def _chunks(table: pd.DataFrame) -> Iterator[list[list[Any]]]:
    """Runs of rows as lists of columns, with None for each gap."""
    for start in range(0, len(table), _CHUNK):
        columns = (column for _, column in table.iloc[start : start + _CHUNK].items())
        yield [
            (c.astype(object).where(c.notna(), None) if c.hasnans else c).tolist() for c in columns
        ]


def _inert(cells: list[Any]) -> list[Any]:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    # The csv module leaves a carriage return unquoted, and it would begin a new row.
    cells = [c.replace("\r", "\n") if isinstance(c, str) else c for c in cells]
    return [f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else c for c in cells]


def _write_csv(table: pd.DataFrame, file: BinaryIO) -> None:
    texts = [not pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes]
    words = [table.columns, *(table.iloc[:, k].dropna() for k, text in enumerate(texts) if text)]
    # Excel takes UTF-8 for UTF-8 only after a byte order mark, which plain ASCII can do without.
    plain = all("".join(map(str, each.tolist())).isascii() for each in words)
    encoded = codecs.getwriter("ascii" if plain else "utf-8-sig")(file, "backslashreplace")
    csv.writer(encoded, lineterminator="\n").writerow(_inert(list(table.columns)))
    for columns in _chunks(table):
        columns = [_inert(c) if text else c for c, text in zip(columns, texts, strict=True)]
        csv.writer(lines := io.StringIO(), lineterminator="\n").writerows(
            zip(*columns, strict=True)
        )
        encoded.write(lines.getvalue())


def _write_workbook(table: pd.DataFrame, file: BinaryIO) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        text.data_type = "s"
        return text

    sheet.append([cell(name) for name in table.columns])
    for columns in _chunks(table):
        for row in zip(*columns, strict=True):
            sheet.append([cell(value) for value in row])
    book.save(file)
