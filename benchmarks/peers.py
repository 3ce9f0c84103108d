"""The fit beside R's CDM, and beside GDINA where that is installed.

Each side runs in a process of its own, and is timed from tables in memory to estimates.
"""

import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from timing import (
    ECPE,
    HERE,
    heading,
    median_seconds,
    process,
    python,
    row,
    shown,
    simulated,
    written,
)

import mplusgen as mg


class Case(NamedTuple):
    """`cdm_per_gdina` is CDM's time over GDINA's, measured once on another machine."""

    title: str
    data: object
    rule: str
    criterion: float
    cdm_per_gdina: float | None
    monotone: bool = False


CASES = [
    Case("ECPE saturated", ECPE, "lcdm", 1e-5, 6.67 / 1.30),
    Case("ECPE monotone", ECPE, "lcdm", 1e-5, None, monotone=True),
    Case("ECPE DINA", ECPE, "dina", 1e-7, 5.89 / 1.14),
    Case("ECPE Reduced RUM", ECPE, "rrum", 1e-7, 4.13 / 2.53),
    Case("ECPE C-RUM", ECPE, "crum", 1e-5, 2.21 / 1.87),
    Case("Fraction subtraction, DINA", "fraction", "dina", 1e-5, 5.04 / 0.88),
    Case("sim30GDINA saturated", "sim30GDINA", "lcdm", 1e-4, 0.30 / 0.09),
    Case("100,000 x 40, 6 attributes", (100_000, 40, 6), "lcdm", 1e-5, 42.2 / 12.9),
    Case("5,000 x 50, 10 attributes, DINA", (5000, 50, 10, "dina"), "dina", 1e-4, 57.5 / 91.5),
]


class Timed(NamedTuple):
    seconds: float
    loglikelihood: float
    megabytes: float


def timed(finished):
    numbers = finished.printed.split()
    return Timed(*map(float, numbers), finished.megabytes) if numbers else None


def by_gdina(rscript, line, best):
    """At the loosest criterion that brings it within 0.001, so that it does no needless work."""
    for criterion in (1e-4, 1e-5, 1e-6, 1e-7):
        found = timed(process(rscript, HERE / "peer.R", "GDINA", *line, criterion))
        if found is None or found.loglikelihood > best - 0.001:
            break
    return found


def main(scratch, options):
    heading(
        "Against the peers",
        *("Case", "CDM", "One start", "Log-likelihood less CDM's", "Times CDM", "Times GDINA"),
        *("Default starts", "Times GDINA", "MB, CDM", "MB, ours"),
    )
    ratios, measured = [], False
    for case in CASES:
        if isinstance(case.data, tuple):
            folder = written(scratch / "case", *simulated(*case.data))
        elif not (folder := options.shared / "data" / case.data).is_dir():
            continue
        line = folder, case.rule, case.monotone
        one, default = (timed(python(__file__, *line, starts)) for starts in (1, 0))
        cdm = case.cdm_per_gdina and timed(
            process(options.rscript, HERE / "peer.R", "CDM", *line, case.criterion)
        )
        gdina = by_gdina(options.rscript, line, one.loglikelihood)
        measured |= gdina is not None
        fastest = gdina.seconds if gdina else cdm and cdm.seconds / case.cdm_per_gdina
        if cdm:
            ratios.append(fastest / one.seconds)
        row(
            case.title,
            shown(cdm.seconds) if cdm else "",
            shown(one.seconds),
            f"{one.loglikelihood - cdm.loglikelihood:+z.4f}" if cdm else "",
            f"{cdm.seconds / one.seconds:.0f}" if cdm else "",
            f"{fastest / one.seconds:.0f}" if fastest else "",
            shown(default.seconds),
            f"{fastest / default.seconds:.1f}" if fastest else "",
            f"{cdm.megabytes:.0f}" if cdm else "",
            f"{one.megabytes:.0f}",
        )
    basis = "timed here" if measured else "not installed, so its times are inferred from CDM's"
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.0f} times GDINA ({basis}).")


if __name__ == "__main__":
    where, rule, monotone, starts = sys.argv[1:]
    q, answers = (pd.read_csv(Path(where, f"{name}.csv")) for name in ("qmatrix", "responses"))

    def fit():
        model = mg.specify(q, rule=rule, monotone=monotone == "True")
        return mg.fit(model, answers, starts=int(starts) or None)

    value = fit().loglikelihood
    print(median_seconds(fit, 2), value)
