"""The `mplusgen` command."""

import io
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from mplusgen.cli import analyses, models, syntax
from mplusgen.cli.display import say, show
from mplusgen.cli.options import Json, with_groups
from mplusgen.errors import InputError, MplusgenError
from mplusgen.version import VERSION

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"mplusgen {VERSION}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Write, verify and cross-validate Mplus syntax for diagnostic classification models.

    Exit status: 0 fine, 1 a fault in the model or output, 2 unusable input.
    """


def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put the example.")] = Path(
        "mplusgen-demo"
    ),
    *,
    as_json: Json = False,
) -> None:
    """Copy the ECPE example into DIR and run the whole loop on it."""
    from mplusgen.api.demo import demo as run_demo

    result = run_demo(folder)
    say(
        f"In {folder}: ecpe.toml specifies the LCDM for the ECPE grammar test, and ecpe.inp is its "
        "Mplus syntax.\necpe.native.out is mplusgen's own native fit of that syntax. Mplus was "
        "not run.\nWith Mplus, run ecpe.inp there, then `mplusgen check ecpe.out`. Its free demo "
        "can run six_items.inp.\n"
    )
    show(result, as_json)


def _with_exit_status(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def guarded(**values: Any) -> None:
        try:
            command(**values)
        except MplusgenError as error:
            say(f"error: {error}")
            raise typer.Exit(2 if isinstance(error, InputError) else 1) from None

    return guarded


for _command in (
    demo,
    models.generate,
    models.fit,
    syntax.run,
    syntax.read,
    syntax.check,
    syntax.verify,
    analyses.wald,
    analyses.compare,
    analyses.errors,
    analyses.itemfit,
    analyses.validate_q,
    analyses.scores,
    analyses.classify,
    analyses.reliability,
):
    app.command()(with_groups(_with_exit_status(_command)))


def main() -> None:
    # A name that the console's encoding lacks must not end a finished run in an error.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # `--mplus` is a flag that a path may follow, which the parser cannot take after an equals sign.
    app(
        [
            part
            for each in sys.argv[1:]
            for part in (each.split("=", 1) if each.startswith("--mplus=") else [each])
        ],
        prog_name="mplusgen",
    )
