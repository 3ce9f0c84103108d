"""Reads the options of the DATA, VARIABLE, ANALYSIS and SAVEDATA commands into a `Setup`."""

from __future__ import annotations

from mplusgen.mplus.syntax.setup import ESTIMATORS, ROLES, Setup
from mplusgen.mplus.syntax.statements import Document
from mplusgen.mplus.syntax.variables import read_variables

_OPTIONS = {
    "DATA": ("FILE", "FORMAT", "TYPE", "NOBSERVATIONS", "LISTWISE", "VARIANCES"),
    "VARIABLE": (
        "NAMES",
        "USEVARIABLES",
        "CATEGORICAL",
        "MISSING",
        "CLASSES",
        "AUXILIARY",
        *ROLES.values(),
    ),
    "ANALYSIS": (
        "TYPE",
        "ESTIMATOR",
        "LINK",
        "PARAMETERIZATION",
        "INFORMATION",
        "BOOTSTRAP",
        "LOGHIGH",
        "LOGLOW",
    ),
    "SAVEDATA": ("FILE", "SAVE"),
}
# The settings, by their stems, under which the model is a plain latent class model.
_SETTINGS = {
    ("DATA", "TYPE"): ("IND",),
    ("ANALYSIS", "TYPE"): ("MIX", "COM", "MISS", "GEN", "MEAN", "H1"),
    ("ANALYSIS", "LINK"): ("LOG",),
    ("ANALYSIS", "PARAMETERIZATION"): ("LOGIT",),
}
_NOT_RUN = {
    (
        "ANALYSIS",
        "BOOTSTRAP",
    ): "A native fit gives analytic standard errors, not bootstrapped ones.",
    ("ANALYSIS", "LOGHIGH"): "A native fit keeps thresholds within 15, whatever LOGHIGH says.",
    ("ANALYSIS", "LOGLOW"): "A native fit keeps thresholds within 15, whatever LOGLOW says.",
    (
        "VARIABLE",
        "AUXILIARY",
    ): "Auxiliary variables are not part of the model, and are not analysed here.",
}


def read_setup(document: Document) -> Setup:
    setup = Setup()
    for command, known in _OPTIONS.items():
        for statement in document.commands.get(command, []):
            key = statement.node.key
            if full := next(
                (k for k in known if k == key or (len(key) > 3 and k.startswith(key))), None
            ):
                if (command, full) in setup.options and command != "SAVEDATA":
                    setup.faults.append(
                        statement.fault(
                            "repeated-option", f"{full} is given twice.", mend="Keep one."
                        )
                    )
                setup.options[command, full] = statement
            elif len(key) > 3 and "USEOBSERVATIONS".startswith(key):
                setup.faults.append(statement.alters_data("USEOBSERVATIONS"))
            elif command in ("DATA", "VARIABLE"):
                setup.faults.append(statement.unsupported(f"The {key} option is not read"))
    _check_settings(document, setup)
    read_variables(document, setup)
    return setup


def _check_settings(document: Document, setup: Setup) -> None:
    for (command, key), stems in _SETTINGS.items():
        words = setup.text(command, key).upper().replace(",", " ").split()
        if other := [word for word in words if not word.startswith(stems)]:
            setup.faults.append(
                setup.options[command, key].unsupported(f"{key} = {other[0]} is not read")
            )
    if setup.estimator not in ESTIMATORS:
        statement = setup.options["ANALYSIS", "ESTIMATOR"]
        setup.faults.append(statement.unsupported("Only the estimators MLR, ML and MLF are read"))
    for option, what in _NOT_RUN.items():
        if option in setup.options:
            setup.faults.append(setup.options[option].fault("not-run", what, "note"))
    if (
        "MIX" not in setup.text("ANALYSIS", "TYPE").upper()
        and ("VARIABLE", "CLASSES") in setup.options
    ):
        statement = setup.options.get(("ANALYSIS", "TYPE"), setup.options["VARIABLE", "CLASSES"])
        setup.faults.append(
            statement.fault("missing-option", "CLASSES needs TYPE = MIXTURE in ANALYSIS.")
        )
