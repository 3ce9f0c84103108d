"""Points from which to climb the likelihood, as vectors of logits."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from mplusgen.arrays import Floats
from mplusgen.estimation.fit import Fit
from mplusgen.inputs.responses import Responses
from mplusgen.model.links import expit, logit, softmax
from mplusgen.model.model import Model
from mplusgen.model.specification import Specification


def seeded_starts(model: Model, responses: Responses, seed: int) -> Iterator[Floats]:
    """A sensible start, then random ones."""
    random = np.random.default_rng(seed)
    right, asked = responses.totals
    easiness = logit((right + 0.5) / (asked + 1))[:, None]
    shape, even = (len(model.items), 1), np.zeros(model.n_classes)
    # A little noise, since EM cannot leave a start that treats two attributes alike.
    effects = random.uniform(0.95, 1.05, (shape[0], len(model.attributes)))
    yield by_cell(model, easiness + 2.5 * (_mastery(model, effects) - 0.5), even)
    # Syntax for two classes may well mean the first to be the higher.
    unordered = len(model.attributes) == 1 and not isinstance(model.source, Specification)
    # Classes that no item tells apart start, and so end, with equal shares and not random ones.
    kind = model.kinds[1]
    mastered = model.profiles.sum(axis=1)
    for turn in count():
        classes = np.log(random.gamma(2, size=model.n_classes))[kind]
        mastery = _mastery(model, random.exponential(size=effects.shape))
        if not model.is_oriented and turn % 4 > 1:
            mastery = 1 - mastery
        # Each family finds maxima that the others seldom do.
        if model.q is None or (unordered and turn % 3):
            table: Floats = easiness + random.normal(0, 1.5, model.cells.shape)
        elif turn % 2 == 0:
            guess, top = random.uniform(0.05, 0.4, shape), random.uniform(0.6, 0.95, shape)
            table = logit(guess + (top - guess) * mastery)
        else:
            together = (mastered - mastered.mean()) ** 2 / len(model.attributes)
            together = (np.bincount(kind, together) / np.bincount(kind))[kind]
            classes += together * random.uniform(0, 4) * (turn % 4 == 1)
            table = easiness + random.uniform(0.5, 4, shape) * (
                mastery - (mastery @ softmax(classes))[:, None]
            )
        yield by_cell(model, table, classes)


def written(model: Model, otherwise: Floats) -> Iterator[Floats]:
    """The logits that the written start values settle, if they settle any of the items'."""
    given = [parameter.start for parameter in model.parameters]
    if all(each is None for each in given):
        return
    one, other = (
        model.logits(np.array([filler if each is None else each for each in given]))
        for filler in (0.5, 0.3)
    )
    settled = np.isfinite(one) & (one == other)
    if settled[: model.n_cells].any():
        yield np.where(settled, one, otherwise)


def halfway(model: Model, a: Floats, b: Floats) -> Floats:
    """The mean of two points' probabilities and proportions."""
    items, classes = slice(model.n_cells), slice(model.n_cells, None)
    shares = softmax(a[classes]) + softmax(b[classes])
    return np.concatenate([logit((expit(a[items]) + expit(b[items])) / 2), np.log(shares)])


def transferred(fit: Fit, model: Model) -> Floats:
    """A fit's probabilities and proportions as a start for another model of the same items."""
    position = {name: k for k, name in enumerate(fit.model.classes)}
    # A profile that the fit lacks starts small, and like the nearest one that it has.
    known = np.array([name in position for name in model.classes])
    nearest = [
        (
            position[name]
            if name in position
            else int(np.abs(fit.model.profiles - row).sum(axis=1).argmin())
        )
        for name, row in zip(model.classes, model.profiles, strict=True)
    ]
    shares = np.where(known, fit.proportions[nearest], 0.0) + 1e-4 / model.n_classes
    return by_cell(model, np.clip(fit.logits[fit.model.cells[:, nearest]], -7, 7), np.log(shares))


def _mastery(model: Model, effects: Floats) -> Floats:
    """Items by classes: the weighted share of the item's attributes that the class has."""
    if model.q is None:
        return np.broadcast_to(np.linspace(0, 1, model.n_classes), model.cells.shape)
    weights = model.q.entries * effects
    return np.asarray(weights @ model.profiles.T / (weights.sum(axis=1, keepdims=True) + 1e-12))


def by_cell(model: Model, table: Floats, classes: Floats) -> Floats:
    """The logits that come nearest to a table of items by classes."""
    cells = model.cells.ravel()
    return np.concatenate([np.bincount(cells, table.ravel()) / np.bincount(cells), classes])
