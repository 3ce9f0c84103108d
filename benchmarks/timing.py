"""What the benchmarks share."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import mplusgen as mg
from mplusgen.estimation.sampling import draw_like
from mplusgen.mplus.writer.start_values import start_values

ECPE = Path(__file__).resolve().parent.parent / "fixtures" / "ecpe"


def median_seconds(job, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def command(*arguments):
    """Run the command line as users do, in a process of its own."""
    line = [sys.executable, "-m", "mplusgen", *map(str, arguments)]
    subprocess.run(line, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def simulated(n, items, attributes, seed=0):
    """A Q-matrix with one to three attributes an item, and answers from its LCDM."""
    generator = np.random.default_rng(seed)
    entries = np.eye(attributes, dtype=int)[np.arange(items) % attributes]
    for row in entries[2 * attributes :]:
        row[generator.choice(attributes, 2)] = 1
    q = pd.DataFrame(entries).add_prefix("skill").set_axis([f"item{j + 1}" for j in range(items)])
    model = mg.specify(q)
    values = np.array(list(start_values(model, None).values()))
    answers = draw_like(model, values, np.zeros((n, items), np.int8), generator)
    return q.rename_axis("item"), pd.DataFrame(answers, columns=q.index)
