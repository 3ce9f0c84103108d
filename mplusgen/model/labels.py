"""Templin and Hoffman's names for parameters, kept to eight characters.

`l7_213` is item 7's two-way term in attributes 1 and 3. Attributes past the ninth are letters.
Where one such name would be too long, all of that item's terms are numbered instead: `l7x1`, ...
"""

from collections.abc import Sequence
from functools import lru_cache

from mplusgen.model.rules import Term

LONGEST = 8
SYMBOLS = "123456789abcdefghijklmnopqrstuvwxyz"


@lru_cache(maxsize=4096)
def _ending(term: Term) -> str:
    """Nothing, if an attribute has no symbol."""
    named = max(term, default=0) < len(SYMBOLS)
    return f"_{len(term)}{''.join(SYMBOLS[k] for k in term)}" if named else ""


def term_labels(stem: str, terms: Sequence[Term]) -> list[str]:
    endings = [_ending(term) for term in terms]
    if all(endings) and len(stem) + max(map(len, endings), default=0) <= LONGEST:
        return [stem + ending for ending in endings]
    first = 1 if terms[0] else 0
    return [f"{stem}x{n}" if n else f"{stem}_0" for n in range(first, first + len(terms))]
