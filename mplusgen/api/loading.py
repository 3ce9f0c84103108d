"""Turns what the user points at (a fit, an output or a saved fit) into a `Fit` with its data."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mplusgen.api.syntax import read, usable
from mplusgen.errors import InputError, ModelError
from mplusgen.estimation.agreement import mismatch
from mplusgen.estimation.fit import Fit
from mplusgen.findings import Finding
from mplusgen.inputs.files import PathLike, read_text, refuse_overwriting
from mplusgen.inputs.qmatrix_table import read_qmatrix
from mplusgen.inputs.response_table import Columns, read_responses
from mplusgen.inputs.responses import Responses
from mplusgen.inputs.table import TableSource
from mplusgen.inputs.variables import read_by_variables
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
    if q is not None and not isinstance(fit, ListedFit) and not _has_q(fit, q):
        raise InputError(
            "--q names the items and attributes of an Mplus output. This fit has a Q-matrix of its "
            "own, and it is another."
        )
    if converged and not fit.converged:
        raise ModelError(
            "This fit did not converge, or its run was cut off, so its numbers are not estimates."
        )
    return fit


def _has_q(fit: Fit, q: TableSource) -> bool:
    own, other = fit.model.q, read_qmatrix(q)
    return (
        own is not None
        and own.attributes == other.attributes
        and own.entries.tolist() == other.entries.tolist()
    )


def responses_for(
    fit: Fit, data: TableSource | None, columns: Columns, new_people: bool = False
) -> Responses:
    """`data`, or else the fit's own. New people need no weights, and may lack some items."""
    if data is None and fit.responses is not None:
        if columns != Columns():
            raise InputError(
                "This fit already holds its responses. To read them with other columns, give the "
                "data again."
            )
        return fit.responses
    if isinstance(fit, ListedFit):
        return find_responses(fit.syntax, fit.listing, data, columns, new_people)
    if data is None:
        return fit.data
    usual = Columns(missing=fit.columns.missing) if new_people else replace(fit.columns, id=None)
    items, columns = fit.model.items, usual.updated(columns)
    if fit.variables:
        return read_by_variables(data, items, fit.variables, columns, new_people)
    responses = read_responses(data, items, columns, partial=new_people, usual_id=fit.columns.id)
    return replace(responses, items=items)


def with_own_data(
    result: ResultSource,
    data: TableSource | None,
    q: TableSource | None,
    columns: dict[str, Any],
    required: bool = True,
) -> Fit:
    """The fit with the responses that it was estimated from. Tests on any others would be wrong.

    Unless they are `required` or were asked for, a fit whose data cannot be found does without.
    """
    fit, given = as_fit(result, q), Columns(**columns)
    try:
        if (responses := responses_for(fit, data, given)) is fit.responses:
            return fit
        if reason := mismatch(fit, responses):
            raise InputError(
                f"These are not the responses that the model was fitted to: {reason}. Give those "
                "with --data."
            )
    except InputError:
        if required or data is not None or given != Columns():
            raise
        return fit
    if responses.clusters is not None and not fit.is_clustered:
        fit = replace(fit, errors="sandwich", scaled_tests=True, stated_scaling=None)
    return replace(fit, responses=responses)


def mistakes(fit: Fit) -> tuple[Finding, ...]:
    """Warnings that a fit is not what it seems. They go with each result that people act on."""
    return tuple(
        each for each in fit.findings if each.code in ("mistyped-model", "reversed-attribute")
    )
