"""Turns a table's cells into answers: at once where the table is regular, otherwise row by row.

Only the way by rows reports faults, so that there is one set of messages.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter

import numpy as np
import pandas as pd

from mplusgen.arrays import Ints
from mplusgen.errors import InputError
from mplusgen.inputs.cells import BLANKS, as_text, binary, clean, number
from mplusgen.inputs.responses import MISSING
from mplusgen.inputs.rows import Row
from mplusgen.inputs.table import Table

Codes = str | float | Sequence[str | float] | None
_BLOCK = 2**18
_MASKS = np.array([256**size - 1 for size in range(9)], dtype=np.uint64)


@dataclass(frozen=True)
class Answers:
    """`values` is rows by items. `texts` has the other columns that were asked for, by position."""

    values: Ints
    lines: Sequence[int]
    texts: dict[int, list[str]]


class Coding(dict[str, int]):
    """Each spelling of an answer as an int8's byte, worked out when it is first met."""

    def __init__(self, missing: Codes, *usual: str) -> None:
        given = [missing] if isinstance(missing, str | int | float) else missing or []
        self.texts = BLANKS | {clean(str(code)).lower() for code in (*given, *usual)}
        self.numbers = {each for each in map(number, self.texts) if each is not None}
        if any(binary(text) is not None for text in self.texts) or self.numbers & {0, 1}:
            raise InputError("0 and 1 are answers, so neither can be the code for a missing one.")

    def __missing__(self, cell: str) -> int:
        gap = clean(cell).lower() in self.texts or number(cell) in self.numbers
        if (code := MISSING % 256 if gap else binary(cell)) is None:
            raise KeyError(cell)
        self[cell] = code
        return code


def read_answers(table: Table, items: list[int], others: list[int], coding: Coding) -> Answers:
    """`items` and `others` are the positions of columns."""
    try:
        if table.frame is not None and len(table.frame):
            return _of_frame(table.frame, items, others, coding)
        if table.text and table.top:
            return _of_text(table, items, others, coding)
    except KeyError:
        pass
    return _by_rows(table, items, others, coding)


def _of_frame(frame: pd.DataFrame, items: list[int], others: list[int], coding: Coding) -> Answers:
    values = np.empty((len(frame), len(items)), dtype=np.int8)
    chosen = frame if items == list(range(frame.shape[1])) else frame.take(items, axis=1)
    step = max(16 * _BLOCK // len(items), 1)
    for start in range(0, len(frame), step):
        part = chosen.iloc[start : start + step] if len(frame) > step else chosen
        values[start : start + step] = _coded_frame(part, coding)
    texts = {k: [as_text(each).strip() for each in frame.iloc[:, k].tolist()] for k in others}
    return Answers(values, range(1, len(frame) + 1), texts)


def _coded_frame(frame: pd.DataFrame, coding: Coding) -> Ints:
    """Numbers that are 0 or 1 stand as they are. Each other value is looked up once."""
    dtypes = set(frame.dtypes.tolist())
    if numeric := all(dtype.kind in "biuf" for dtype in dtypes):
        plain = all(isinstance(dtype, np.dtype) for dtype in dtypes)
        cells = frame.to_numpy() if plain else frame.to_numpy(float, na_value=np.nan)
    else:
        cells = frame.to_numpy(object)
    values = (cells == 1).view(np.int8) if numeric else np.zeros(cells.shape, np.int8)
    other = (cells != values) if numeric else np.ones(cells.shape, dtype=bool)
    if other.any():
        try:
            kinds, distinct = pd.factorize(cells[other])
        except TypeError:
            raise KeyError("a cell is a list or a table") from None
        codes = np.array([coding[as_text(each)] for each in [*distinct.tolist(), None]], np.uint8)
        values[other] = codes[kinds].view(np.int8)
    return np.asarray(values)


def _of_text(table: Table, items: list[int], others: list[int], coding: Coding) -> Answers:
    """Raises KeyError at anything but full rows, one to a line, with answers of up to 8 bytes."""
    parts: list[Ints] = []
    texts: dict[int, list[str]] = {k: [] for k in others}
    for block in _blocks(table):
        starts, ends = _bounds(block, table.delimiter, table.width)
        parts.append(_coded(block, starts.take(items, axis=1), ends.take(items, axis=1), coding))
        for k, cells in texts.items():
            spans = zip(starts[:, k].tolist(), ends[:, k].tolist(), strict=True)
            cells += [_unquoted(block[start:end]) for start, end in spans]
    values, line = np.concatenate(parts), table.top[0][0]
    for row in np.flatnonzero((values == MISSING).all(axis=1)):
        if not any(cells[row] for cells in texts.values()) and (texts or row == len(values) - 1):
            raise KeyError("a row that may be empty")
    return Answers(values, range(line, line + len(values)), texts)


def _coded(block: bytes, starts: Ints, ends: Ints, coding: Coding) -> Ints:
    """Each cell's bytes are taken as one number, so that each spelling is looked up once."""
    sizes = ends - starts
    if (longest := sizes.max()) > 8:
        raise KeyError("a long cell")
    if longest <= 1:
        kinds = np.frombuffer(block, np.uint8).take(starts) * sizes.astype(np.uint8)
        met = {each: each for each in np.flatnonzero(np.bincount(kinds.ravel())).tolist()}
    else:
        words = np.ndarray(len(block), "<u8", block + bytes(7), strides=(1,))
        kinds, distinct = pd.factorize((words[starts] & _MASKS[sizes]).ravel())
        met = dict(enumerate(distinct.tolist()))
    codes = np.zeros(max(met) + 1, np.uint8)
    for kind, word in met.items():
        codes[kind] = coding[_unquoted(word.to_bytes(8, "little").rstrip(b"\0"))]
    return codes.take(kinds).view(np.int8).reshape(sizes.shape)


def _blocks(table: Table) -> Iterator[bytes]:
    """The rows of values, in runs of whole lines that stay in the processor's cache."""
    text, start, stop = table.text, 0, len(table.text)
    for _ in range(table.top[0][0] - 1):
        start = text.index("\n", start) + 1
    while text[stop - 1] == "\n":
        stop -= 1
    while start < stop:
        end = text.find("\n", start + _BLOCK, stop)
        end = stop if end < 0 else end
        yield text[start:end].encode() + b"\n"
        start = end + 1


def _bounds(block: bytes, delimiter: str, width: int) -> tuple[Ints, Ints]:
    """Where each cell starts and ends, as rows by columns."""
    marks = np.frombuffer(block, np.uint8)
    breaks = marks == ord("\n")
    gaps = breaks | (marks == ord(delimiter))
    if delimiter == " ":
        gaps |= marks == ord("\t")
    if b'"' in block:
        quotes = marks == ord('"')
        inside = np.logical_xor.accumulate(quotes)
        opening = np.flatnonzero(quotes & inside)
        if (inside & breaks).any() or not (gaps | quotes)[opening - 1].all():
            raise KeyError("a quote that does not enclose a cell")
        gaps &= ~inside
    ends = np.flatnonzero(gaps)
    starts = np.concatenate([[0], ends[:-1] + 1])
    if delimiter == " ":
        filled = starts < ends
        starts, ends = starts[filled], ends[filled]
    counts = np.diff(np.searchsorted(ends, np.flatnonzero(breaks), "right"), prepend=0)
    if (counts != width).any() or (width == 1 and (starts == ends).any()):
        raise KeyError("a ragged or empty line")
    return starts.reshape(-1, width), ends.reshape(-1, width)


def _unquoted(cell: bytes) -> str:
    text = cell.decode()
    if text[:1] == '"':
        if not text.rstrip().endswith('"'):
            raise KeyError("text after a quote")
        text = text.rstrip()[1:-1].replace('""', '"')
    return text.strip()


def _by_rows(table: Table, items: list[int], others: list[int], coding: Coding) -> Answers:
    packed, lines, filled = bytearray(), [], 0
    texts: dict[int, list[str]] = {k: [] for k in others}
    # The first place twice, since itemgetter gives no tuple for a single one.
    pick, code = itemgetter(*items, items[0]), coding.__getitem__
    needed = 1 + max(*items, *others, *(k for k, name in enumerate(table.header or []) if name), 0)
    for line, cells in table.rows:
        empty = not cells[0].strip() and not "".join(cells).strip()
        # Where there is nothing but answers, a full row of blanks is somebody who gave none.
        if empty and (others or len(cells) < needed):
            continue
        if len(cells) != table.width and (
            len(cells) < needed or "".join(cells[table.width :]).strip()
        ):
            raise InputError(
                f"{table.place(line)} has {len(cells)} cell(s) where {table.width} are expected. "
                "Keep a place for each missing answer, and remove notes and totals."
            )
        try:
            packed += bytes(map(code, pick(cells)))
        except KeyError as error:
            column = next(k for k in items if cells[k] == error.args[0])
            raise _stray(table, (line, cells), column, packed, items) from None
        lines.append(line)
        filled = filled if empty else len(lines)
        for k, column_texts in texts.items():
            column_texts.append(cells[k].strip())
    if not filled:
        raise InputError(f"{table.name} has no respondents.")
    values = np.frombuffer(packed, np.int8).reshape(len(lines), -1)
    return Answers(values[:filled, :-1], lines[:filled], texts)


def _stray(table: Table, row: Row, column: int, before: bytearray, items: list[int]) -> InputError:
    line, cell = row[0], row[1][column].strip()
    fault = f"{table.place(line, column)}: {cell[:40]!r} is not 0 or 1."
    if number(cell) == 2:
        earlier = before[items.index(column) :: len(items) + 1]
        later = (cells[column] for _, cells in islice(table.rows, 1000) if column < len(cells))
        if 0 not in earlier and 0 not in map(binary, later):
            return InputError(
                f"{fault} The item seems to be coded 1/2. Recode it as 0 for a wrong answer and 1 "
                "for a right one."
            )
    return InputError(
        f"{fault} If it marks a missing answer, give it with --missing (in Python, missing=). "
        "Otherwise score the answer as 0 or 1, or remove the row if it is not a respondent's."
    )
