"""Finds and reads the responses that belong to Mplus input or output."""

import os
import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mplusgen.errors import InputError
from mplusgen.inputs.cells import matching
from mplusgen.inputs.export import read_csv_rows
from mplusgen.inputs.files import read_text
from mplusgen.inputs.response_table import Columns
from mplusgen.inputs.responses import Responses
from mplusgen.inputs.rows import NOT_TEXT, find_delimiter
from mplusgen.inputs.table import TableSource
from mplusgen.inputs.variables import Variables, read_by_variables
from mplusgen.mplus.data_file import declared_columns, id_texts, locate, read_records, to_responses
from mplusgen.mplus.output.listing import Listing
from mplusgen.mplus.output.saved_files import read_saved_rows
from mplusgen.mplus.syntax.setup import ROLES, Setup
from mplusgen.mplus.syntax.to_model import Syntax, altering, refusal


def find_responses(
    syntax: Syntax,
    listing: Listing | None,
    data: TableSource | None,
    columns: Columns,
    new_people: bool = False,
) -> Responses:
    """`data` if given, else the file that the input names, else the output's SAVEDATA file."""
    setup, folder = syntax.program.setup, syntax.program.source.path.parent
    source = data if data is not None else locate(setup.path("DATA"), folder)
    changes = altering(syntax.program)
    # With an output, data that are given are checked against its log-likelihood in any case.
    if source is not None and (not changes or (listing and data is not None)):
        return _read(syntax, source, columns, new_people and data is not None)
    saved = read_saved_rows(listing, setup) if listing else None
    if changes and saved is None:
        raise refusal(syntax.program.source, changes)
    if saved is None or not all(item in saved.columns for item in setup.items):
        raise InputError(
            f"The data file {setup.path('DATA')!r} is neither there nor beside "
            f"{syntax.program.source.path.name}. Give the responses with --data (in Python, data=)."
        )
    return _with_own_ids(
        syntax,
        to_responses(saved.name, saved.columns, _with_roles(setup, columns), syntax.model.items),
    )


def files_behind(path: Path, setup: Setup | None, listing: Listing | None = None) -> list[Path]:
    """An input or output, and the files that it names for reading."""
    saved = [listing.saved, listing.results] if listing else []
    names = [setup.path("DATA") if setup else "", *(each.name for each in saved if each)]
    return [path, *filter(None, (locate(name, path.parent) for name in names))]


def has_header(text: str, setup: Setup) -> bool:
    """Whether a file begins with words, as Mplus's data may only in columns that a FORMAT skips."""
    first = text.lstrip().partition("\n")[0]
    skips = re.search("[XT]", setup.text("DATA", "FORMAT").upper()) and not re.search(
        "[,;\t]", first
    )
    return not skips and re.search(r"(?<![0-9.])[^\W\d_]|[;|]", first) is not None


def variables_of(syntax: Syntax) -> Variables:
    setup = syntax.program.setup
    codes = {
        low
        for ranges in setup.missing.values()
        for low, high in ranges
        if low == high not in (0, 1)
    }
    headings = {role: setup.roles.get(option) for role, option in ROLES.items()}
    named = syntax.annotations.renamed or syntax.model.items != syntax.annotations.items
    return Variables(
        tuple(setup.names),
        tuple(setup.items),
        Columns(missing=[*sorted(codes), "*"], **headings),
        by_order=not named,
    )


def _with_roles(setup: Setup, columns: Columns) -> Setup:
    """A column option names one of Mplus's variables, or repeats what the syntax says."""
    roles = dict(setup.roles)
    for role, heading in columns.headings.items():
        if found := matching(heading, setup.names):
            roles[ROLES[role]] = setup.names[found[0]]
        elif ROLES[role] not in roles:
            raise InputError(
                f"Mplus's data have no variable {heading!r} for the {role}. Give a table that has "
                "this column with --data."
            )
    return replace(setup, roles=roles)


def _read(syntax: Syntax, source: TableSource, columns: Columns, new_people: bool) -> Responses:
    setup, items = syntax.program.setup, syntax.model.items
    if not isinstance(source, str | os.PathLike) or Path(source).suffix.lower() in NOT_TEXT:
        return read_by_variables(source, items, variables_of(syntax), columns, new_people)
    text, name = read_text(source), Path(source).name
    first = re.split(r"\s*,\s*|\s+", text.lstrip().partition("\n")[0].strip())
    own = name.lower() == PureWindowsPath(setup.path("DATA")).name.lower()
    items_only = len(first) == len(setup.items) < len(setup.names)
    is_table = not own and (items_only or _is_sheet(text, setup))
    if has_header(text, setup) or is_table or first == list(items):
        return read_by_variables(source, items, variables_of(syntax), columns, new_people)
    values = declared_columns(read_records(name, text, setup), setup)
    responses = to_responses(name, values, _with_roles(setup, columns), items)
    responses = replace(responses, file=Path(source))
    # Row numbers stand for the user's IDs only in the data file that was written with the syntax.
    return _with_own_ids(syntax, responses) if own else responses


def _is_sheet(text: str, setup: Setup) -> bool:
    """Whether full rows have empty cells or decimal commas, which Mplus's rules would miscount."""
    if (delimiter := find_delimiter(text)) == ",":
        return False
    rows = (line.split(delimiter.strip(" ") or None) for line in text.split("\n") if line.strip())
    widths, miscounted = set(), False
    for cells in rows:
        widths.add(len(cells))
        miscounted = miscounted or any(not cell.strip() or "," in cell for cell in cells)
    return miscounted and widths in ({len(setup.names)}, {len(setup.items)})


def saved_posteriors(syntax: Syntax, listing: Listing) -> pd.DataFrame | None:
    """Without an ID variable the rows are only numbered, since Mplus may have left some out."""
    setup = syntax.program.setup
    saved = read_saved_rows(listing, setup)
    if saved is None or saved.posteriors.shape[1] != setup.n_classes:
        return None
    table = pd.DataFrame(saved.posteriors, columns=[f"p_{name}" for name in syntax.model.classes])
    table.insert(0, "profile", np.array(syntax.model.classes)[saved.posteriors.argmax(axis=1)])
    if (variable := setup.roles.get("IDVARIABLE")) in saved.columns:
        heading, ids = _own_ids(syntax, variable, id_texts(saved.columns[variable]))
        table.insert(0, heading, ids, allow_duplicates=True)
    else:
        table.insert(0, "saved_row", np.arange(len(table)) + 1)
    return table


def _own_ids(syntax: Syntax, variable: str, ids: NDArray[Any]) -> tuple[str, NDArray[Any]]:
    """The user's heading and IDs for the row numbers that stand for them in generated data."""
    name = syntax.annotations.ids
    if name is None:
        return variable, ids
    path = locate(Path(name).name, syntax.program.source.path.parent)
    rows = read_csv_rows(path) if path else []
    own = {row[0]: row[-1] for row in rows[1:] if row}
    if not all(each in own for each in ids):
        return "row", ids
    return rows[0][-1], np.array([own[each] for each in ids], dtype=object)


def _with_own_ids(syntax: Syntax, responses: Responses) -> Responses:
    if responses.ids is None:
        return responses
    heading, ids = _own_ids(syntax, responses.id_name, responses.ids)
    return replace(responses, ids=ids, id_name=heading)
