"""Templin and Hoffman's names for parameters, kept to eight characters.

`l7_213` is item 7's two-way term in attributes 1 and 3. Attributes past the ninth are letters.
Where one such name would be too long, all of that item's terms are numbered instead: `l7x1`, ...
"""

from collections.abc import Sequence

from mplusgen.model.rules import Term

LONGEST = 8
SYMBOLS = "123456789abcdefghijklmnopqrstuvwxyz"


def term_labels(stem: str, terms: Sequence[Term]) -> list[str]:
    if all(len(stem) + 2 + len(t) <= LONGEST and max(t, default=0) < len(SYMBOLS) for t in terms):
        return [f"{stem}_{len(term)}{''.join(SYMBOLS[k] for k in term)}" for term in terms]
    first = 1 if terms[0] else 0
    return [f"{stem}x{n}" if n else f"{stem}_0" for n in range(first, first + len(terms))]
