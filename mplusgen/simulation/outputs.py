"""Writes simulated tables with a record of their checksums, so that a rerun knows them again."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pandas as pd

from mplusgen.inputs.checksums import SEAL, is_untouched, is_vouched_for, sealed, voucher
from mplusgen.inputs.export import write_table
from mplusgen.inputs.files import read_bytes, refuse_losing, replacing
from mplusgen.version import VERSION

_FAULT = "is not an untouched result of an earlier simulation"


def refuse_others(paths: Iterable[Path], record: Path, inputs: Sequence[Path], force: bool) -> None:
    for path in paths:
        refuse_losing(path, inputs, force, partial(is_vouched_for, owner=record), _FAULT)
    refuse_losing(record, inputs, force, is_untouched, _FAULT)


def write_recorded(tables: Mapping[Path, pd.DataFrame], record: Path, seed: int) -> None:
    """No file is replaced until all are whole."""
    lines = [f"Simulated by mplusgen {VERSION} with seed {seed}."]
    with ExitStack() as stack:
        for path, table in tables.items():
            scratch = write_table(table, stack.enter_context(replacing(path)))
            lines.append(voucher(path.name, read_bytes(scratch)))
        text = sealed("\n".join([*lines, SEAL, ""]))
        stack.enter_context(replacing(record)).write_text(text, encoding="utf-8")
