"""Sorts a program's equations into definitions, leaving the other names free."""

from dataclasses import dataclass, field

from mplusgen.model.algebra import Expander, eliminate, evaluate
from mplusgen.model.expression import Expr, names
from mplusgen.mplus.syntax.program import Program, Relation

_MAX_DEPTH = 60


@dataclass
class Resolved:
    """`defining` holds the explicit equations by label, and `implicit` all the others.

    `definitions` has an entry for both kinds, since an implicit equation settles one label too.
    `impossible` are the equations that can never hold, or that nest too deep to work out.
    """

    definitions: dict[str, Expr] = field(default_factory=dict)
    defining: dict[str, Relation] = field(default_factory=dict)
    implicit: list[Relation] = field(default_factory=list)
    impossible: list[Relation] = field(default_factory=list)


def written_starts(program: Program) -> dict[str, float]:
    starts = {key: slot.start for key, slot in program.slots.items()}
    starts |= {each.label: each.start for each in program.declared}
    return {label: start for label, start in starts.items() if start is not None}


def resolve(program: Program) -> Resolved:
    resolved = Resolved()
    definitions = resolved.definitions
    used: set[str] = set()
    depth: dict[str, int] = {}
    for relation in (each for each in program.relations if each.operator == "="):
        label, right = relation.defines, set(names(relation.right))
        used |= right
        if (
            label is None
            or label in definitions
            or (label in used and label in Expander(definitions).free(relation.right))
        ):
            resolved.implicit.append(relation)
            continue
        # Counted from both ends, since a chain may be written in either order.
        level = 1 + max((depth.get(name, 0) for name in (label, *right)), default=0)
        if level > _MAX_DEPTH:
            resolved.impossible.append(relation)
            continue
        depth |= {name: level for name in right if name not in definitions and label in used} | {
            label: level
        }
        definitions[label], resolved.defining[label] = relation.right, relation
    starts = written_starts(program)
    for relation in resolved.implicit:
        if solved := eliminate(relation.slack, definitions, starts):
            definitions[solved[0]] = solved[1]
            continue
        anything = dict.fromkeys(Expander(definitions).free(relation.slack), 0.5)
        if not abs(evaluate([relation.slack], anything, definitions)[0]) < 1e-9:
            resolved.impossible.append(relation)
    return resolved
