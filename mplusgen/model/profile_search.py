"""Finds the attribute profiles that best explain how effects are spread over latent classes.

An effect is present in a set of classes, a *split*. In a diagnostic model each split is the set of
profiles that have all (or any) of some attributes. A few splits may be wrong.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from mplusgen.arrays import Bools, Floats, Ints
from mplusgen.errors import InputError
from mplusgen.model.hierarchy import Hierarchy
from mplusgen.model.rules import by_size


def explained(splits: Bools, profiles: Ints) -> Bools:
    """Which splits (rows) are the AND or the OR of some attributes (columns of `profiles`)."""
    inside, has = splits * 1.0, profiles * 1.0
    needed = inside @ (1 - has) == 0
    enough = (1 - inside) @ has == 0
    by_all = (needed @ (1 - has).T == 0) == splits
    by_any = (enough @ has.T > 0) == splits
    return np.asarray(by_all.all(axis=1) | by_any.all(axis=1))


def misfit(splits: Bools, weights: Floats, profiles: Ints) -> float:
    """Roughly, how many mistakes the syntax must hold if these are its profiles."""
    distinct = len({row.tobytes() for row in profiles})
    try:
        permitted = len(
            Hierarchy.of_profiles([str(k) for k in range(profiles.shape[1])], profiles).profiles()
        )
    except InputError:
        permitted = 0
    unexplained = float(weights @ ~explained(splits, profiles))
    # A class copied from another leaves a profile out, and the two are one mistake.
    return (
        unexplained
        + max(1.2 * (len(profiles) - distinct), 1.1 * (permitted != distinct))
        + 0.01 * profiles.shape[1]
    )


def standard_orders(profiles: Ints) -> list[Ints]:
    """The two class orders in use: binary counting, and by the number of attributes mastered."""
    return [profiles, by_size(profiles)]


def best_profiles(splits: Bools, weights: Floats, proposals: Sequence[Ints]) -> tuple[Ints, float]:
    """The profiles with the least misfit, and that misfit. `proposals` win ties, in their order."""
    n_classes = splits.shape[1]
    candidates = list(proposals)
    if n_classes.bit_count() == 1 and n_classes > 1:
        size = n_classes.bit_length() - 1
        candidates += standard_orders(Hierarchy(tuple(map(str, range(size)))).profiles())
    scores = [misfit(splits, weights, each) for each in candidates]
    if min(scores, default=1.0) >= 1 or len(proposals) == 0:
        derived = list(_derived(splits, weights))
        candidates += derived
        scores += [misfit(splits, weights, each) + 0.1 for each in derived]
    best = int(np.argmin(np.round(scores, 6)))
    return candidates[best], scores[best]


def _derived(splits: Bools, weights: Floats) -> Iterator[Ints]:
    """Attributes as the fewest splits that still tell the classes apart, pruned in several orders."""
    random = np.random.default_rng(0)
    # Sums of random keys stand for each class's row of memberships.
    keys = splits * random.integers(1, 2**50, len(splits))[:, None]
    whole = keys.sum(axis=0)
    distinct = len(set(whole.tolist()))
    sizes = splits.sum(axis=1)
    uneven = np.abs(2 * sizes - splits.shape[1])
    orders = [
        np.lexsort(each)
        for each in ([-uneven, weights], [weights, -uneven], [sizes, weights], [weights, sizes])
    ]
    orders += [
        np.argsort(np.minimum(weights, 2) + 1.5 * random.random(len(splits))) for _ in range(8)
    ]
    seen = set()
    for order in orders:
        signature, kept = whole, []
        for split in order.tolist():
            if len(set((signature - keys[split]).tolist())) == distinct:
                signature = signature - keys[split]
            else:
                kept.append(split)
        if (chosen := tuple(sorted(kept))) not in seen:
            seen.add(chosen)
            yield splits[list(chosen)].T.astype(np.int8)


def measured(values: Sequence[object], profiles: Ints) -> list[int]:
    """The fewest attributes of which `values`, one for each class, are a function."""
    codes = np.array([*map({value: code for code, value in enumerate(values)}.get, values)])
    keys = profiles * np.random.default_rng(0).integers(1, 2**50, profiles.shape[1])
    signature, kept = keys.sum(axis=1), []

    def cells(signature: Ints) -> int:
        return len(set((signature + codes).tolist())) - len(set(signature.tolist()))

    clashes = cells(signature)
    for attribute in range(profiles.shape[1]):
        if cells(signature - keys[:, attribute]) <= clashes:
            signature = signature - keys[:, attribute]
        else:
            kept.append(attribute)
    return kept
