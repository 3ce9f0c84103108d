"""A graded remark about a model, its syntax or its run."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    """`code` is stable, in lower case with hyphens. Lines and classes count from 1.

    `text` is the offending text, and `mend` says what to write or do instead.
    """

    code: str
    severity: Severity
    message: str
    line: int | None = None
    item: str | None = None
    latent_class: int | None = None
    text: str | None = None
    mend: str | None = None

    def to_dict(self) -> dict[str, object]:
        return {
            "code": self.code,
            "severity": self.severity,
            "message": self.message,
            "line": self.line,
            "item": self.item,
            "class": self.latent_class,
            "text": self.text,
            "mend": self.mend,
        }


def has_error(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Errors, then warnings, then notes, each in the order of their lines and without repeats."""
    ranks = get_args(Severity)
    return tuple(
        sorted(dict.fromkeys(findings), key=lambda f: (ranks.index(f.severity), f.line or 0))
    )
