"""Reads a hierarchy as people write it: `lexical -> cohesive -> morphosyntactic`."""

import re
from collections.abc import Sequence
from itertools import pairwise, product

from mplusgen.errors import InputError
from mplusgen.inputs.table import clean, matching
from mplusgen.model.hierarchy import Hierarchy

HierarchySource = str | Sequence[str | Sequence[str]] | None


def read_hierarchy(source: HierarchySource, attributes: Sequence[str]) -> Hierarchy:
    """Chains of `prerequisite -> dependent`, as text or as sequences of names.

    In text, `;` parts chains, and `a -> b, c` gives both b and c the prerequisite a.
    """

    def names(step: str) -> list[str]:
        parts = [step] if matching(step, attributes) else step.split(",")
        found = [(part, matching(part, attributes)) for part in parts]
        return [attributes[at[0]] if len(at) == 1 else clean(part) for part, at in found]

    chains: list[Sequence[str]] = []
    for entry in [source] if isinstance(source, str) else source or []:
        if isinstance(entry, str):
            texts = filter(str.strip, re.split("[;\n]", entry))
            chains += [re.split("-+>|=>|\u2013>|\u2192", text) for text in texts]
        else:
            chains.append(entry)
    edges: list[tuple[str, str]] = []
    for chain in chains:
        if len(chain) < 2:
            raise InputError(
                f"The hierarchy {''.join(chain).strip()!r} has no arrow. Write it as "
                '"prerequisite -> dependent", in quotes.'
            )
        edges += [edge for a, b in pairwise(chain) for edge in product(names(a), names(b))]
    return Hierarchy(tuple(attributes), tuple(dict.fromkeys(edges)))


def hierarchy_text(hierarchy: Hierarchy) -> list[str]:
    """The edges as few chains that `read_hierarchy` reads back."""
    chains: list[list[str]] = []
    for a, b in sorted(
        hierarchy.edges, key=lambda e: hierarchy.before[:, hierarchy.attributes.index(e[0])].sum()
    ):
        if chain := next((each for each in chains if each[-1] == a), None):
            chain.append(b)
        else:
            chains.append([a, b])
    return [" -> ".join(chain) for chain in chains]
