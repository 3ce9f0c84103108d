"""The levels of the tests that studies do not cover: python benchmarks/error_rates.py"""

import numpy as np
from timing import qmatrix

import mplusgen as mg

Q = qmatrix(15, 3)


def samples(model, n, count, missing=0.0):
    return (mg.simulate(model, n, missing_rate=missing, seed=k).data for k in range(count))


def report(name, p):
    p = np.array(p, dtype=float)
    p = p[np.isfinite(p)]
    print(f"| {name} | {len(p):,} | {np.mean(p <= 0.05):.3f} |", flush=True)


print("| Test | Tests | Rejected |\n|---|--:|--:|")
linear = mg.specify(Q, hierarchy="skill0 -> skill1 -> skill2")
fits = (mg.fit(linear, answers, starts=1) for answers in samples(linear, 2000, 1000, 0.15))
report(
    "Any item pair by Holm, linear hierarchy, 15% missing",
    [mg.item_fit(fit).pairs["p_adjusted"].min() for fit in fits],
)
pairs = ((mg.fit(linear, answers), mg.fit(Q, answers)) for answers in samples(linear, 1000, 300))
report(
    "Bootstrap of a hierarchy, 19 replications",
    [mg.compare(pair, replications=19, seed=k).tests.loc[0, "p"] for k, pair in enumerate(pairs)],
)
