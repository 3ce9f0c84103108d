"""Matches a user's table to a model that was written in Mplus syntax."""

from dataclasses import dataclass, replace

from mplusgen.errors import InputError
from mplusgen.findings import Finding
from mplusgen.inputs.cells import all_matching
from mplusgen.inputs.item_columns import refuse_shuffled
from mplusgen.inputs.response_table import Columns, read_responses
from mplusgen.inputs.responses import Responses
from mplusgen.inputs.table import TableSource, open_table


@dataclass(frozen=True)
class Variables:
    """What the VARIABLE command says: all `names` in order, the `items` and the other `columns`.

    `by_order` holds where the model has no item names but Mplus's, which a user's table may lack.
    """

    names: tuple[str, ...]
    items: tuple[str, ...]
    columns: Columns
    by_order: bool


def read_by_variables(
    source: TableSource,
    items: tuple[str, ...],
    variables: Variables,
    columns: Columns,
    new_people: bool,
) -> Responses:
    """By the names of `items`, by Mplus's, or else column by column as in NAMES."""
    table = open_table(source, "data")
    laid_out = table.width == len(variables.names) > len(items)
    by_position = table.header is None and laid_out
    if by_position:
        table = replace(table, header=list(variables.names))
    header = table.header or []
    places = zip(variables.names, all_matching(variables.names, header), strict=True)
    heading = {variable: header[found[0]] for variable, found in places if found}
    names, known = list(items), all_matching(items, header)
    if not all(known):
        if all(item in heading for item in variables.items):
            names = list(variables.items)
        elif laid_out and variables.by_order and not any(known):
            heading = dict(zip(variables.names, header, strict=True))
            names = [heading[item] for item in variables.items]
            refuse_shuffled(table, [name for name in header if name in names])
            by_position = True
    for role in () if new_people else ("weight", "frequency", "cluster"):
        if (variable := getattr(variables.columns, role)) and getattr(columns, role) is None:
            if variable not in heading:
                raise InputError(
                    f"The syntax has a {role} variable. Name its column in the data with --{role}."
                )
            columns = replace(columns, **{role: heading[variable]})
    responses = read_responses(
        table,
        names,
        Columns(missing=variables.columns.missing).updated(columns),
        by_order=variables.by_order,
        partial=new_people,
        usual_id=heading.get(variables.columns.id or ""),
    )
    message = "The data's columns were matched by position to the variables in NAMES."
    notes = (Finding("matched-by-position", "note", message),) * by_position
    return replace(responses, items=items, findings=notes + responses.findings)
