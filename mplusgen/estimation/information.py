"""Information matrices over item and structural parameters, by analytic derivatives."""

from dataclasses import dataclass

import numpy as np

from mplusgen.arrays import Floats, Ints
from mplusgen.errors import InputError
from mplusgen.estimation.likelihood import (
    Counts,
    Likelihood,
    distinct_answers,
    posterior_blocks,
    sums_by,
)
from mplusgen.inputs.responses import MISSING, Responses
from mplusgen.model.links import expit, softmax
from mplusgen.model.model import Model


@dataclass(frozen=True)
class Information:
    """All by the model's free parameters.

    `observed` is minus the Hessian without the bend of the parameter map (`Block.curvature`).
    `crossproduct` sums each respondent's outer product of scores.
    `variability` is the variance of the total score under the sampling design: the same matrix,
    unless there are sampling weights or clusters.
    """

    observed: Floats
    crossproduct: Floats
    variability: Floats


def expected_counts(model: Model, logits: Floats, responses: Responses) -> Counts:
    items, classes = np.split(logits, [model.n_cells])
    return Likelihood(model, responses).expect(expit(np.clip(items, -35, 35)), softmax(classes))


def information(
    model: Model, logits: Floats, jacobian: Floats, responses: Responses, observed: bool = True
) -> Information:
    """Louis's formula. Without `observed`, the costly Hessian is left at zero."""
    values, mass, square, clusters = _units(responses)
    n_cells, size = model.n_cells, model.n_parameters
    p, shares = expit(logits[:n_cells]), softmax(logits[n_cells:])
    of_items = jacobian[:n_cells]
    of_classes = jacobian[n_cells:] - shares @ jacobian[n_cells:]
    in_cell = np.zeros((model.n_classes, n_cells))
    in_cell[np.arange(model.n_classes), model.cells] = 1.0
    item_of = np.empty(n_cells, dtype=int)
    item_of[model.cells] = np.arange(len(model.items))[:, None]

    crossproduct, variability = np.zeros((2, size, size))
    totals = np.zeros((0 if clusters is None else clusters.max() + 1, size))
    within, across = np.zeros((n_cells, n_cells)), np.zeros((n_cells, model.n_classes))
    members, asked_in_cell = np.zeros(model.n_classes), np.zeros(n_cells)
    for rows, posterior, _ in posterior_blocks(model, logits, values, 2**20):
        right, asked = (values[rows] == 1) * 1.0, (values[rows] != MISSING) * 1.0
        there = (posterior.T @ in_cell) * asked[:, item_of]
        scores = (there * (right[:, item_of] - p)) @ of_items + posterior.T @ of_classes
        weighted = scores * mass[rows, None]
        crossproduct += weighted.T @ scores
        if clusters is not None:
            np.add.at(totals, clusters[rows], weighted)
        elif responses.weights is not None:
            variability += (scores.T * square[rows]) @ scores
        if not observed:
            continue
        members += posterior @ mass[rows]
        asked_in_cell += mass[rows] @ there
        for c, (cells, weight) in enumerate(
            zip(model.cells.T, posterior * mass[rows], strict=True)
        ):
            residual = right - asked * p[cells]
            within[np.ix_(cells, cells)] += (residual.T * weight) @ residual
            across[cells, c] += weight @ residual

    if clusters is not None:
        totals -= totals.mean(axis=0)
        variability = totals.T @ totals * len(totals) / (len(totals) - 1)
    hessian = np.zeros((size, size))
    if observed:
        mixed = of_items.T @ across @ of_classes
        hessian = of_items.T @ (within - np.diag(asked_in_cell * p * (1 - p))) @ of_items
        hessian += (of_classes.T * (members - members.sum() * shares)) @ of_classes
        hessian += mixed + mixed.T - crossproduct
    return Information(
        -hessian, crossproduct, variability if responses.is_complex else crossproduct
    )


def _units(responses: Responses) -> tuple[Ints, Floats, Floats, Ints | None]:
    """Answer patterns, with their mass, their people's squared weights and their clusters."""
    used = responses.mass > 0
    values, mass = responses.values[used], responses.mass[used]
    square = mass**2 / responses.counts[used]
    if responses.clusters is not None:
        clusters = np.unique(responses.clusters[used], return_inverse=True)[1]
        if clusters.max() == 0:
            raise InputError("All respondents are in one cluster, which gives no standard errors.")
        return values, mass, square, clusters
    first, pattern = distinct_answers(values)
    return values[first], sums_by(pattern, mass), sums_by(pattern, square), None
