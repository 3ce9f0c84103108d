"""The pieces that the page is made of. The template lays each out by its `kind`."""

import base64
from dataclasses import dataclass
from typing import Literal

import pandas as pd
from matplotlib.figure import Figure

from mplusgen.findings import Finding
from mplusgen.layout import Column
from mplusgen.report.canvas import svg
from mplusgen.results import columns_of


@dataclass(frozen=True)
class Text:
    text: str
    kind: Literal["text", "missing", "methods", "reference"] = "text"


@dataclass(frozen=True)
class Findings:
    findings: tuple[Finding, ...]
    kind: str = "findings"


@dataclass(frozen=True)
class Table:
    """A `folded` table holds the numbers behind a figure, and opens on a click."""

    caption: str
    columns: list[Column]
    rows: list[tuple[str, ...]]
    note: str
    folded: bool
    kind: str = "table"


@dataclass(frozen=True)
class Picture:
    """An SVG as an image, in which a browser runs no script and fetches nothing."""

    caption: str
    address: str
    pixels: int
    kind: str = "picture"


Block = Text | Findings | Table | Picture
_HEADINGS = {
    "se": "SE",
    "p_adjusted": "Holm p",
    "min_p_adjusted": "Least Holm p",
    "max_abs_z": "Largest |z|",
    "rmsd": "RMSD",
    "sd": "SD",
    "lower": "95% lower",
    "upper": "95% upper",
    **{name: name for name in ("z", "p", "n", "df")},
}


def table(caption: str, frame: pd.DataFrame, note: str = "", folded: bool = False) -> Table:
    columns = [
        Column(_heading(each.heading), each.cells, each.numeric) for each in columns_of(frame)
    ]
    rows = list(zip(*(each.cells for each in columns), strict=True))
    return Table(caption, columns, rows, note, folded)


def _heading(name: str) -> str:
    return _HEADINGS.get(name, name[:1].upper() + name[1:].replace("_", " "))


def picture(caption: str, figure: Figure) -> Picture:
    address = "data:image/svg+xml;base64," + base64.b64encode(svg(figure)).decode()
    return Picture(caption, address, round(figure.get_figwidth() * 112))
