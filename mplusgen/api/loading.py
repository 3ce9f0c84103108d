"""Turns what the user points at (a fit, an output or a saved fit) into a `Fit` with its data."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mplusgen.api.syntax import read, usable
from mplusgen.errors import InputError, ModelError
from mplusgen.estimation.agreement import mismatch
from mplusgen.estimation.fit import Fit
from mplusgen.findings import Finding
from mplusgen.inputs.files import PathLike, paths_among, read_text
from mplusgen.inputs.qmatrix_table import read_qmatrix
from mplusgen.inputs.response_table import Columns, read_responses
from mplusgen.inputs.responses import Responses
from mplusgen.inputs.table import TableSource
from mplusgen.inputs.variables import read_by_variables
from mplusgen.mplus.output.tables import Output
from mplusgen.mplus.output.to_fit import ListedFit
from mplusgen.mplus.responses import files_behind, find_responses

ResultSource = Fit | Output | PathLike


def load(path: PathLike, *, q: TableSource | None = None) -> Fit:
    """A saved fit, or an Mplus output."""
    if Path(path).suffix.lower() == ".out" or not read_text(path).lstrip().startswith("{"):
        return usable(read(path, q=q))
    from mplusgen.estimation.saved import load_fit

    return load_fit(path)


def save(result: ResultSource, path: PathLike, *, force: bool = False) -> Path:
    """Write a fit as JSON with full precision and no respondent's data.

    It replaces an earlier saved fit, and any other file only with `force`.
    """
    from mplusgen.estimation.saved import refuse_other_file, save_fit

    fit = as_fit(result, None, converged=False)
    refuse_other_file(path, files_of(fit, result), force)
    return save_fit(fit, path)


def files_of(fit: Fit, *sources: object) -> list[Path]:
    """The files that a fit rests on, and those among `sources`. No result may replace them."""
    files = paths_among([*sources, fit.responses and fit.responses.file])
    if isinstance(fit, ListedFit):
        files += files_behind(fit.listing.path, fit.syntax.program.setup, fit.listing)
    return files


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
    return _holding(fit, responses)


def with_any_data(
    result: ResultSource, data: TableSource | None, q: TableSource | None, columns: dict[str, Any]
) -> tuple[Fit, bool]:
    """The fit with its own responses if they are found, or with other people's; and which."""
    if data is None:
        return with_own_data(result, None, q, columns, required=False), False
    fit = as_fit(result, q)
    responses = responses_for(fit, data, Columns(**columns), new_people=True)
    own = responses
    # New people are read without the fit's weights and clusters, which its own sample needs.
    stated = (fit.variables.columns if fit.variables else Columns()).updated(fit.columns)
    lacks_counts = stated.frequency and responses.frequencies is None
    lacks_design = (stated.weight and responses.weights is None) or (
        stated.cluster and responses.clusters is None
    )
    if lacks_counts or (lacks_design and responses.n == fit.n):
        with suppress(InputError):
            own = responses_for(fit, data, Columns(**columns))
    if mismatch(fit, own) is None:
        return _holding(fit, own), False
    return replace(fit, responses=responses), True


def _holding(fit: Fit, responses: Responses) -> Fit:
    if responses.clusters is not None and not fit.is_clustered:
        fit = replace(fit, errors="sandwich", scaled_tests=True, stated_scaling=None)
    return replace(fit, responses=responses)


def mistakes(fit: Fit) -> tuple[Finding, ...]:
    """Warnings that a fit is not what it seems, and how its data were read.

    They go with each result that people act on.
    """
    codes = ("mistyped-model", "reversed-attribute")
    reading = fit.responses.findings if fit.responses else ()
    return (*(each for each in fit.findings if each.code in codes), *reading)
