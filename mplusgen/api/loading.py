"""Turns what the user points at (a fit, an output or a saved fit) into a `Fit` with its data."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mplusgen.api.syntax import read, usable
from mplusgen.errors import InputError, ModelError
from mplusgen.estimation.agreement import mismatch
from mplusgen.estimation.fit import Fit
from mplusgen.findings import Finding
from mplusgen.inputs.files import PathLike, read_text, refuse_overwriting
from mplusgen.inputs.response_table import Columns, read_responses
from mplusgen.inputs.responses import Responses
from mplusgen.inputs.table import TableSource
from mplusgen.model.specification import Specification
from mplusgen.mplus.output.tables import Output
from mplusgen.mplus.output.to_fit import ListedFit
from mplusgen.mplus.responses import find_responses

ResultSource = Fit | Output | PathLike


def load(path: PathLike, *, q: TableSource | None = None) -> Fit:
    """A saved fit, or an Mplus output."""
    if Path(path).suffix.lower() == ".out" or not read_text(path).lstrip().startswith("{"):
        return usable(read(path, q=q))
    from mplusgen.estimation.saved import load_fit

    return load_fit(path)


def save(result: ResultSource, path: PathLike) -> Path:
    """Write a fit as JSON with full precision and no respondent's data."""
    from mplusgen.estimation.saved import refuse_other_file, save_fit

    refuse_overwriting(path, [result])
    refuse_other_file(path)
    return save_fit(as_fit(result, None, converged=False), path)


def as_fit(result: ResultSource, q: TableSource | None, converged: bool = True) -> Fit:
    """With `converged`, a fit that did not converge is refused: nobody should be scored by it."""
    if isinstance(result, ListedFit) and q is not None:
        result = result.listing.path
    fit = (
        result
        if isinstance(result, Fit)
        else usable(result)
        if isinstance(result, Output)
        else load(result, q=q)
    )
    if converged and not fit.converged:
        raise ModelError(
            "This fit did not converge, or its run was cut off, so its numbers are not estimates."
        )
    return fit


def responses_for(
    fit: Fit, data: TableSource | None, columns: Columns, new_people: bool = False
) -> Responses:
    """`data`, or else the fit's own. New people need no weights, and may lack some items."""
    if data is None and fit.responses is not None:
        return fit.responses
    if isinstance(fit, ListedFit):
        return find_responses(fit.syntax, fit.listing, data, columns, new_people)
    if data is None:
        return fit.data
    usual = Columns(missing=fit.columns.missing) if new_people else replace(fit.columns, id=None)
    columns = replace(
        usual, **{key: each for key, each in asdict(columns).items() if each is not None}
    )
    foreign = not isinstance(fit.model.source, Specification)
    responses = read_responses(
        data,
        fit.model.items,
        columns,
        by_order=foreign,
        partial=new_people,
        usual_id=fit.columns.id,
    )
    return replace(responses, items=fit.model.items)


def with_own_data(
    result: ResultSource,
    data: TableSource | None,
    q: TableSource | None,
    columns: dict[str, Any],
    required: bool = True,
) -> Fit:
    """The fit with the responses that it was estimated from. Tests on any others would be wrong.

    Unless they are `required` or were given, a fit whose data cannot be found does without.
    """
    fit = as_fit(result, q)
    if data is None and fit.responses is not None:
        return fit
    try:
        responses = responses_for(fit, data, Columns(**columns))
        if reason := mismatch(fit, responses):
            raise InputError(
                f"These are not the responses that the model was fitted to: {reason}. Give those "
                "with --data."
            )
    except InputError:
        if required or data is not None:
            raise
        return fit
    return replace(fit, responses=responses)


def mistakes(fit: Fit) -> tuple[Finding, ...]:
    """Warnings that a fit's syntax was mistyped. They go with each result that people act on."""
    return tuple(each for each in fit.findings if each.code == "mistyped-model")
