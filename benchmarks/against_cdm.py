"""The native fit beside R's CDM::gdina: python benchmarks/against_cdm.py [RSCRIPT [FOLDER...]]

Each side is timed in its own process, from tables in memory to estimates, without standard errors.
Each FOLDER holds a further qmatrix.csv and responses.csv, which are timed once.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from timing import ECPE, median_seconds, simulated

import mplusgen as mg


def theirs(folder, repeats):
    script = Path(__file__).with_name("cdm.R")
    line = [
        *(sys.argv[1:2] or ["Rscript"]),
        script,
        folder / "qmatrix.csv",
        folder / "responses.csv",
        str(repeats),
    ]
    seconds, loglikelihood, version = subprocess.run(
        line, check=True, capture_output=True, text=True
    ).stdout.split()
    return float(seconds), loglikelihood, version


def side_by_side(name, folder, repeats):
    q, answers = pd.read_csv(folder / "qmatrix.csv"), pd.read_csv(folder / "responses.csv")
    peer, loglikelihood, version = theirs(folder, repeats)
    print(f"{name}\n  CDM {version:28}{peer:9.4f} s {loglikelihood:>14}")
    for label, monotone, starts in (
        ("unconstrained, one start", False, 1),
        ("monotone, one start", True, 1),
        ("monotone, default starts", True, None),
    ):

        def fit(monotone=monotone, starts=starts):
            return mg.fit(mg.specify(q, monotone=monotone), answers, starts=starts)

        value, seconds = fit().loglikelihood, median_seconds(fit, 5 * repeats - 4)
        print(f"  {label:32}{seconds:9.4f} s {value:14.4f} {peer / seconds:6.0f} times as fast")


if __name__ == "__main__":
    side_by_side("ECPE: 2,922 people, 28 items, 3 attributes", ECPE, 5)
    for size in ((500, 15, 3), (20_000, 40, 6)):
        with tempfile.TemporaryDirectory() as scratch:
            q, answers = simulated(*size)
            q.to_csv(Path(scratch, "qmatrix.csv"))
            answers.to_csv(Path(scratch, "responses.csv"), index=False)
            side_by_side(
                "Simulated: {:,} people, {} items, {} attributes".format(*size), Path(scratch), 3
            )
    for folder in map(Path, sys.argv[2:]):
        side_by_side(folder.name, folder, 1)
