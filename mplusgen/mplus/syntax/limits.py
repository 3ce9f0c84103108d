"""How large Mplus input may be. Each limit is far above real use, and is in docs/checking.md."""

MAX_CHARACTERS = 50_000_000
MAX_STATEMENTS = 1_000_000
MAX_STATEMENT_CHARACTERS = 200_000
MAX_LIST = 10_000
MAX_LOOP_CHARACTERS = 500_000
MAX_THRESHOLDS = 1_000_000
MAX_REPEATS = 100_000
MAX_NAMES = 100_000
MAX_NESTING = 40
MAX_FACTORS = 100
# An implicit non-linear equation is solved numerically, written out in full, at each evaluation.
MAX_IMPLICIT_TERMS = 2000
MAX_IMPLICIT_NAMES = 100
