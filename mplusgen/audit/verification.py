"""The verifier's result, and how it is shown."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from mplusgen.audit.summary import Inferred
from mplusgen.findings import Finding, has_error
from mplusgen.mplus.syntax.source import Source
from mplusgen.results import Result, Section, finding_sections

_INFERRED = ("attributes", "profiles", "q", "hierarchy", "rules", "structure", "monotone")


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Result):
    """`fixed` is the syntax with each error mended that can be, and `unmended` are the others.

    `inferred` describes the model after those mends. It is None for plain latent classes, and where
    an error kept the later checks from running (`complete` is then False).
    """

    findings: tuple[Finding, ...]
    inferred: Inferred | None
    fixed: Source
    unmended: tuple[Finding, ...]
    complete: bool
    written: Path | None = None

    @property
    def ok(self) -> bool:
        return not has_error(self.findings)

    @property
    def qmatrix(self) -> pd.DataFrame | None:
        return self.inferred.q.frame() if self.inferred else None

    def __getattr__(self, name: str) -> Any:
        """The keys of the inferred model are attributes too."""
        if name not in _INFERRED:
            raise AttributeError(name)
        return self.to_dict()[name]

    def to_dict(self) -> dict[str, Any]:
        found = self.inferred
        return {
            "ok": self.ok,
            "complete": self.complete,
            "attributes": found and found.q.attributes,
            "profiles": found and found.profiles,
            "q": found and dict(zip(found.q.items, found.q.entries.tolist(), strict=True)),
            "hierarchy": found and found.hierarchy,
            "rules": found and dict(zip(found.q.items, found.rules, strict=True)),
            "structure": found and found.structure,
            "monotone": found and found.monotone,
            "findings": self.findings,
            "fixed": self.written and str(self.written),
        }

    def sections(self) -> list[Section]:
        return [*self._model_section(), *finding_sections(self.findings), self._closing()]

    def _model_section(self) -> list[Section]:
        if (found := self.inferred) is None:
            return []
        columns: list[pd.DataFrame | pd.Series] = [
            pd.Series(found.q.items, name="item"),
            pd.DataFrame(found.q.entries, columns=list(found.q.attributes)),
            pd.Series(found.titles, name="rule"),
        ]
        profiles = ", ".join(f"{k}={each}" for k, each in enumerate(found.profiles, 1))
        ordered = "with" if found.monotone else "without"
        lines = (
            f"Profiles by class: {profiles}",
            "Hierarchy: " + ("; ".join(found.hierarchy) or "none"),
            f"Structure: {found.structure}; {ordered} order constraints",
        )
        title = "The model that the statements give" + ("" if self.ok else ", once mended")
        return [Section(title, pd.concat(columns, axis=1), lines)]

    def _closing(self) -> Section:
        counts = Counter(each.severity for each in self.findings)
        lines = [
            f"{counts['error']} error(s), {counts['warning']} warning(s), {counts['note']} note(s)."
        ]
        if not self.complete:
            lines.append(
                "The remaining checks need these errors mended first: verify again afterwards."
            )
        if self.written:
            left = f" {len(self.unmended)} error(s) in it still need your hand."
            lines.append(f"Wrote {self.written}.{left if self.unmended else ''}")
        return Section("Result", lines=tuple(lines))
