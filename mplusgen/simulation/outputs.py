"""Writes simulated tables with a record of their checksums, so that a rerun knows them again."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from mplusgen.inputs.export import refuse_unrecorded, write_recorded
from mplusgen.version import VERSION


def refuse_others(paths: Iterable[Path], record: Path, inputs: Sequence[Path], force: bool) -> None:
    fault = "is not an untouched result of an earlier simulation"
    refuse_unrecorded(paths, record, inputs, force, fault)


def write_simulated(tables: Mapping[Path, pd.DataFrame], record: Path, seed: int) -> None:
    write_recorded(tables, record, f"Simulated by mplusgen {VERSION} with seed {seed}.")
