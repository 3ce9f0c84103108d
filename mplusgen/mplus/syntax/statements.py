"""Splits Mplus input into commands and parsed statements, reading on past slips."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from mplusgen.findings import Finding, Severity
from mplusgen.mplus.syntax.grammar import MAX_LIST, Unreadable, parse
from mplusgen.mplus.syntax.source import LINE_LIMIT, Edit, Fault, Source, wrapped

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
_STATEMENT = re.compile(r'\s*((?:"[^";]*"|[^;])+)(;?)|;')
_IN_MODEL = re.compile(r"\s*(%[^%;\n]*%|[^;%]+|%)(;?)|;")
_LOOP = re.compile(
    r"DO\s*\(\s*(?:([#$%])\s*,)?\s*([0-9]{1,9})\s*,\s*([0-9]{1,9})\s*\)\s*", re.IGNORECASE
)
_RULES = {"MODEL": "parameters", "MODEL CONSTRAINT": "constraint"}
_RULES |= dict.fromkeys(["DATA", "VARIABLE", "ANALYSIS", "SAVEDATA"], "option")
_OTHER_MODELS = re.compile(
    r"\b(ON|BY|WITH|PON|PWITH|XWITH|IND)\b|[|{]|^[a-z][\w\s*@.,()-]*$", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Statement:
    """`start` to `end` takes in the semicolon. `node` is its record, or a block's `%heading%`.

    `alone` is False where the text also stands for other statements, as in a DO loop.
    """

    node: Any
    start: int
    end: int
    line: int
    text: str
    alone: bool = True

    def fault(
        self,
        code: str,
        message: str,
        severity: Severity = "error",
        *,
        item: str | None = None,
        latent_class: int | None = None,
        mend: str | None = None,
        edits: Iterable[Edit] = (),
        tolerated: bool = False,
    ) -> Fault:
        text = " ".join(self.text.split())
        text = text if len(text) < 200 else text[:200] + " ..."
        return Fault(
            Finding(code, severity, message, self.line, item, latent_class, text, mend),
            tuple(edits),
            tolerated,
        )

    def unsupported(self, what: str) -> Fault:
        message = (
            f"{what}: mplusgen reads latent class models of binary items with one class variable."
        )
        return self.fault("unsupported", message)

    def alters_data(self, what: str) -> Fault:
        """The model can still be read, but not the data that Mplus fits it to."""
        message = f"{what} changes the data, and mplusgen does not apply it."
        return self.fault(
            "alters-data",
            message,
            "warning",
            mend="Make that change in the data file, and remove it here.",
        )


@dataclass
class Document:
    """`commands` holds each command's statements, and `headings` the line that opens it."""

    source: Source
    commands: dict[str, list[Statement]] = field(default_factory=dict)
    headings: dict[str, Statement] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)

    def statement(self, node: Any, start: int, end: int, alone: bool = True) -> Statement:
        return Statement(
            node, start, end, self.source.line(start), self.source.code[start:end], alone
        )


def read_document(source: Source) -> Document:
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
    for (match, name), end in zip(headings, ends[1:], strict=True):
        heading = document.statement(name, match.start(1), match.end())
        document.headings.setdefault(name, heading)
        statements = document.commands.setdefault(name, [])
        if name in _RULES:
            statements += _statements(document, _RULES[name], match.end(), end)
        elif name == "MODEL TEST":
            message = "MODEL TEST does not change the model, and is neither checked nor run here."
            document.faults.append(heading.fault("not-run", message, "note"))
        elif name == "DEFINE" and code[match.end() : end].strip():
            document.faults.append(heading.alters_data(name))
        elif name not in ("TITLE", "OUTPUT", "PLOT") and code[match.end() : end].strip():
            document.faults.append(heading.unsupported(f"The {name} command is not read"))
    titles = [
        (m.end(), end) for (m, name), end in zip(headings, ends[1:], strict=True) if name == "TITLE"
    ]
    long = list(_long_lines(source, titles))
    # What Mplus cut off is lost, so the statement's other faults are that same mistake.
    lost = {f.finding.line for f in long if f.finding.severity == "error"} & source.cut
    document.faults = long + [f for f in document.faults if f.finding.line not in lost]
    return document


def _command(match: re.Match[str]) -> str | None:
    name = next((each for each in _COMMANDS if each.startswith(match[1].upper())), None)
    rest = match[2].strip().upper()
    if name is None or (rest and name not in ("DATA", "MODEL")):
        return None
    if name == "MODEL" and len(rest) > 3 and "CONSTRAINTS".startswith(rest):
        rest = "CONSTRAINT"
    return f"{name} {rest}".strip()


def _long_lines(source: Source, titles: list[tuple[int, int]]) -> Iterator[Fault]:
    for match in re.finditer(rf"^.{{{LINE_LIMIT - 8},}}", source.text, re.MULTILINE):
        line, code = source.line(match.start()), source.code[match.start() : match.end()].rstrip()
        echoed = line in source.cut
        if len(match[0].rstrip()) <= LINE_LIMIT and not echoed:
            continue
        in_title = any(start <= match.end() <= end for start, end in titles)
        in_code = (
            "!" not in match[0] and not code.endswith(";") if echoed else len(code) > LINE_LIMIT
        )
        if in_title or not in_code:
            message = (
                f"Mplus cuts this line at column {LINE_LIMIT}, but only a comment or title is lost."
            )
            yield Fault(Finding("long-comment", "note", message, line))
            continue
        message = f"Mplus reads only {LINE_LIMIT} columns, so it loses the end of this line."
        edits = (
            ()
            if echoed
            else (Edit(match.start(), match.end(), _rewrapped(code, match[0][len(code) :])),)
        )
        lost = code[-20:] if echoed else code[LINE_LIMIT:].strip()
        finding = Finding(
            "line-too-long", "error", message, line, text=lost, mend="Break the line in two."
        )
        yield Fault(finding, edits)


def _rewrapped(code: str, comment: str) -> str:
    code = re.sub(r"^\s{12,}|(?<=\S)\s{2,}", " ", code)
    # Each labelled statement keeps a line of its own, and a path is broken with no indent.
    if re.match(r"\s*FILE\b", code, re.IGNORECASE) and len(code) > LINE_LIMIT:
        text = re.sub(r"(.{1,75}[/\\])(?=.{12})", "\\1\n", code)
    else:
        text = "\n".join(wrapped(part) for part in re.findall(r"[^;]*;|[^;]+", code))
    comment = comment.strip()
    fits = len(text.rpartition("\n")[2]) + len(comment) < LINE_LIMIT
    return text + ((" " if fits else "\n") + comment if comment else "")


def _statements(document: Document, rule: str, start: int, end: int) -> Iterator[Statement]:
    code = document.source.code
    for match in (_IN_MODEL if rule == "parameters" else _STATEMENT).finditer(code, start, end):
        if not (text := (match[1] or "").rstrip()):
            continue
        if len(text) > 1 and text[0] == "%" and rule == "parameters":
            yield document.statement(text, match.start(1), match.end(1))
        else:
            yield from _recovered(
                document, rule, match.start(1), text, match.end() if match[2] else None
            )


def _nodes(rule: str, text: str) -> list[Any]:
    """One record, or one for each round of a DO loop."""
    loops = []
    while rule == "constraint" and (loop := _LOOP.match(text)):
        loops.append(loop)
        text = text[loop.end() :]
    texts = [text]
    for loop in loops:
        rounds = range(int(loop[2]), int(loop[3]) + 1)
        if not 0 < len(rounds) * len(texts) <= MAX_LIST:
            raise Unreadable(f"A DO loop must count upwards, for at most {MAX_LIST:,} rounds.")
        texts = [each.replace(loop[1] or "#", str(n)) for each in texts for n in rounds]
    return [parse(rule, each) for each in texts]


def _readable(rule: str, text: str) -> list[Any] | None:
    try:
        return _nodes(rule, text)
    except Unreadable:
        return None


def _recovered(
    document: Document, rule: str, start: int, text: str, end: int | None
) -> Iterator[Statement]:
    """The statements in `text`: several, where a semicolon was left out between them."""
    while text:
        try:
            nodes, size = _nodes(rule, text), len(text)
        except Unreadable as error:
            # The next statement most likely begins on a new line, or else with a word nearby.
            lines = [m.start() for m in re.finditer(r"(?<=\S)\s*\n", text[: error.offset + 200])]
            words = [m.start() for m in re.finditer(r"(?<=\S)[ \t]+", text[: error.offset + 1])]
            cuts = (at for at in [*lines[::-1][:40], *words[::-1][:3]] if _divides(rule, text, at))
            if (size := next(cuts, 0)) == 0:
                document.faults.append(_unreadable(document, rule, start, text, error))
                return
            nodes = _nodes(rule, text[:size])
        closed = end if size == len(text) else None
        statements = [
            document.statement(node, start, closed or start + size, len(nodes) == 1)
            for node in nodes
        ]
        if closed is None and not (rule == "parameters" and len(nodes[0]) > 2):
            document.faults.append(_no_semicolon(document, start, start + size, size == len(text)))
        yield from _groups(document, statements[0]) if rule == "parameters" else statements
        rest = text[size:].lstrip()
        start, text = start + len(text) - len(rest), rest


def _divides(rule: str, text: str, at: int) -> bool:
    rest = text[at:].strip()
    whole = _readable(rule, rest) or _readable(rule, rest.partition("\n")[0])
    return bool(whole and _readable(rule, text[:at]))


def _no_semicolon(document: Document, start: int, end: int, tolerated: bool) -> Fault:
    last_line = max(start, document.source.line_span(end)[0])
    statement = document.statement(None, last_line, end)
    return statement.fault(
        "missing-semicolon",
        "The statement has no closing semicolon, so it runs on into what follows.",
        mend=f"{statement.text.strip()};",
        edits=[Edit(end, end, ";")],
        tolerated=tolerated,
    )


def _groups(document: Document, whole: Statement) -> Iterator[Statement]:
    """Each pair of brackets as a statement.

    Real runs show whole lists of them with no semicolons. A single pair without one is a slip.
    """
    groups = whole.node
    if len(groups) == 1:
        yield Statement(groups[0], whole.start, whole.end, whole.line, whole.text)
        return
    starts = [whole.start + group.begin for group in groups]
    ends = [
        a + len(document.source.code[a:b].rstrip())
        for a, b in zip(starts, [*starts[1:], whole.end], strict=True)
    ]
    if len(groups) == 2 and groups[0].labels:
        document.faults.append(_no_semicolon(document, starts[0], ends[0], tolerated=True))
    yield from (document.statement(*each) for each in zip(groups, starts, ends, strict=True))


def _unreadable(document: Document, rule: str, start: int, text: str, error: Unreadable) -> Fault:
    begin, end = document.source.line_span(start + min(error.offset, len(text) - 1))
    statement = document.statement(None, max(begin, start), end)
    if (
        rule == "parameters"
        and _OTHER_MODELS.search(text)
        and not text.upper().startswith(("NEW", "MODEL"))
    ):
        return statement.unsupported("Only thresholds and class means are read in MODEL")
    hint = ""
    if rule == "parameters" and not text.startswith("["):
        hint = " Equations belong after the line MODEL CONSTRAINT:, with its colon."
    return statement.fault("syntax-error", f"{error}{hint}")
