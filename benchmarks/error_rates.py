"""How often each test rejects a true model at the 5% level: python benchmarks/error_rates.py"""

import numpy as np
import pandas as pd
from timing import simulated

import mplusgen as mg
from mplusgen.estimation.sampling import draw_like
from mplusgen.mplus.writer.start_values import start_values

Q = simulated(1, 15, 3)[0]


def samples(model, n, count, missing=0.0):
    values = np.array(list(start_values(model, None).values()))
    for generator in np.random.default_rng(0).spawn(count):
        gaps = -(generator.random((n, len(Q))) < missing).astype(np.int8)
        answers = draw_like(model, values, gaps, generator)
        yield pd.DataFrame(answers, columns=Q.index).mask(answers < 0)


def report(name, p):
    p = np.array(p, dtype=float)
    p = p[np.isfinite(p)]
    print(f"| {name} | {len(p):,} | {np.mean(p <= 0.05):.3f} |", flush=True)


print("| Test | Tests | Rejected |\n|---|--:|--:|")
linear = mg.specify(Q, hierarchy="skill0 -> skill1 -> skill2")
dina = mg.specify(Q, rule="dina")
for name, model, missing in (
    ("LCDM", mg.specify(Q), 0.0),
    ("linear hierarchy", linear, 0.0),
    ("linear hierarchy, 15% missing", linear, 0.15),
):
    fits = [mg.fit(model, answers, starts=1) for answers in samples(model, 2000, 1000, missing)]
    report(f"M2, {name}", [mg.m2(fit).p for fit in fits])
report(
    "Any item pair by Holm, same fits", [mg.item_fit(fit).pairs["p_adjusted"].min() for fit in fits]
)
fits = [mg.fit(dina, answers, starts=1) for answers in samples(dina, 2000, 500, 0.1)]
for kind in ("sandwich", "itemwise"):
    tables = pd.concat(mg.wald(fit, covariance=kind).wald for fit in fits)
    report(f"Wald for DINA, {kind}, 10% missing", tables.loc[tables["rule"] == "dina", "p"])
pairs = ((mg.fit(linear, answers), mg.fit(Q, answers)) for answers in samples(linear, 1000, 300))
report(
    "Bootstrap of a hierarchy, 19 replications",
    [mg.compare(pair, replications=19, seed=k).tests.loc[0, "p"] for k, pair in enumerate(pairs)],
)
