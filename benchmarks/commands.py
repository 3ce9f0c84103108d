"""Each command from start to finish, on a small and a large test: python benchmarks/commands.py"""

import shutil
import tempfile
from contextlib import chdir

from timing import ECPE, command, median_seconds, simulated

MODEL = "--q qmatrix.csv --data responses.csv"
LINES = [
    f"fit {MODEL} --save fit.json",
    f"generate {MODEL} -o m.inp",
    "verify m.inp",
    "run m.inp",
    *(
        f"{name} m.native.out"
        for name in ("read", "check", "wald", "itemfit", "validate-q", "scores", "reliability")
    ),
    "classify fit.json --data responses.csv -o people.csv",
]


def times(repeats):
    return [median_seconds(lambda line=line: command(*line.split()), repeats) for line in LINES]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        shutil.copytree(ECPE, scratch, dirs_exist_ok=True)
        small = times(3)
        q, answers = simulated(20_000, 60, 7)
        q.to_csv("qmatrix.csv")
        answers.to_csv("responses.csv", index=False)
        large = times(1)
    print("| Command | ECPE | 20,000 people, 60 items, 7 attributes |\n|---|--:|--:|")
    for line, a, b in zip(LINES, small, large, strict=True):
        print(f"| `{line.split()[0]}` | {a:.1f} s | {b:.1f} s |")
