"""Mplus input as text: its lines, its comments, and edits to it."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mplusgen.findings import Finding

LINE_LIMIT = 90
_COMMENT = re.compile(r'"[^"\n!]*"|(!\*(?s:.*?)\*!|!.*)')


@dataclass(frozen=True)
class Edit:
    """Replace the text from `start` to `end`. Where the two are equal, insert."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Fault:
    """A finding with the edits that mend it. Unless it is `tolerated`, an error allows no fit."""

    finding: Finding
    edits: tuple[Edit, ...] = ()
    tolerated: bool = False


@dataclass(frozen=True, eq=False)
class Source:
    """`numbers` gives each line's number in the user's file, which edits leave as it was.

    `cut` holds the numbers of echoed lines whose ends Mplus has already cut off.
    """

    path: Path
    text: str
    numbers: tuple[int, ...]
    cut: frozenset[int] = frozenset()

    @classmethod
    def of(cls, path: Path, text: str, first: int = 1, cut: Iterable[int] = ()) -> Source:
        text = text.rstrip("\x1a")
        return cls(path, text, tuple(range(first, first + text.count("\n") + 1)), frozenset(cut))

    @cached_property
    def code(self) -> str:
        """The text with its comments blanked out, so that offsets hold for both."""
        return _COMMENT.sub(lambda m: re.sub(".", " ", m[0]) if m[1] else m[0], self.text)

    @cached_property
    def starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def line(self, offset: int) -> int:
        return self.numbers[bisect_right(self.starts, offset) - 1]

    def line_span(self, offset: int) -> tuple[int, int]:
        end = self.text.find("\n", offset)
        return self.text.rfind("\n", 0, offset) + 1, len(self.text) if end < 0 else end

    def edited(self, edits: Iterable[Edit]) -> Source:
        """The text after `edits`. Of two that overlap, the later is left out."""
        pieces, numbers, at = [], [self.numbers[0]], 0

        def keep(end: int) -> None:
            pieces.append(self.text[at:end])
            numbers.extend(
                self.numbers[bisect_right(self.starts, at) : bisect_right(self.starts, end)]
            )

        for edit in sorted(dict.fromkeys(edits), key=lambda each: (each.start, each.end)):
            if edit.start < at:
                continue
            keep(edit.start)
            pieces.append(edit.text)
            numbers += [self.line(edit.start)] * edit.text.count("\n")
            at = edit.end
            if edit.text.endswith("\n") or (
                not edit.text and self.text[edit.start - 1 : edit.start] == "\n"
            ):
                numbers[-1] = self.line(at)
        keep(len(self.text))
        return Source(self.path, "".join(pieces), tuple(numbers), self.cut)


def wrapped(code: str, width: int = LINE_LIMIT - 2, indent: str = "    ") -> str:
    """One statement on as many lines as it needs, broken after a blank or an operator."""
    lines = [""]
    for piece in re.findall(r"(?:\*\*|\*-?[0-9.]+(?=[ )\]])|[^ +*/-])*(?:[ +*/-]+|$)", code):
        if lines[-1].strip() and len(lines[-1]) + len(piece.rstrip()) > width:
            lines.append(indent)
        lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines)
