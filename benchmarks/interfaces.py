"""Each command as a whole process, and its Python function in process, on four tests."""

import shutil
from contextlib import chdir

import numpy as np
from timing import ECPE, command, heading, median_seconds, python, row, shown, simulated, written

import mplusgen as mg

LISTING, SPEC = "m.native.out", "m.toml"
RULES = ["lcdm", "dina", "dino", "crum", "rrum", "acdm"]
JOBS = {
    f"fit {SPEC} --save fit.json": lambda: mg.fit(SPEC),
    f"generate {SPEC} -o m.inp": lambda: mg.generate(SPEC, "m.inp"),
    "verify m.inp": lambda: mg.verify("m.inp"),
    "run m.inp": lambda: mg.run("m.inp"),
    f"read {LISTING}": lambda: mg.read(LISTING),
    f"check {LISTING}": lambda: mg.check(LISTING),
    f"errors {LISTING}": lambda: mg.standard_errors(LISTING),
    f"wald {LISTING}": lambda: mg.wald(LISTING),
    f"itemfit {LISTING}": lambda: mg.item_fit(LISTING),
    f"validate-q {LISTING}": lambda: mg.validate_q(LISTING),
    f"compare {LISTING} fit.json": lambda: mg.compare(LISTING, "fit.json"),
    f"scores {LISTING}": lambda: mg.score_distribution(LISTING),
    f"reliability {LISTING}": lambda: mg.reliability(LISTING),
    "classify fit.json --data responses.csv -o people.csv": lambda: mg.classify(
        "fit.json", "responses.csv", output="people.csv"
    ),
    "simulate fit.json --n 10000 -o new.csv": lambda: mg.simulate(
        "fit.json", 10_000, output="new.csv"
    ),
    f"report {LISTING} -o report.html": lambda: mg.report(LISTING, "report.html"),
}


def tests(scratch):
    """Each test's title, and its folder with a Q-matrix, responses and a spec."""

    def with_spec(folder, more=""):
        (folder / SPEC).write_text(f'q = "qmatrix.csv"\ndata = "responses.csv"\n{more}')
        return folder

    yield "ECPE", with_spec(shutil.copytree(ECPE, scratch / "ecpe"))
    rules, chain = [RULES[j % 6] for j in range(45)], "skill0 -> skill1 -> skill2"
    q, answers = simulated(8000, 45, 6, rules, hierarchy=chain, missing_rate=0.1)
    answers["w"] = np.random.default_rng(0).gamma(4, size=len(answers))
    items = "".join(f'{item} = "{rule}"\n' for item, rule in zip(q.index, rules, strict=True))
    more = f'weight = "w"\nhierarchy = "{chain}"\n[items]\n{items}'
    yield "Mixed", with_spec(written(scratch / "mixed", q, answers), more)
    yield "Many people", with_spec(written(scratch / "people", *simulated(100_000, 40, 6)))
    yield "Many classes", with_spec(written(scratch / "classes", *simulated(5000, 100, 8)))


def main(scratch, options):
    heading("Starting up", "Process", "Time")
    row("`import numpy`", shown(python("-c", "import numpy", budget=2).seconds))
    row("`mplusgen --help`", shown(command("--help", budget=2).seconds))
    imports = python("-c", "import pandas, scipy.optimize", budget=3)
    row("`import pandas, scipy.optimize`", shown(imports.seconds))
    if outputs := sorted(options.shared.glob("mplus/**/*.out"), key=lambda p: p.stat().st_size):
        title = f"`read` of a real output of {outputs[-1].stat().st_size / 1e6:.1f} MB"
        row(title, shown(command("read", outputs[-1], budget=2).seconds))

    columns = {}
    for title, folder in tests(scratch):
        with chdir(folder):
            columns[title] = [
                f"{command(*line.split(), budget=2).seconds:.2f} ({median_seconds(job, 0.5):.2g})"
                for line, job in JOBS.items()
            ]
    heading("Seconds for each command (and for its Python function)", "Command", *columns)
    for line, *cells in zip(JOBS, *columns.values(), strict=True):
        row(f"`{line.split()[0]}`", *cells)
