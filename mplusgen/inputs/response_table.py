"""Reads answers from a user's table, matching its columns to a model's items."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
import pandas as pd

from mplusgen.arrays import Floats, Ints
from mplusgen.errors import InputError, listed
from mplusgen.inputs.responses import MISSING, Responses
from mplusgen.inputs.table import (
    BLANKS,
    Table,
    TableSource,
    binary,
    clean,
    matching,
    number,
    open_table,
)

Codes = str | float | Sequence[str | float] | None
_PEOPLE = "student|person|respondent|examinee|subject|case"
_ID_HEADING = re.compile(rf"(?i:|id|.*[ _.]id|id[ _.].*|({_PEOPLE})s?(id)?)|.*[a-z]I[Dd]")


@dataclass(frozen=True)
class Columns:
    """The headings of columns that are not items, and further codes for a missing answer."""

    id: str | None = None
    missing: Codes = None
    weight: str | None = None
    frequency: str | None = None
    cluster: str | None = None

    def __post_init__(self) -> None:
        for role, heading in self.headings.items():
            if not isinstance(heading, str):
                raise InputError(f"Give {role}= the heading of a column of the data, as text.")
        if isinstance(self.missing, np.generic | np.ndarray):
            object.__setattr__(self, "missing", self.missing.tolist())

    @property
    def headings(self) -> dict[str, str]:
        return {
            role: each
            for role, each in vars(self).items()
            if role != "missing" and each is not None
        }

    def updated(self, other: "Columns") -> "Columns":
        return replace(self, **{key: each for key, each in vars(other).items() if each is not None})


def is_numbered(items: Sequence[str]) -> bool:
    """Whether the items have no names of their own, so that only their order can match them."""
    return list(items) == [str(number) for number in range(1, len(items) + 1)]


def read_responses(
    source: TableSource | Table | Responses,
    items: Sequence[str],
    columns: Columns,
    *,
    by_order: bool = False,
    partial: bool = False,
    usual_id: str | None = None,
) -> Responses:
    """Answers to `items`, in that order, under the table's own headings where those differ.

    Columns are matched by name. They are taken in order only if the table has no header, or if no
    name matches and the items are numbered or `by_order` is set. With `partial`, an item that has
    no column counts as unanswered. `usual_id` heads the IDs if it is there and no other is named.
    """
    if isinstance(source, Responses):
        return source.select(items)
    table = source if isinstance(source, Table) else open_table(source, "data")
    if columns.id is None and usual_id and matching(usual_id, table.header or []):
        columns = replace(columns, id=usual_id)
    special = {role: table.column(name, role) for role, name in columns.headings.items()}
    places, names = _item_columns(table, items, special, by_order or is_numbered(items), partial)
    present = [place for place in places if place is not None]
    if clash := [role for role, place in special.items() if place in present]:
        raise InputError(f"{table.name}: the {clash[0]} column is also one of the items.")
    guesses = {} if "id" in special else _id_columns(table, [*present, *special.values()])

    codes = _Codes(columns.missing)
    answers = None if special or guesses else _plain_numbers(source, table, present, codes)
    lines: list[int] = []
    texts: dict[str, list[str]] = {}
    if answers is None:
        answers, lines, texts = _scan(table, present, special | guesses, codes)
    header = table.header or []
    id_name, ids = header[special["id"]] if "id" in special else "", texts.get("id")
    if guesses:
        best = max(guesses, key=lambda key: len(set(texts[key])) if len(guesses) > 1 else 0)
        # A first column with no telling heading is an ID only if it tells everybody apart.
        if _ID_HEADING.fullmatch(header[guesses[best]]) or len(
            set(texts[best]) - {"0", "1", ""}
        ) >= max(0.9 * len(answers) - 2, 1):
            id_name, ids = header[guesses[best]], texts[best]
    if ids is None and isinstance(source, pd.DataFrame):
        ids = _row_labels(source, len(answers))
    values = np.full((len(answers), len(items)), MISSING, dtype=np.int8)
    values[:, [k for k, place in enumerate(places) if place is not None]] = answers
    return Responses(
        items=tuple(names),
        values=values,
        ids=None if ids is None else np.array(ids, dtype=object),
        id_name=id_name or "id",
        weights=_amounts(table, lines, texts, "weight"),
        frequencies=_amounts(table, lines, texts, "frequency"),
        clusters=_clusters(table, lines, texts),
    )


def _item_columns(
    table: Table, items: Sequence[str], special: dict[str, int], by_order: bool, partial: bool
) -> tuple[list[int | None], Sequence[str]]:
    header = table.header
    if header is None:
        if table.width != len(items):
            raise InputError(
                f"{table.name} has no header and {table.width} columns, for {len(items)} items. "
                "Add a header row with the items' names, and check that the Q-matrix has one "
                "row per item."
            )
        return list(range(len(items))), items
    found = [matching(item, header) for item in items]
    if twice := [item for item, places in zip(items, found, strict=True) if len(places) > 1]:
        raise InputError(f"{table.name} has more than one column for {listed(twice)}.")
    absent = [item for item, places in zip(items, found, strict=True) if not places]
    if not absent or (partial and len(absent) < len(items)):
        return [places[0] if places else None for places in found], items
    others = [
        k
        for k, name in enumerate(header)
        if k not in special.values() and not _ID_HEADING.fullmatch(name)
    ]
    names = [header[k] for k in others]
    if by_order and len(absent) == len(items) == len(set(names)) == len(names):
        refuse_shuffled(table, names)
        return list(others), names
    unused = [name for name in names if not matching(name, items)]
    hint = f" Its other columns are {listed(unused)}." if unused else ""
    if len(absent) == len(items):
        hint += (
            f" It has {len(names)} columns for the model's {len(items)} items: check the names, "
            "the ID column (--id), and that the Q-matrix is not transposed (one row per item)."
        )
    raise InputError(f"{table.name} has no column for these items: {listed(absent)}.{hint}")


def refuse_shuffled(table: Table, names: list[str]) -> None:
    parts = [re.fullmatch(r"(\D*)([0-9]+)", name) for name in names]
    numbers = [int(part[2]) for part in parts if part]
    if all(parts) and len({part[1] for part in parts if part}) == 1 and numbers != sorted(numbers):
        raise InputError(
            f"{table.name}: the items can be matched only by their order, and the columns "
            f"({listed(names)}) are not in the order of their numbers. Name the items in the "
            "Q-matrix, or sort the columns."
        )


def _id_columns(table: Table, taken: list[int]) -> dict[str, int]:
    """The columns headed like an ID, else the first column if it has no other use."""
    spare = [(k, name) for k, name in enumerate(table.header or []) if k not in taken]
    titled = [k for k, name in spare if name and _ID_HEADING.fullmatch(name)]
    exact = [k for k, name in spare if name.lower() == "id"]
    return {f"id {k}": k for k in exact or titled or [k for k, _ in spare if k == 0]}


def _row_labels(frame: pd.DataFrame, rows: int) -> list[str] | None:
    """An index that does not just count the rows is how the caller knows these people."""
    counts = frame.index.equals(pd.RangeIndex(len(frame)))
    return None if counts or rows != len(frame) else [str(label) for label in frame.index]


class _Codes(dict[str, int]):
    """Each spelling of an answer as an int8's byte, worked out when it is first met."""

    def __init__(self, missing: Codes) -> None:
        given = [missing] if isinstance(missing, str | int | float) else missing or []
        self.texts = BLANKS | {clean(str(code)).lower() for code in given}
        self.numbers = {each for each in map(number, self.texts) if each is not None}
        if self.numbers & {0, 1}:
            raise InputError("0 and 1 are answers, so neither can be the code for a missing one.")

    def __missing__(self, cell: str) -> int:
        gap = clean(cell).lower() in self.texts or number(cell) in self.numbers
        if (code := MISSING % 256 if gap else binary(cell)) is None:
            raise KeyError(cell)
        self[cell] = code
        return code


def _plain_numbers(
    source: TableSource | Table, table: Table, places: list[int], codes: _Codes
) -> Ints | None:
    """A table that is already numbers in memory needs no pass through text."""
    frame = pd.DataFrame(source) if isinstance(source, np.ndarray) else source
    if not isinstance(frame, pd.DataFrame) or frame.shape[1] != table.width:
        return None
    values = frame.to_numpy()
    if values.dtype.kind not in "biuf":
        return None
    values = values[:, places]
    gaps = np.isnan(values) | np.isin(values, list(codes.numbers))
    return (
        np.where(gaps, MISSING, values).astype(np.int8)
        if np.all(gaps | (values == 0) | (values == 1))
        else None
    )


def _scan(
    table: Table, places: list[int], special: dict[str, int], codes: _Codes
) -> tuple[Ints, list[int], dict[str, list[str]]]:
    packed = bytearray()
    lines: list[int] = []
    texts: dict[str, list[str]] = {role: [] for role in special}
    kept = [(texts[role].append, place) for role, place in special.items()]
    # The first place twice, since itemgetter gives no tuple for a single one.
    pick, code = itemgetter(*places, places[0]), codes.__getitem__
    needed = max([*places, *special.values()]) + 1
    for line, cells in table.rows:
        if len(cells) != table.width or (special and not cells[0]):
            if not "".join(cells).strip() and (special or len(cells) < needed):
                continue
            if len(cells) < needed or "".join(cells[table.width :]).strip():
                raise InputError(
                    f"{table.name}, line {line} has {len(cells)} cell(s) where {table.width} are "
                    "expected. Keep a place for each missing answer, and remove notes and totals."
                )
        try:
            packed += bytes(map(code, pick(cells)))
        except KeyError as error:
            place = next(k for k in places if cells[k] == error.args[0])
            raise InputError(
                f"{table.name}, line {line}, column "
                f"{table.header[place] if table.header else place + 1}: {cells[place].strip()!r} "
                "is not 0 or 1. If it marks a missing answer, give it with --missing."
            ) from None
        lines.append(line)
        for append, place in kept:
            append(cells[place].strip())
    if not lines:
        raise InputError(f"{table.name} has no respondents.")
    return np.frombuffer(packed, np.int8).reshape(len(lines), -1)[:, :-1], lines, texts


def _amounts(
    table: Table, lines: list[int], texts: dict[str, list[str]], role: str
) -> Floats | None:
    if role not in texts:
        return None
    commas = [cell for cell in texts[role] if "," in cell]
    if (
        commas
        and table.delimiter != ";"
        and all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", c) for c in commas)
    ):
        raise InputError(
            f"{table.name}: the {role} {commas[0]!r} could be a decimal or a thousand. "
            "Write the column with decimal points and no thousands marks."
        )
    amounts = [number(cell) for cell in texts[role]]
    for line, cell, amount in zip(lines, texts[role], amounts, strict=True):
        if amount is None or amount < 0 or (role == "frequency" and not amount.is_integer()):
            kind = "whole number" if role == "frequency" else "number"
            raise InputError(
                f"{table.name}, line {line}: the {role} {cell!r} is not a {kind} of 0 or more."
            )
    return np.array(amounts, dtype=float)


def _clusters(table: Table, lines: list[int], texts: dict[str, list[str]]) -> Ints | None:
    if "cluster" not in texts:
        return None
    for line, cell in zip(lines, texts["cluster"], strict=True):
        if cell.lower() in BLANKS:
            raise InputError(f"{table.name}, line {line}: the cluster is missing.")
    return pd.factorize(np.array(texts["cluster"], dtype=object))[0]
