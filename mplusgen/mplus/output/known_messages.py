"""The messages of Mplus that we know: each one's pattern, code, grade and advice."""

from mplusgen.findings import Severity

# The first pattern that matches gives the code, the grade and what to do next.
KNOWN: list[tuple[str, str, Severity, str]] = [
    (
        "DEMO VERSION MAXIMUM",
        "demo-limit",
        "error",
        "The demo version takes 6 items. Fit natively with `mplusgen run`.",
    ),
    (
        "FILE option cannot be found",
        "data-not-found",
        "error",
        "Put the data file beside the input, and give its bare name.",
    ),
    (
        "Invalid symbol in data|non-missing blank",
        "bad-data-symbol",
        "error",
        "Remove the header and any text from the data, and declare the missing symbol.",
    ),
    (
        "must appear on the left-hand side",
        "left-side",
        "error",
        "Put a label or 0 on the left of the equation.",
    ),
    (
        "Unknown parameter label",
        "undefined-name",
        "error",
        "Declare the name with NEW, or correct its spelling. `mplusgen verify` finds the line.",
    ),
    (
        "Input line exceeded",
        "long-line",
        "note",
        "Harmless if only a comment was cut. `mplusgen verify` tells.",
    ),
    (
        "not terminated by a semicolon",
        "missing-semicolon",
        "warning",
        "End the statement with a semicolon within column 90.",
    ),
    (
        "first 8 characters|more than 8 characters",
        "long-names",
        "note",
        "Nothing, unless two names share their first 8 characters.",
    ),
    (
        "missing on all variables",
        "no-answers",
        "note",
        "Nothing, if that many people really answered no item.",
    ),
    (
        "missing on x-variables|LISTWISE DELETION",
        "cases-dropped",
        "warning",
        "Check that N is what you expect, and report who was dropped.",
    ),
    (
        "value of 0 for the WEIGHT",
        "zero-weights",
        "note",
        "Nothing, if these people are meant to count for nothing.",
    ),
    (
        "BOOTSTRAP DRAWS",
        "bootstrap-doubtful",
        "warning",
        "This concerns the TECH14 p-value alone. Raise LRTSTARTS before you report it.",
    ),
    (
        (
            "DID NOT TERMINATE NORMALLY|MCONVERGENCE CRITERION OF|LOGLIKELIHOOD DECREASED|NO "
            "CONVERGENCE|DID NOT CONVERGE(?!.*PERTURBED)"
        ),
        "not-converged",
        "error",
        "Do not use these estimates. Raise MITERATIONS, give start values, or simplify the model.",
    ),
    (
        "STANDARD ERRORS.* COULD NOT BE COMPUTED",
        "no-standard-errors",
        "error",
        "The model may not be identified. Look at the parameter named, and run `mplusgen verify`.",
    ),
    (
        "SADDLE POINT",
        "saddle-point",
        "warning",
        (
            "This may not be a maximum. Tighten the convergence criteria; `mplusgen check` says how"
            " far off it is."
        ),
    ),
    (
        "NON-POSITIVE DEFINITE|NOT POSITIVE DEFINITE",
        "doubtful-errors",
        "warning",
        "Distrust the standard errors. Look for an empty class or an unidentified parameter.",
    ),
    (
        "FIXED TO AVOID SINGULARITY",
        "singular",
        "warning",
        "The parameters listed are not identified, or their cells are empty. Simplify them.",
    ),
    (
        "MULTINOMIAL LOGIT PARAMETERS WERE FIXED",
        "empty-class",
        "warning",
        "A class is empty. Consider a hierarchy or fewer classes.",
    ),
    (
        "LOGIT THRESHOLDS APPROACHED",
        "extreme-thresholds",
        "note",
        "Read these as probabilities of 0 or 1, with no standard error.",
    ),
    (
        "BEST LOGLIKELIHOOD VALUE WAS NOT REPLICATED",
        "not-replicated",
        "warning",
        "Raise STARTS. `mplusgen check` looks for a higher maximum.",
    ),
    (
        "HAS BEEN REPLICATED",
        "replicated",
        "note",
        "Nothing. `mplusgen check` tries further starts.",
    ),
    (
        "INCREASE THE NUMBER OF RANDOM STARTS|PERTURBED STARTING VALUE",
        "few-starts",
        "note",
        "`mplusgen check` looks for a higher maximum.",
    ),
    (
        "DEGREES OF FREEDOM FOR THIS MODEL ARE NEGATIVE",
        "not-identified",
        "warning",
        "There are more parameters than answer patterns. Use fewer classes.",
    ),
    (
        "FREQUENCY TABLE.* TOO LARGE",
        "table-too-large",
        "note",
        "Usual for a long test. `mplusgen check` gives M2 instead.",
    ),
    (
        "NOT AVAILABLE|is ignored",
        "not-available",
        "note",
        "That part of the output is absent. The estimates are not affected.",
    ),
    (
        "uncorrelated with all other",
        "uncorrelated",
        "note",
        "Nothing, if independence within classes is intended.",
    ),
]
