"""Finds and reads the responses that belong to Mplus input or output."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mplusgen.errors import InputError
from mplusgen.inputs.files import read_text
from mplusgen.inputs.response_table import Columns, read_responses
from mplusgen.inputs.responses import Responses
from mplusgen.inputs.table import TableSource, matching, open_table
from mplusgen.mplus.data_file import declared_columns, locate, read_records, to_responses
from mplusgen.mplus.output.listing import Listing
from mplusgen.mplus.output.saved_files import read_saved_rows
from mplusgen.mplus.syntax.to_model import Syntax, altering, refusal


def find_responses(
    syntax: Syntax, listing: Listing | None, data: TableSource | None, columns: Columns
) -> Responses:
    """`data` if given, else the file that the input names, else the output's SAVEDATA file."""
    setup, folder = syntax.program.setup, syntax.program.source.path.parent
    source = data if data is not None else locate(setup.path("DATA"), folder)
    changes = altering(syntax.program)
    # With an output, data that are given are checked against its log-likelihood in any case.
    if source is not None and (not changes or (listing and data is not None)):
        return _read(syntax, source, columns)
    saved = read_saved_rows(listing, setup) if listing else None
    if changes and saved is None:
        raise refusal(syntax.program.source, changes)
    if saved is None or not all(item in saved.columns for item in setup.items):
        raise InputError(
            f"The data file {setup.path('DATA')!r} is neither there nor beside "
            f"{syntax.program.source.path.name}. Give the responses with --data (in Python, data=)."
        )
    return _with_own_ids(syntax, to_responses(saved.name, saved.columns, setup, syntax.model.items))


def has_header(text: str) -> bool:
    """Whether a file begins with words, as no data file of Mplus's may."""
    return re.search(r"(?<![0-9.])[^\W\d_]|[;|]", text.lstrip().partition("\n")[0]) is not None


def _read(syntax: Syntax, source: TableSource, columns: Columns) -> Responses:
    setup = syntax.program.setup
    if isinstance(source, pd.DataFrame | np.ndarray) or Path(source).suffix.lower().startswith(
        ".xl"
    ):
        return _from_table(syntax, source, columns)
    text, name = read_text(source), Path(source).name
    first = re.split(r"\s*,\s*|\s+", text.lstrip().partition("\n")[0].strip())
    items_only = (
        len(first) == len(setup.items) < len(setup.names)
        and name.lower() not in setup.path("DATA").lower()
    )
    if has_header(text) or items_only or first == list(syntax.model.items):
        return _from_table(syntax, source, columns)
    found = declared_columns(read_records(name, text, setup), setup)
    return _with_own_ids(syntax, to_responses(name, found, setup, syntax.model.items))


def _from_table(syntax: Syntax, source: TableSource, columns: Columns) -> Responses:
    """A user's own table: by their names, by Mplus's, or else column by column as in NAMES."""
    setup, items = syntax.program.setup, syntax.model.items
    table = open_table(source, "data")
    header = table.header or []
    if columns.missing is None:
        codes = [
            low
            for ranges in setup.missing.values()
            for low, high in ranges
            if low == high not in (0, 1)
        ]
        columns = replace(columns, missing=[*codes, "*"])
    heading = {
        variable: header[found[0]]
        for variable in setup.names
        if (found := matching(variable, header))
    }
    names = list(items)
    if not all(matching(item, header) for item in items):
        if all(item in heading for item in setup.items):
            names = setup.items
        elif (
            len(header) == len(setup.names) > len(items)
            and not any(matching(item, header) for item in items)
            and not syntax.annotations.renamed
        ):
            heading = dict(zip(setup.names, header, strict=True))
            names = [heading[item] for item in setup.items]
    for role, key in (("WEIGHT", "weight"), ("FREQWEIGHT", "frequency"), ("CLUSTER", "cluster")):
        if role in setup.roles and getattr(columns, key) is None:
            if setup.roles[role] not in heading:
                raise InputError(
                    f"The syntax has a {role} variable. Name its column in the data with --{key}."
                )
            columns = replace(columns, **{key: heading[setup.roles[role]]})
    responses = read_responses(source, names, columns, by_order=not syntax.annotations.renamed)
    return replace(responses, items=items)


def own_ids(syntax: Syntax) -> tuple[str, dict[str, str]] | None:
    """The user's heading and IDs by the row numbers that stand for them in generated data."""
    name = syntax.annotations.ids
    path = name and locate(Path(name).name, syntax.program.source.path.parent)
    if not path:
        return None
    table = open_table(path, "IDs")
    pairs = {cells[0]: cells[-1].removeprefix("'") for _, cells in table.rows}
    return (table.header or ["id"])[-1].removeprefix("'"), pairs


def _with_own_ids(syntax: Syntax, responses: Responses) -> Responses:
    if responses.ids is None or (found := own_ids(syntax)) is None:
        return responses
    heading, ids = found
    if not all(each in ids for each in responses.ids):
        return responses
    return replace(
        responses,
        ids=np.array([ids[each] for each in responses.ids], dtype=object),
        id_name=heading,
    )
