"""The whole loop on the ECPE example."""

from importlib.resources import files
from pathlib import Path

from mplusgen.api.models import generate
from mplusgen.api.syntax import check, run
from mplusgen.audit.check import Check
from mplusgen.inputs.files import read_text, refuse_losing, write_together


def demo(folder: Path, force: bool = False) -> Check:
    """Copy the example, write its syntax, fit that natively and check the listing."""
    examples = {
        folder / each.name: each.read_text("utf-8")
        for each in files("mplusgen_examples").iterdir()
        if each.name.endswith((".csv", ".toml", ".md", ".inp"))
    }
    for path in examples:
        refuse_losing(
            path,
            (),
            force,
            lambda there: read_text(there) == examples[there],
            "is not the example's",
        )
    write_together(dict(examples))
    generate(folder / "six_items.toml", folder / "six_items.inp", force=force)
    run(generate(folder / "ecpe.toml", folder / "ecpe.inp", force=force).path, force=force)
    return check(folder / "ecpe.native.out")
