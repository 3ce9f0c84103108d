"""Verifies Mplus syntax in stages, mending what each finds before the next reads it again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from mplusgen.audit.context import Context
from mplusgen.audit.data_faults import data_faults
from mplusgen.audit.intention import class_intention_faults
from mplusgen.audit.layout import class_faults, mention_faults
from mplusgen.audit.model_faults import examine, reference_faults
from mplusgen.audit.names import collision_faults, declaration_faults, left_side_faults
from mplusgen.audit.parameters import parameter_faults
from mplusgen.audit.summary import Inferred
from mplusgen.errors import InputError
from mplusgen.findings import Finding, has_error, worst_first
from mplusgen.inputs.qmatrix_table import read_qmatrix
from mplusgen.inputs.spec import Spec
from mplusgen.mplus.syntax.source import Edit, Fault, Source
from mplusgen.mplus.syntax.to_model import altering, refusal
from mplusgen.results import Result, Section, finding_sections

_TEXT = ("line-too-long", "long-comment", "missing-semicolon")
_INFERRED = ("attributes", "profiles", "q", "hierarchy", "rules", "structure", "monotone")
_LAYOUT = ("class-count", "unknown-variable", "extra-threshold")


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
        q = self.inferred.q if self.inferred else None
        return (
            None
            if q is None
            else pd.DataFrame(
                q.entries, pd.Index(q.items, name="item"), list(q.attributes), copy=True
            )
        )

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
        sections = []
        if (found := self.inferred) and (q := self.qmatrix) is not None:
            table = pd.concat(
                [
                    pd.Series(found.q.items, name="item"),
                    q.reset_index(drop=True),
                    pd.Series(found.titles, name="rule"),
                ],
                axis=1,
            )
            lines = (
                "Profiles by class: "
                + ", ".join(f"{k}={each}" for k, each in enumerate(found.profiles, 1)),
                "Hierarchy: " + ("; ".join(found.hierarchy) or "none"),
                (
                    f"Structure: {found.structure}; {'with' if found.monotone else 'without'} order"
                    " constraints"
                ),
            )
            sections.append(
                Section(
                    "The model that the statements give" + ("" if self.ok else ", once mended"),
                    table,
                    lines,
                )
            )
        counts = [
            sum(each.severity == kind for each in self.findings)
            for kind in ("error", "warning", "note")
        ]
        closing = ["{} error(s), {} warning(s), {} note(s).".format(*counts)]
        if not self.complete:
            closing.append(
                "The remaining checks need these errors mended first: verify again afterwards."
            )
        if self.written:
            left = (
                f" {len(self.unmended)} error(s) in it still need your hand."
                if self.unmended
                else ""
            )
            closing.append(f"Wrote {self.written}.{left}")
        return [
            *sections,
            *finding_sections(self.findings),
            Section("Result", lines=tuple(closing)),
        ]


def verify_source(source: Source, spec: Spec, with_data: bool = True) -> Verification:
    """Raises `InputError` only for syntax of another kind of model, or an unusable intention."""
    context = Context(source, spec if spec.q is None else replace(spec, q=read_qmatrix(spec.q)))
    found: list[Fault] = []
    inferred: Inferred | None = None

    def trial(other: Context) -> float:
        return examine(other).cost

    def model(current: Context) -> list[Fault]:
        nonlocal inferred
        examination = examine(current)
        inferred = examination.inferred
        return examination.faults

    stages: list[Callable[[Context], Iterable[Fault]]] = [
        lambda current: (f for f in current.program.faults if f.finding.code in _TEXT),
        _statement_faults,
        class_faults,
        mention_faults,
        *[data_faults] * with_data,
        lambda current: left_side_faults(current, trial),
        lambda current: declaration_faults(current, trial),
        class_intention_faults,
        reference_faults,
        model,
        parameter_faults,
        collision_faults,
    ]
    complete = True
    for stage in stages:
        faults = list(stage(context))
        # A mend can call for another on its line, such as a start value for a name it declares.
        blamed = {fault.finding.line for fault in found if fault.finding.severity == "error"}
        found += [fault for fault in faults if not (fault.edits and fault.finding.line in blamed)]
        errors = [fault for fault in faults if fault.finding.severity == "error"]
        if edits := [edit for fault in faults for edit in fault.edits]:
            context = _edited(context, edits)
        if any(not fault.edits and not fault.tolerated for fault in errors):
            complete = stage in (parameter_faults, collision_faults)
            break
    unmended = [f.finding for f in found if f.finding.severity == "error" and not f.edits]
    findings = worst_first(fault.finding for fault in found)
    return Verification(findings, inferred, context.source, tuple(unmended), complete)


def _edited(context: Context, edits: list[Edit]) -> Context:
    """The mended syntax, with any line that a longer name pushed past the limit broken again."""
    context = Context(replace(context.source.edited(edits), cut=frozenset()), context.spec)
    long = [
        edit
        for f in context.program.faults
        if f.finding.code == "line-too-long"
        for edit in f.edits
    ]
    return context.edited(long) if long else context


def _statement_faults(context: Context) -> Iterator[Fault]:
    program = context.program
    if not program.document.headings:
        raise InputError(
            f"{context.source.path.name} is not Mplus syntax: it has no command such as VARIABLE:."
        )
    faults = [fault for fault in program.faults if fault.finding.code not in _TEXT]
    outside = [fault for fault in faults if fault.finding.code == "unsupported"]
    if outside or (altering(program) and not program.setup.n_classes):
        raise refusal(context.source, outside or altering(program))
    later = _LAYOUT if program.setup.n_classes else ()
    return (fault for fault in faults if fault.finding.code not in later)
