"""Text laid out for a terminal of 80 columns, measured in the cells that it takes there."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rich.cells import cell_len, chop_cells

WIDTH = 80
_GAP = 2
_NARROWEST_TEXT, _WIDEST_IN_BLOCKS, _WIDEST_KEYS = 20, 34, 44
REMARKS = ("note", "reason")
# Controls, the marks that reverse the direction of text, and what is no character at all.
_STEERING = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


@dataclass(frozen=True)
class Column:
    heading: str
    cells: Sequence[str]
    numeric: bool


def inert(text: str, encoding: str = "utf-8") -> str:
    """Without what could steer a terminal, and with escapes for what `encoding` lacks."""
    text = _STEERING.sub("?", text).replace("\t", " ")
    return text.encode(encoding, "backslashreplace").decode(encoding)


def wrapped(text: str, width: int = WIDTH, hanging: str = "") -> list[str]:
    """Lines of at most `width`, the later ones after `hanging`. A path stays whole, for copying."""
    lines: list[str] = []
    for paragraph in text.split("\n"):
        line = hanging if lines else ""
        for space, word in re.findall("( *)([^ ]+)", paragraph):
            room = width - len(hanging)
            whole = cell_len(word) <= room or (width == WIDTH and re.search(r"/|\\(?![uUx])", word))
            for piece in [word] if whole else chop_cells(word, room):
                if line.strip() and cell_len(line + space + piece) > width:
                    lines.append(line)
                    line, space = hanging, ""
                line, space = line + space + piece, ""
        lines.append(line)
    return lines


def table_lines(columns: Sequence[Column]) -> list[str]:
    """An aligned table. While it is too wide, remarks become footnotes, then headings and names
    take several lines, and at last the columns go on in further blocks.
    """
    columns, notes = list(columns), list[str]()
    if sum(map(_width, columns)) + _GAP * (len(columns) - 1) > WIDTH:
        columns, notes = _footnoted(columns)
    widths = _widths(columns)
    blocks = [
        "\n".join(_rows([columns[k] for k in block], [widths[k] for k in block]))
        for block in _blocks(columns, widths)
    ]
    return "\n\n".join(blocks).split("\n") + [
        line for note in notes for line in wrapped(note, hanging="    ")
    ]


def _width(column: Column) -> int:
    return max(map(cell_len, [column.heading, *column.cells]))


def _footnoted(columns: list[Column]) -> tuple[list[Column], list[str]]:
    marks: dict[str, str] = {}

    def mark(text: str) -> str:
        return text if text in ("", "-") else marks.setdefault(text, f"[{len(marks) + 1}]")

    columns = [
        replace(each, cells=[mark(cell) for cell in each.cells])
        if each.heading in REMARKS and not each.numeric
        else each
        for each in columns
    ]
    return columns, [f"{number} {text}" for text, number in marks.items()]


def _heading_words(heading: str) -> list[str]:
    return re.split("[_ ]", heading)


def _widths(columns: list[Column]) -> list[int]:
    """Each column's width, after taking what is needed from those that can best spare it.

    Where even that would not be enough, the table goes on in blocks and keeps its widths.
    """
    widths = [_width(each) for each in columns]
    least = [
        min(_NARROWEST_TEXT, max(map(cell_len, [*_heading_words(each.heading), *each.cells, "-"])))
        for each in columns
    ]
    room = WIDTH - _GAP * (len(widths) - 1)
    if sum(least) > room:
        return [min(width, _WIDEST_IN_BLOCKS) for width in widths]
    for _ in range(sum(widths) - room):
        widths[max(range(len(widths)), key=lambda k: widths[k] - least[k])] -= 1
    return widths


def _blocks(columns: list[Column], widths: list[int]) -> list[list[int]]:
    """Positions of columns that fit side by side. Each block repeats those that name the rows."""

    def span(positions: list[int]) -> int:
        return sum(widths[k] + _GAP for k in positions) - _GAP

    two = len(columns) > 2 and not any(each.numeric for each in columns[:2])
    keys = [0, 1] if two and span([0, 1]) <= _WIDEST_KEYS else [0]
    blocks = [keys]
    for k in range(len(keys), len(columns)):
        if span([*blocks[-1], k]) > WIDTH:
            blocks.append(keys)
        blocks[-1] = [*blocks[-1], k]
    return blocks


def _rows(columns: list[Column], widths: list[int]) -> Iterator[str]:
    headings = [
        each.heading if cell_len(each.heading) <= width else " ".join(_heading_words(each.heading))
        for each, width in zip(columns, widths, strict=True)
    ]
    for row in [headings, *zip(*(each.cells for each in columns), strict=True)]:
        cells = [
            [cell] if cell_len(cell) <= width else wrapped(cell, width)
            for cell, width in zip(row, widths, strict=True)
        ]
        for depth in range(max(map(len, cells))):
            parts = []
            for lines, column, width in zip(cells, columns, widths, strict=True):
                text = lines[depth] if depth < len(lines) else ""
                padding = " " * (width - cell_len(text))
                parts.append(padding + text if column.numeric else text + padding)
            yield (" " * _GAP).join(parts).rstrip()
