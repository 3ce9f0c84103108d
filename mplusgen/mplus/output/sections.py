"""Cuts Mplus output into the echoed input and headed sections, and parses their lines."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from lark import Lark, UnexpectedInput

from mplusgen.errors import InputError
from mplusgen.mplus.syntax.source import LINE_LIMIT, Source

NATIVE_BANNER = "Written by mplusgen"
NATIVE_END = "END OF THE MPLUSGEN LISTING"
_ECHO_END = re.compile(
    r"INPUT READING TERMINATED|\*\*\* |MUTHEN & MUTHEN|SUMMARY OF ANALYSIS|DEMO VERSION"
)
_HEADING = re.compile(r"[A-Z][A-Z0-9 ,/&()#.:=-]{7,}$")

Line = tuple[int, str]


@dataclass(frozen=True)
class Part:
    """A heading of one or more lines, and the lines under it with their numbers in the file."""

    heading: str
    line: int
    lines: list[Line]


@dataclass(frozen=True)
class Sections:
    """`finished` says that the file runs to its closing lines."""

    banner: str
    echo: Source | None
    parts: list[Part]
    finished: bool

    def find(self, pattern: str) -> Part | None:
        return next((part for part in self.parts if re.fullmatch(pattern, part.heading)), None)


def is_output(text: str) -> bool:
    top = text[:400].lstrip()
    return (
        top.startswith(("Mplus VERSION", "Mplus DEV", NATIVE_BANNER))
        or "\nINPUT INSTRUCTIONS" in top
    )


def split_sections(path: Path, text: str) -> Sections:
    if not is_output(text):
        raise InputError(
            f"{path.name} is not Mplus output: it does not begin with the Mplus VERSION line."
        )
    lines = [line.rstrip() for line in text.split("\n")]
    first = lines.index("INPUT INSTRUCTIONS") + 1 if "INPUT INSTRUCTIONS" in lines else None
    end = next((k for k in range(first or 1, len(lines)) if _ECHO_END.match(lines[k])), len(lines))
    echo = None
    if first is not None:
        first += first < end and not lines[first]
        warned = {
            lines[k + 1].strip()[: LINE_LIMIT - 12]
            for k in range(end, len(lines) - 1)
            if "Input line exceeded" in lines[k]
        }
        cut = [
            k + 1
            for k in range(first, end)
            if len(lines[k]) > LINE_LIMIT - 10
            and any(w and lines[k].strip().startswith(w) for w in warned)
        ]
        body = "\n".join(line.removeprefix("  ") for line in lines[first:end])
        echo = Source.of(path, body.rstrip() + "\n", first + 1, cut)

    parts = [Part("", end + 1, [])]
    for number in range(end, len(lines)):
        line = lines[number]
        if not _HEADING.match(line):
            parts[-1].lines.append((number + 1, line))
        elif not parts[-1].lines and line.startswith(("BASED ON", "RANDOM STARTS TO")):
            parts[-1] = Part(f"{parts[-1].heading} {line}", parts[-1].line, [])
        else:
            parts.append(Part(line, number + 1, []))
    finished = first is not None and any(
        part.heading in ("MUTHEN & MUTHEN", NATIVE_END) for part in parts
    )
    return Sections(next(line for line in lines if line).strip(), echo, parts, finished)


@cache
def _parser() -> Lark:
    starts = ["estimate", "count", "category", "statistic", "saved"]
    return Lark.open("output.lark", rel_to=__file__, parser="lalr", start=starts)


@lru_cache(maxsize=2**14)
def fields(rule: str, line: str) -> tuple[str, ...] | None:
    """The fields of `line`, or None if it is no such line."""
    try:
        return tuple(
            str(token) for token in _parser().parse(line, start=rule).children if token != "*"
        )
    except UnexpectedInput:
        return None


def value(text: str) -> float:
    """A printed number. An overflow is NaN."""
    return float(text.replace("D", "E")) if text[-1] in "0123456789." else float("nan")
