"""Writes the rules that the item tests chose as a spec, with what that spec needs beside it."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mplusgen.analysis.nesting import is_ordered
from mplusgen.analysis.wald import Wald
from mplusgen.errors import InputError
from mplusgen.estimation.agreement import mismatch
from mplusgen.estimation.fit import Fit
from mplusgen.findings import Finding
from mplusgen.inputs.export import write_table
from mplusgen.inputs.files import read_text, refuse_overwriting
from mplusgen.inputs.hierarchy_text import hierarchy_text
from mplusgen.inputs.response_table import read_responses
from mplusgen.inputs.responses import MISSING, Responses
from mplusgen.inputs.spec import Spec
from mplusgen.inputs.table import TableSource
from mplusgen.model.specification import Specification

_MARK = "The simplest rule that each item supports, chosen by mplusgen wald"


def write_selection(
    fit: Fit,
    tests: Wald,
    path: Path,
    data: TableSource | None,
    columns: dict[str, Any],
    force: bool,
    keep: list[object],
) -> tuple[Finding, ...]:
    """No file in `keep` is replaced, even with `force`."""
    from mplusgen.inputs.spec_file import write_spec

    if path.suffix.lower() != ".toml":
        raise InputError(f"The spec's name must end in .toml, unlike {path.name}.")
    full = tests.saturated.model.source
    assert isinstance(full, Specification)
    q, q_path, data_path = (
        full.q,
        *(path.with_name(f"{path.stem}_{part}.csv") for part in ("qmatrix", "responses")),
    )
    before = read_text(path) if path.exists() and path.stat().st_size else ""
    for each in [] if force else [path, q_path, data_path]:
        if (
            each.exists()
            and each.stat().st_size
            and not (_MARK in before and (each == path or f'"{each.name}"' in before))
        ):
            raise InputError(
                f"{each.name} exists and was not written by an earlier selection. Choose another "
                "name, or use --force."
            )
    spec = Spec(
        q_path,
        rule="lcdm",
        items={item: rule for item, rule in tests.selected.items() if rule != "lcdm"},
        hierarchy=hierarchy_text(full.hierarchy),
        structure=full.structure_name,
        monotone=is_ordered(fit.model),
    )
    own = spec.updated(**asdict(fit.columns)).updated(
        data=Path(data) if isinstance(data, str | os.PathLike) else None, **columns
    )
    as_it_stands = _reads_as_it_stands(fit, own)
    for each in [path, q_path] if as_it_stands else [path, q_path, data_path]:
        refuse_overwriting(each, keep)
    written = [
        write_table(
            pd.DataFrame(q.entries, pd.Index(q.items), list(q.attributes))
            .rename_axis("item" + "_" * ("item" in q.attributes))
            .reset_index(),
            q_path,
        )
    ]
    if not as_it_stands:
        table, headings = _as_table(fit.data)
        own = spec.updated(data=data_path, **headings)
        written.append(write_table(table, data_path))
    written.insert(0, write_spec(own, path, _MARK))
    return (Finding("wrote", "note", f"Wrote {', '.join(map(str, written))}."),)


def _reads_as_it_stands(fit: Fit, spec: Spec) -> bool:
    """Whether the spec can point at the user's own file, which Mplus's data files do not allow."""
    try:
        return (
            spec.data is not None
            and mismatch(fit, read_responses(spec.data, fit.model.items, spec.columns)) is None
        )
    except InputError:
        return False


def _as_table(responses: Responses) -> tuple[pd.DataFrame, dict[str, str]]:
    table = (
        pd.DataFrame(responses.values, columns=list(responses.items))
        .astype("Int8")
        .mask(responses.values == MISSING)
    )
    parts = {
        "id": responses.ids,
        "weight": responses.weights,
        "frequency": responses.frequencies,
        "cluster": responses.clusters,
    }
    headings = {
        role: role + "_" * (role in responses.items)
        for role, column in parts.items()
        if column is not None
    }
    for position, (role, heading) in enumerate(headings.items()):
        table.insert(position, heading, np.asarray(parts[role]))
    return table, headings
