"""Reads a hierarchy as people write it: `lexical -> cohesive -> morphosyntactic`."""

import re
from collections.abc import Sequence
from itertools import pairwise, product

from mplusgen.errors import InputError, listed
from mplusgen.inputs.cells import clean, matching, suggestion
from mplusgen.model.hierarchy import Hierarchy

HierarchySource = str | Sequence[str | Sequence[str]] | None


def read_hierarchy(source: HierarchySource, attributes: Sequence[str]) -> Hierarchy:
    """Chains of `prerequisite -> dependent`, as text or as sequences of names.

    In text, `;` parts chains, and `a -> b, c` gives both b and c the prerequisite a.
    """

    def names(step: str) -> list[str]:
        parts = [step] if matching(step, attributes) else step.split(",")
        return [attribute(part) for part in dict.fromkeys(parts)]

    def attribute(name: str) -> str:
        if len(found := matching(name, attributes)) != 1:
            raise InputError(
                f"The hierarchy names {clean(name)!r}, but the Q-matrix's attributes are "
                f"{listed(attributes, 40)}.{suggestion(clean(name), attributes)}"
            )
        return attributes[found[0]]

    chains: list[Sequence[str]] = []
    for entry in [source] if isinstance(source, str) else source or []:
        if isinstance(entry, str):
            texts = filter(str.strip, re.split("[;\n]", entry))
            chains += [re.split("(?<!-)-+>|=>|\u2013>|\u2192", text) for text in texts]
        else:
            chains.append(list(map(str, entry)))
    edges: dict[tuple[str, str], None] = {}
    for chain in chains:
        if len(chain) < 2:
            raise InputError(
                f"The hierarchy {''.join(chain).strip()!r} has no arrow. Write it as "
                '"prerequisite -> dependent", in quotes.'
            )
        for before, after in pairwise(map(names, chain)):
            edges |= dict.fromkeys(product(before, after))
    return Hierarchy(tuple(attributes), tuple(edges))


def hierarchy_source(hierarchy: Hierarchy) -> HierarchySource:
    """What `read_hierarchy` reads back: text, unless a name holds one of its marks."""
    if any(re.search("[;>\u2192]", name) for name in hierarchy.attributes):
        return [list(edge) for edge in hierarchy.edges]
    return hierarchy_text(hierarchy)


def hierarchy_text(hierarchy: Hierarchy) -> list[str]:
    """The edges as few chains."""
    chains: list[list[str]] = []
    for a, b in sorted(
        hierarchy.edges, key=lambda e: hierarchy.before[:, hierarchy.attributes.index(e[0])].sum()
    ):
        if chain := next((each for each in chains if each[-1] == a), None):
            chain.append(b)
        else:
            chains.append([a, b])
    return [" -> ".join(chain) for chain in chains]
