"""Parses one line of a known section of Mplus output."""

import math
from functools import cache, lru_cache

from lark import Lark, UnexpectedInput


@cache
def _parser() -> Lark:
    starts = ["estimate", "count", "category", "statistic", "saved"]
    return Lark.open("output.lark", rel_to=__file__, parser="lalr", start=starts)


@lru_cache(maxsize=2**14)
def fields(rule: str, line: str) -> tuple[str, ...] | None:
    """The fields of `line`, or None if it is no such line."""
    try:
        return tuple(
            str(token) for token in _parser().parse(line, start=rule).children if token != "*"
        )
    except UnexpectedInput:
        return None


def value(text: str) -> float:
    """A printed number. An overflow is NaN."""
    number = float(text.replace("D", "E")) if text[-1] in "0123456789." else math.nan
    return number if math.isfinite(number) else math.nan
