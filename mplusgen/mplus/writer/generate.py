"""Writes an Mplus input and, beside it, the files that it names."""

import re
import zlib
from collections.abc import Callable, Sequence
from itertools import compress, count
from pathlib import Path

import numpy as np
import pandas as pd

from mplusgen.arrays import Floats
from mplusgen.errors import InputError, listed
from mplusgen.inputs.export import write_table
from mplusgen.inputs.files import read_bytes, write_text
from mplusgen.inputs.responses import Responses
from mplusgen.inputs.spec import PassThrough
from mplusgen.model.model import Model
from mplusgen.mplus.syntax.annotations import MARK
from mplusgen.mplus.writer.data_text import answer_lines, design_columns, joined, keeps_ids
from mplusgen.mplus.writer.generated import Generated
from mplusgen.mplus.writer.options import merged, saved_names
from mplusgen.mplus.writer.start_values import start_values
from mplusgen.mplus.writer.syntax_text import Files, syntax_text, writable


def write_input(
    model: Model,
    path: Path,
    responses: Responses | None,
    estimate: Callable[[], Floats] | None,
    *,
    all_starts: bool,
    title: str | None,
    extra: PassThrough,
    force: bool,
    keep: Sequence[Path] = (),
) -> Generated:
    """`estimate` runs the native fit once all else is in order. No file in `keep` is replaced."""
    writable(model)
    merged({}, extra)
    if path.suffix.lower() in (".dat", ".res", ".out", ".csv"):
        raise InputError(f"{path.name} could be one of Mplus's other files. End its name in .inp.")
    before = read_bytes(path).decode("ascii", "replace") if path.exists() else ""
    if before.strip() and MARK not in before and not force:
        raise InputError(
            f"{path.name} exists and mplusgen did not write it. Choose another name, or use "
            "--force."
        )
    stem = _stem(path)
    contents: dict[str, str] = {}
    files = Files(f"{stem}.dat", f"{stem}_cprob.dat", f"{stem}.res", {}, has_data=False)
    if responses is not None:
        if constant := list(compress(model.items, ~responses.varied)):
            raise InputError(
                f"Mplus needs both right and wrong answers to each item. Remove {listed(constant)}."
            )
        columns = design_columns(responses)
        text = joined([*columns.values(), answer_lines(responses.values, ".")])

        def vacant(name: str) -> bool:
            """A file is ours to replace if our earlier input named it as its own."""
            there = path.parent / name
            named = re.search(rf'(FILE = |ids = "){re.escape(name)}[;"]', before)
            ours = MARK in before and "Write this file" not in before and named is not None
            return not there.exists() or (ours and not any(there.samefile(each) for each in keep))

        def chosen(ending: str) -> str:
            return next(filter(vacant, (f"{stem}{f'_{n}' * (n > 1)}{ending}" for n in count(1))))

        ids = None if keeps_ids(responses) else chosen("_ids.csv")
        files = Files(
            chosen(".dat"), files.posteriors, files.results, dict(columns.keys()), True, ids
        )
        contents[files.data] = text
    needed = [path.name, files.data, files.ids or path.name, *(each.name for each in keep)]
    if lost := [name for name in needed if name.lower() in saved_names(extra)]:
        raise InputError(f"SAVEDATA would make Mplus write over {lost[0]}. Choose another name.")
    starts = start_values(model, estimate() if estimate else None)
    syntax = syntax_text(model, files, starts, all_starts, title, extra)
    written = [write_text(path.parent / name, text) for name, text in contents.items()]
    if files.ids and responses is not None:
        table = pd.DataFrame({"row": np.arange(len(responses.values)) + 1, "id": responses.ids})
        written.append(
            write_table(
                table.set_axis(["mplus_id", responses.id_name], axis=1), path.parent / files.ids
            )
        )
    return Generated(path, syntax, (write_text(path, syntax), *written))


def _stem(path: Path) -> str:
    """A short, plain base for file names. Two inputs in one folder never get the same."""
    if re.fullmatch("[A-Za-z0-9_-]{1,40}", path.stem):
        return path.stem
    plain = re.sub("[^A-Za-z0-9]+", "_", path.stem).strip("_")[:30] or "model"
    return f"{plain}_{zlib.crc32(path.stem.encode(errors='replace')):08x}"
