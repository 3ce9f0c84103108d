"""An output's tables as CSV files."""

import re
from collections.abc import Iterable
from pathlib import Path

from mplusgen.inputs.export import csv_bytes, first_rows
from mplusgen.inputs.files import (
    refuse_losing,
    write_together,
)
from mplusgen.mplus.output.tables import Output
from mplusgen.mplus.output.to_fit import ListedFit
from mplusgen.mplus.responses import files_behind


def export_tables(
    found: ListedFit | Output, folder: Path, force: bool = False, keep: Iterable[object] = ()
) -> list[Path]:
    """Each table as a CSV file named after the output, with any saved posteriors.

    An earlier export is known by its headings. No file in `keep` is replaced.
    """
    tables = found.tables()
    if isinstance(found, ListedFit) and (posteriors := found.posteriors) is not None:
        tables["posteriors"] = posteriors
    named = {folder / f"{found.listing.path.stem}_{key}.csv": each for key, each in tables.items()}

    def layout(headings: Iterable[str]) -> list[str]:
        return [each for each in headings if not re.fullmatch("(p_)?[0-9]+", each)]

    def is_export(path: Path) -> bool:
        return layout(first_rows(path)[0]) == layout(map(str, named[path].columns))

    setup = found.syntax.program.setup if isinstance(found, ListedFit) else None
    inputs = [*keep, *files_behind(found.listing.path, setup, found.listing)]
    for path in named:
        refuse_losing(path, inputs, force, is_export, "is not an earlier export")
    write_together({path: csv_bytes(table) for path, table in named.items()})
    return list(named)
