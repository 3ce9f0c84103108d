"""Classifies a million new respondents: python benchmarks/million.py (not on Windows)

The yardstick is the time that pandas takes only to read the same input and write the same result.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from timing import median_seconds, simulated

import mplusgen as mg


def prepare(folder):
    q, answers = simulated(1_000_000, 40, 6)
    mg.save(mg.fit(q, answers[:5000], starts=1), folder / "fit.json")
    answers = answers.astype("Int8").mask(np.random.default_rng(1).random(answers.shape) < 0.02)
    answers.insert(0, "id", [f"s{n:07d}" for n in range(len(answers))])
    answers.to_csv(folder / "new.csv", index=False)


def measure(folder):
    # Another process makes the data, so that the peak memory below is the classification's alone.
    subprocess.run([sys.executable, __file__, folder], check=True)
    line = [
        sys.executable,
        "-m",
        "mplusgen",
        "classify",
        folder / "fit.json",
        "--data",
        folder / "new.csv",
        "-o",
        folder / "people.csv",
    ]
    start = time.perf_counter()
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as process:
        usage = os.wait4(process.pid, 0)[2]
    ours = time.perf_counter() - start
    result = pd.read_csv(folder / "people.csv", dtype={"id": str, "profile": str})
    assert len(result) == 1_000_000
    reading = median_seconds(lambda: pd.read_csv(folder / "new.csv", dtype={"id": str}), 3)
    writing = median_seconds(lambda: result.to_csv(folder / "copy.csv", index=False), 3)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"mplusgen classify: {ours:.1f} s, {megabytes:.0f} MB at most")
    print(f"pandas: {reading:.1f} s to read and {writing:.1f} s to write")
    print(f"ratio: {ours / (reading + writing):.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        prepare(Path(sys.argv[1])) if sys.argv[1:] else measure(Path(scratch))
