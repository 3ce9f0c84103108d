"""An output's tables as CSV files."""

from collections.abc import Iterable
from pathlib import Path

from mplusgen.inputs.export import hidden_record, refuse_unrecorded, write_recorded
from mplusgen.mplus.output.tables import Output
from mplusgen.mplus.output.to_fit import ListedFit
from mplusgen.mplus.responses import files_behind


def export_tables(
    found: ListedFit | Output, folder: Path, force: bool = False, keep: Iterable[object] = ()
) -> list[Path]:
    """Each table as a CSV file named after the output, with any saved posteriors.

    No file in `keep` is replaced.
    """
    tables = found.tables()
    if isinstance(found, ListedFit) and (posteriors := found.posteriors) is not None:
        tables["posteriors"] = posteriors
    named = {folder / f"{found.listing.path.stem}_{key}.csv": each for key, each in tables.items()}

    setup = found.syntax.program.setup if isinstance(found, ListedFit) else None
    inputs = [*keep, *files_behind(found.listing.path, setup, found.listing)]
    record = hidden_record(folder / found.listing.path.stem)
    refuse_unrecorded(named, record, inputs, force, "is not an earlier export, or was edited")
    write_recorded(named, record, "Exported by mplusgen.")
    return list(named)
