"""Holds NAMES and MISSING to the data file."""

from collections.abc import Iterator
from pathlib import Path

from mplusgen.audit.context import Context
from mplusgen.errors import InputError
from mplusgen.inputs.files import read_text
from mplusgen.inputs.rows import NOT_TEXT
from mplusgen.mplus.data_file import declared_columns, locate, read_records, to_responses
from mplusgen.mplus.responses import has_header
from mplusgen.mplus.syntax.source import Fault
from mplusgen.mplus.syntax.to_model import altering


def data_faults(context: Context) -> Iterator[Fault]:
    """`--data` stands in for the named file only if it is a file that Mplus could read."""
    setup, given = context.program.setup, context.spec.data
    names = setup.options["VARIABLE", "NAMES"]
    option = setup.options.get(("DATA", "FILE"))
    if option is None:
        yield names.fault(
            "missing-option",
            "The DATA command with its FILE option is missing.",
            mend="DATA: FILE = name.dat;",
            tolerated=True,
        )
        return
    path = locate(setup.path("DATA"), context.source.path.parent)
    if isinstance(given, str | Path):
        table = Path(given).suffix.lower() in ((*NOT_TEXT, ".csv") if path else NOT_TEXT)
        path = path if table or has_header(read_text(given), setup) else Path(given)
    if path is None:
        yield option.fault(
            "no-data", "The data file is not here, so NAMES was not checked against it.", "note"
        )
        return
    yield from _file_faults(context, path)


def _file_faults(context: Context, path: Path) -> Iterator[Fault]:
    setup = context.program.setup
    names, option = setup.options["VARIABLE", "NAMES"], setup.options["DATA", "FILE"]
    try:
        text = read_text(path)
        if has_header(text, setup):
            message = f"{path.name} begins with a header or other text, which Mplus cannot read."
            yield option.fault("bad-data", message, mend="Remove its first line.", tolerated=True)
            return
        records = read_records(path.name, text, setup)
        if not altering(context.program):
            to_responses(path.name, declared_columns(records, setup), setup, setup.items)
    except InputError as error:
        yield names.fault(
            "names-mismatch",
            str(error),
            mend="List the file's columns in NAMES, in their order, and declare its missing code.",
            tolerated=True,
        )
        return
    if min(records.fields) > len(setup.names):
        message = (
            f"{path.name} has {min(records.fields)} values on a line and NAMES lists "
            f"{len(setup.names)}. Mplus ignores the last ones."
        )
        yield names.fault(
            "names-mismatch",
            message,
            "warning",
            mend="Check that no name was left out before the items.",
        )
