"""The verifier's hit rates: python benchmarks/mutation_study.py [edits per input]

It uses the edits of the test suite under other seeds, and needs the outside reference material.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from mutations import Mutator, try_mistakes, verified
from small_models import generated_inputs, real_inputs
from support import SHARED

count = int(sys.argv[1]) if sys.argv[1:] else 100
with tempfile.TemporaryDirectory() as scratch:
    ours, real = generated_inputs(Path(scratch)), real_inputs(SHARED)
sets = {
    "Real inputs, the file alone": real,
    "Generated inputs, the file alone": {name: (text, None) for name, (text, _) in ours.items()},
    "Generated inputs, with their spec": ours,
}
print(
    "| Inputs | Mistakes | Found | As an error | At the right line | One finding "
    "| Restored by `--fix` | Harmless edits with an error |"
)
print("|---" + "|--:" * 7 + "|")
for title, inputs in sets.items():
    table = pd.concat(
        try_mistakes(name, text, count, 10_000 + seed, spec)
        for seed, (name, (text, spec)) in enumerate(inputs.items())
    )
    mistakes = table[table["mistake"]]
    rates = " | ".join(
        f"{mistakes[key].mean():.1%}"
        for key in ("found", "error", "right_line", "single", "mended")
    )
    alarms = [
        not verified(edited, spec).ok
        for text, spec in inputs.values()
        for seed in (1, 2, 3)
        for _, edited in Mutator(text, seed).harmless()
    ]
    print(f"| {title} | {len(mistakes):,} | {rates} | {sum(alarms)} of {len(alarms)} |")
