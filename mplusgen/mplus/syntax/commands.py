"""Splits Mplus input into its commands."""

from __future__ import annotations

import re

from mplusgen.mplus.syntax.long_lines import long_line_faults
from mplusgen.mplus.syntax.source import Source
from mplusgen.mplus.syntax.splitting import read_statements, refuse_long_loops
from mplusgen.mplus.syntax.statements import Document, Statement

_COMMANDS = (
    "TITLE",
    "DATA",
    "VARIABLE",
    "DEFINE",
    "ANALYSIS",
    "MODEL",
    "OUTPUT",
    "SAVEDATA",
    "PLOT",
    "MONTECARLO",
)
_HEADING = re.compile(r"^[ \t]*([A-Za-z]{4,})((?:[ \t]+[A-Za-z][\w.-]*){0,2})[ \t]*:", re.MULTILINE)
_RULES = {"MODEL": "parameters", "MODEL CONSTRAINT": "constraint"}
_RULES |= dict.fromkeys(["DATA", "VARIABLE", "ANALYSIS", "SAVEDATA"], "option")


def read_document(source: Source) -> Document:
    refuse_long_loops(source)
    document, code = Document(source), source.code
    headings = [(match, name) for match in _HEADING.finditer(code) if (name := _command(match))]
    ends = [match.start() for match, _ in headings] + [len(code)]
    if stray := re.search(r"\S.*", code[: ends[0]]):
        message = (
            "This text stands before the first command. Is it a comment without its !, or a command"
            " without its colon?"
        )
        document.faults.append(
            document.statement(None, *stray.span()).fault("syntax-error", message)
        )
    titles = []
    for (match, name), end in zip(headings, ends[1:], strict=True):
        _read_command(document, document.statement(name, match.start(1), match.end()), end)
        if name == "TITLE":
            titles.append((match.end(), end))
    long = list(long_line_faults(source, titles))
    # What Mplus cut off is lost, so the statement's other faults are that same mistake.
    lost = {f.finding.line for f in long if f.finding.severity == "error"} & source.cut
    document.faults = long + [f for f in document.faults if f.finding.line not in lost]
    return document


def _read_command(document: Document, heading: Statement, end: int) -> None:
    name = heading.node
    document.headings.setdefault(name, heading)
    statements = document.commands.setdefault(name, [])
    if name in _RULES:
        statements += read_statements(document, _RULES[name], heading.end, end)
    elif name == "MODEL TEST":
        message = "MODEL TEST does not change the model, and is neither checked nor run here."
        document.faults.append(heading.fault("not-run", message, "note"))
    elif (
        name not in ("TITLE", "OUTPUT", "PLOT") and document.source.code[heading.end : end].strip()
    ):
        document.faults.append(
            heading.alters_data(name)
            if name == "DEFINE"
            else heading.unsupported(f"The {name} command is not read")
        )


def _command(match: re.Match[str]) -> str | None:
    name = next((each for each in _COMMANDS if each.startswith(match[1].upper())), None)
    rest = match[2].strip().upper()
    if name is None or (rest and name not in ("DATA", "MODEL")):
        return None
    if name == "MODEL" and len(rest) > 3 and "CONSTRAINTS".startswith(rest):
        rest = "CONSTRAINT"
    return f"{name} {rest}".strip()
