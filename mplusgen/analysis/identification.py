"""What the Q-matrix and the rules cannot identify, known before any fit."""

from collections.abc import Iterator
from itertools import combinations, compress

import numpy as np

from mplusgen.errors import listed
from mplusgen.findings import Finding
from mplusgen.model.model import Model

_FEWEST_ITEMS = 3


def identification_findings(model: Model) -> Iterator[Finding]:
    n_items, q, names = len(model.items), model.q, model.attributes
    if n_items < 60 and model.n_parameters >= 2**n_items:
        message = (
            f"The model has {model.n_parameters} parameters, but {n_items} items give only "
            f"{2**n_items - 1} free pattern frequencies, so it is not identified."
        )
        yield Finding(
            "too-many-parameters",
            "warning",
            message,
            mend="Add items, or choose simpler rules or a simpler structure.",
        )
    if q is None:
        return
    if len(names) > n_items:
        message = (
            f"The Q-matrix has more attributes ({len(names)}) than items ({n_items}). Is it "
            "transposed?"
        )
        yield Finding("transposed-q", "warning", message, mend="Give it one row per item.")
    for name, count in zip(names, q.entries.sum(axis=0), strict=True):
        if count < _FEWEST_ITEMS:
            message = (
                f"Only {count} item(s) measure {name}. It takes at least {_FEWEST_ITEMS} to "
                "identify an attribute."
            )
            yield Finding(
                "few-items",
                "warning",
                message,
                mend="Add items, or merge it with another attribute.",
            )
    for a, b in combinations(range(len(names)), 2):
        gap = model.profiles[:, a] - model.profiles[:, b]
        # A prerequisite is told from its dependent by the hierarchy itself.
        if np.array_equal(q.entries[:, a], q.entries[:, b]) and gap.min() < 0 < gap.max():
            message = (
                f"{names[a]} and {names[b]} are measured by the same items, so they cannot be told "
                "apart."
            )
            yield Finding(
                "confounded-attributes",
                "warning",
                message,
                mend="Merge them, or add an item that measures only one.",
            )
    first, kind = model.kinds
    if len(first) < model.n_classes:
        differing = model.profiles != model.profiles[first[kind]]
        twin = int(differing.any(axis=1).argmax())
        message = (
            f"The {model.n_classes:,} profiles give only {len(first):,} distinct sets of response "
            f"probabilities: {model.classes[first[kind[twin]]]} and {model.classes[twin]}, for "
            "one, are alike. So for some people the data say nothing about "
            f"{listed(compress(names, differing.any(axis=0)), 20)}."
        )
        yield Finding(
            "identical-profiles",
            "warning",
            message,
            mend="Add an item that measures each of these attributes alone.",
        )
