"""The commands that make their own data: simulate and study."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import mplusgen as mg
from mplusgen.cli.display import progress, show
from mplusgen.cli.options import Force, Hierarchy, Json, Q, Rule, Seed


def _text(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text)


def simulate(
    source: Annotated[
        Path | None,
        Argument(
            metavar="[SPEC.toml|RESULT]",
            help="A TOML spec, or an Mplus .out or saved fit whose estimates are the truth.",
            show_default=False,
        ),
    ] = None,
    *,
    n: Annotated[int, Option("--n", "-n", min=1, help="The number of respondents.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="data.csv", help="The responses to write.")
    ],
    parameters: Annotated[Path | None, _text("FILE", "A table of true item parameters.")] = None,
    scheme: Annotated[
        str | None, _text("SCHEME", "probability:0.2,0.9 (default), or logit:2,1.")
    ] = None,
    proportions: Annotated[
        str | None, _text("LIST", "By profile, such as 000=0.6,111=0.4. By default, equal.")
    ] = None,
    correlation: Annotated[
        str | None, _text("R", "Of a thresholded normal: 0.5, or a range such as 0.5..0.8.")
    ] = None,
    means: Annotated[
        str | None, _text("M", "Of that normal, which is cut at 0: a value, list or range.")
    ] = None,
    missing_rate: Annotated[float, _text("SHARE", "Answers missing completely at random.")] = 0.0,
    booklets: Annotated[int, _text("N", "A ring of booklets, with two of N blocks each.")] = 0,
    q_error: Annotated[float, _text("SHARE", "Also write a Q-matrix with this error.")] = 0.0,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
    q: Q = None,
    rule: Rule = None,
    hierarchy: Hierarchy = None,
    max_order: Annotated[int | None, Option(min=1, help="The highest interaction order.")] = None,
) -> None:
    """Simulate responses from a model or a fit, with the true profiles."""
    found = mg.simulate(
        source,
        n,
        output=output,
        parameters=parameters,
        scheme=scheme,
        proportions=proportions,
        correlation=correlation,
        means=means,
        missing_rate=missing_rate,
        booklets=booklets,
        q_error=q_error,
        seed=seed,
        force=force,
        q=q,
        rule=rule,
        hierarchy=hierarchy,
        max_order=max_order,
    )
    show(found, as_json)


def study(
    file: Annotated[Path, Argument(metavar="STUDY.toml", help="The design.", show_default=False)],
    *,
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The study's folder. Rerun to resume.")
    ],
    replications: Annotated[
        int | None, Option(min=1, help="In place of the file's number: a trial, or more.")
    ] = None,
    workers: Annotated[
        int | None,
        Option("--workers", "--jobs", "-j", min=1, help="By default, one for each core."),
    ] = None,
    scheduler: Annotated[str | None, _text("ADDRESS", "Run on this Dask cluster.")] = None,
    mplus_inputs: Annotated[
        bool, Option("--mplus-inputs", help="Only write each replication's .inp and data to DIR.")
    ] = False,
    collect: Annotated[
        Path | None, _text("FOLDER", "Take the fits from the Mplus outputs of those inputs.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Run a Monte Carlo study: a factorial design, its replications and their summary."""
    if mplus_inputs and collect:
        raise mg.InputError("First --mplus-inputs, then run Mplus, and then --collect.")
    with progress("Replications") as update:
        options: dict[str, Any] = {
            "replications": replications,
            "workers": workers,
            "scheduler": scheduler,
            "force": force,
            "progress": update,
        }
        found = (
            mg.study_inputs(file, output, **options)
            if mplus_inputs
            else mg.study(file, output, collect=collect, **options)
        )
    show(found, as_json)
