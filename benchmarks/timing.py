"""What the benchmarks share: clocks, processes, test data and Markdown tables."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import mplusgen as mg

HERE = Path(__file__).resolve().parent
ECPE = HERE.parent / "fixtures" / "ecpe"


class Finished(NamedTuple):
    seconds: float
    megabytes: float
    printed: str


def median_seconds(job, budget=1.0):
    """Over at least one run, and as many more as fit into `budget` seconds, up to 51."""
    times = []
    while not times or (sum(times) < budget and len(times) < 51):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def process(*words):
    """A process of its own, from start to finish, with its peak memory (not on Windows)."""
    # A child's peak counts its parent's memory at the fork, so a small process stands between.
    between = (
        "import resource, subprocess, sys, time; start = time.perf_counter(); "
        "subprocess.run(sys.argv[1:], check=True); "
        "print(time.perf_counter() - start, resource.getrusage(-1).ru_maxrss)"
    )
    # An installed package has its bytecode, whatever this shell says.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    line = [sys.executable, "-S", "-c", between, *map(str, words)]
    done = subprocess.run(line, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, words))} failed:\n{done.stderr[-2000:]}")
    printed, _, last = done.stdout.rstrip().rpartition("\n")
    seconds, peak = map(float, last.split())
    return Finished(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), printed)


def python(*words, budget=0.0):
    """The median of as many runs of a Python process as fit into `budget` seconds."""
    runs = [process(sys.executable, *words)]
    while sum(each.seconds for each in runs) < budget:
        runs.append(process(sys.executable, *words))
    return sorted(runs)[(len(runs) - 1) // 2]


def command(*words, budget=0.0):
    return python("-m", "mplusgen", *words, budget=budget)


def qmatrix(items, attributes, seed=0):
    """One to three attributes an item. Each attribute has two items to itself."""
    generator = np.random.default_rng(seed)
    entries = np.eye(attributes, dtype=int)[np.arange(items) % attributes]
    for row in entries[2 * attributes :]:
        row[generator.choice(attributes, 2)] = 1
    names = pd.Index([f"item{j + 1}" for j in range(items)], name="item")
    return pd.DataFrame(entries, names).add_prefix("skill")


def simulated(n, items, attributes, rule="gdina", **options):
    """A Q-matrix, and answers under attributes that correlate at 0.5."""
    q = qmatrix(items, attributes)
    data = mg.simulate(q, n, rule=rule, correlation=0.5, **options).data
    return q, data.reset_index(drop=True)


def written(folder, q, answers):
    folder.mkdir(exist_ok=True)
    q.to_csv(folder / "qmatrix.csv")
    answers.to_csv(folder / "responses.csv", index=False)
    return folder


def heading(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" + "|--:" * (len(columns) - 1) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def shown(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
