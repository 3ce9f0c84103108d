"""Builds the `Model` that Mplus input states, exactly as it is written."""

from dataclasses import dataclass, replace

from mplusgen.errors import InputError
from mplusgen.model.equations import Equations, Parameter
from mplusgen.model.expression import Number, minus
from mplusgen.model.from_equations import from_equations
from mplusgen.model.model import Model
from mplusgen.model.profile_search import identical_classes
from mplusgen.model.qmatrix import QMatrix
from mplusgen.mplus.syntax.annotations import Annotations, read_annotations
from mplusgen.mplus.syntax.definitions import Resolved, resolve, written_starts
from mplusgen.mplus.syntax.profiles import constrains_items, read_meaning
from mplusgen.mplus.syntax.program import Program, read_program
from mplusgen.mplus.syntax.source import Fault, Source


@dataclass(frozen=True, eq=False)
class Syntax:
    """Mplus input that can be fitted: its statements, its comments and its model."""

    program: Program
    annotations: Annotations
    model: Model


def read_syntax(source: Source, q: QMatrix | None = None) -> Syntax:
    """Refuses, by line, whatever keeps the statements from being one binary latent class model."""
    program = read_program(source)
    faults = [
        each for each in program.faults if each.finding.severity == "error" and not each.tolerated
    ]
    resolved = resolve(program)
    if faults := faults or name_faults(program, resolved):
        # DEFINE may have made the variables that seem to be unknown.
        raise refusal(source, altering(program) + faults)
    notes = read_annotations(program)
    meaning = read_meaning(program, resolved.definitions, notes, q)
    if identical_classes(meaning.profiles.T.tolist()):
        # Results are keyed by profile, so classes that share one go by their numbers.
        meaning = replace(meaning, attributes=(), profiles=meaning.profiles[:, :0], q=None)
    oriented = notes.profiles is not None or constrains_items(program, resolved.definitions)
    stated = replace(equations(program, resolved), oriented=oriented)
    model = from_equations(meaning.items, stated, meaning.attributes, meaning.profiles, meaning.q)
    return Syntax(program, notes, model)


def altering(program: Program) -> list[Fault]:
    """The statements after which Mplus's data are not those in the data file."""
    return [fault for fault in program.faults if fault.finding.code == "alters-data"]


def refusal(source: Source, faults: list[Fault]) -> InputError:
    findings = sorted((fault.finding for fault in faults), key=lambda each: each.line or 0)
    findings = [each for each in findings if each.code == "unsupported"] or findings
    lines = [
        f"{source.path.name}, line {f.line}: {f.message}" + (f" Found: {f.text}" if f.text else "")
        for f in findings[:3]
    ]
    return InputError("\n".join(lines))


def name_faults(program: Program, resolved: Resolved) -> list[Fault]:
    faults = [
        relation.statement.fault(
            "undefined-name", f"{name} is neither a free parameter's label nor declared with NEW."
        )
        for relation in program.relations
        for name in relation.names
        if name not in program.known
    ]
    faults += [
        each.statement.fault("duplicate-name", f"{each.label} is declared twice.")
        for each in program.redeclared
    ]
    return faults + impossible_equations(resolved)


def impossible_equations(resolved: Resolved) -> list[Fault]:
    message = "This equation contradicts the others, or rests on too long a chain of them."
    return [
        relation.statement.fault("impossible-equation", message) for relation in resolved.impossible
    ]


def equations(program: Program, resolved: Resolved) -> Equations:
    """Mplus models the chance of a 0, so each logit is minus its threshold."""
    starts = written_starts(program)
    means = dict.fromkeys(slot.key for slot in program.means if slot.fixed is None)
    thresholds = dict.fromkeys(
        slot.key for row in program.thresholds for slot in row if slot.fixed is None
    )
    new = dict.fromkeys(each.label for each in program.declared)
    free = [label for label in thresholds | new | means if label not in resolved.definitions]
    logits = {key: minus(slot.expression) for key, slot in program.slots.items()}
    return Equations(
        free=tuple(Parameter(label, start=starts.get(label)) for label in free),
        definitions=resolved.definitions,
        item_logits=tuple(
            tuple(logits.get(slot.key) or minus(slot.expression) for slot in row)
            for row in program.thresholds
        ),
        class_logits=(*(slot.expression for slot in program.means), Number(0.0)),
        inequalities=tuple(each.slack for each in program.relations if each.operator != "="),
        reported=tuple(label for label in new | means if label in resolved.definitions),
    )
