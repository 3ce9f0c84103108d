"""Lines that pass Mplus's last column, and how to break them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mplusgen.findings import Finding
from mplusgen.mplus.syntax.source import LINE_LIMIT, Edit, Fault, Source, wrapped


def long_line_faults(source: Source, titles: list[tuple[int, int]]) -> Iterator[Fault]:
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
