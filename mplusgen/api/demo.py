"""The whole loop on the ECPE example."""

from importlib.resources import files
from pathlib import Path

from mplusgen.api.models import generate
from mplusgen.api.syntax import check, run
from mplusgen.audit.check import Check
from mplusgen.errors import InputError
from mplusgen.inputs.files import read_text, write_text


def demo(folder: Path) -> Check:
    """Copy the example, write its syntax, fit that natively and check the listing."""
    examples = {
        each.name: each.read_text("utf-8")
        for each in files("mplusgen_examples").iterdir()
        if each.name.endswith((".csv", ".toml", ".md"))
    }
    for name, text in examples.items():
        if (folder / name).exists() and read_text(folder / name) != text:
            raise InputError(
                f"{folder / name} exists and is not the example's. Choose an empty folder."
            )
    for name, text in examples.items():
        write_text(folder / name, text)
    generate(folder / "six_items.toml", folder / "six_items.inp")
    run(generate(folder / "ecpe.toml", folder / "ecpe.inp").path)
    return check(folder / "ecpe.native.out")
