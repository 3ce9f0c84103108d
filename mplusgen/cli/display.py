"""Results go to standard output; progress and messages go to standard error."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from mplusgen.findings import Finding, has_error

if TYPE_CHECKING:
    from mplusgen.results import Result

_COLOURS = {"error": "red", "warning": "yellow"}


def _inert(text: str) -> str:
    """Without control characters, by which a name in a file could steer the terminal."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def say(message: str) -> None:
    typer.echo(_inert(message), err=True)


def warn(finding: Finding) -> None:
    say(f"{finding.severity}: {finding.message}")


def print_result(result: "Result", **further: "Result") -> None:
    sections = result.sections()
    # Fit statistics belong under the summary, above the long tables.
    sections[1:1] = [section for part in further.values() for section in part.sections()]
    for section in sections:
        title, _, body = _inert(section.to_text()).partition("\n")
        typer.secho(title, bold=True)
        typer.echo(
            re.sub(
                r"(?m)^(error|warning)(?= \[)", lambda m: typer.style(m[0], _COLOURS[m[0]]), body
            )
            + "\n"
        )


def show(
    result: "Result", as_json: bool, content: dict[str, Any] | None = None, **further: "Result"
) -> None:
    """Print `result` and the `further` parts, then exit with 1 if it has an error finding."""
    from mplusgen.results import plain

    if as_json:
        typer.echo(json.dumps(plain((content or result.to_dict()) | further), allow_nan=False))
    else:
        print_result(result, **further)
    if has_error(getattr(result, "findings", ())):
        raise typer.Exit(1)


@contextmanager
def progress(what: str) -> Iterator[Callable[[int, int], None]]:
    """A counter that shows once a job has taken a second: in place on a terminal, else by lines."""
    live = sys.stderr.isatty()
    due, shown = time.monotonic() + 1, False

    def update(done: int, total: int) -> None:
        nonlocal due, shown
        if time.monotonic() >= due or (done == total and (shown or total > 60)):
            typer.echo(f"{chr(13) * live}{what}: {done} of {total}", err=True, nl=not live)
            due, shown = time.monotonic() + (0.1 if live else 5), True

    try:
        yield update
    finally:
        if shown and live:
            typer.echo(err=True)
