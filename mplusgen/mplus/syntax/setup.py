"""What the DATA, VARIABLE, ANALYSIS and SAVEDATA commands say."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

from mplusgen.errors import listed
from mplusgen.estimation.covariance import Kind
from mplusgen.mplus.syntax.grammar import Span, Unreadable, counted, parse
from mplusgen.mplus.syntax.source import Fault
from mplusgen.mplus.syntax.statements import Document, Statement

MAX_CLASSES = 4096
ESTIMATORS: dict[str, Kind] = {"MLR": "sandwich", "ML": "observed", "MLF": "crossproduct"}
ROLES = {"id": "IDVARIABLE", "weight": "WEIGHT", "frequency": "FREQWEIGHT", "cluster": "CLUSTER"}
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
_NUMBER = r"-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)"


@dataclass
class Setup:
    """Variables are spelt as in NAMES. `roles` maps IDVARIABLE, WEIGHT and so on to theirs.

    `missing` gives each variable's ranges of missing values, and `symbol` a mark for all.
    """

    options: dict[tuple[str, str], Statement] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    items: list[str] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)
    missing: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    symbol: str | None = None
    class_name: str = "c"
    n_classes: int = 0
    faults: list[Fault] = field(default_factory=list)

    def text(self, command: str, key: str) -> str:
        statement = self.options.get((command, key))
        return "" if statement is None else str(statement.node.text)

    def path(self, command: str) -> str:
        """A FILE option. A long path may be broken across lines."""
        statement = self.options.get((command, "FILE"))
        text = "" if statement is None else re.sub(r"(?i)^\w+\s*(=|IS|ARE)", "", statement.text)
        return re.sub(r"\s*\n\s*", "", text).strip(" \t;\"'")

    @property
    def estimator(self) -> str:
        return self.text("ANALYSIS", "ESTIMATOR").upper() or "MLR"

    @property
    def errors(self) -> Kind:
        expected = self.text("ANALYSIS", "INFORMATION").upper().startswith("EXP")
        return (
            "expected"
            if expected and self.estimator == "ML"
            else ESTIMATORS.get(self.estimator, "sandwich")
        )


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
    try:
        _Variables(document, setup).read()
    except _Refused as refusal:
        setup.faults.append(refusal.fault)
    return setup


class _Refused(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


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
    for option, what in [
        (
            ("ANALYSIS", "BOOTSTRAP"),
            "A native fit gives analytic standard errors, not bootstrapped ones.",
        ),
        (
            ("ANALYSIS", "LOGHIGH"),
            "A native fit keeps thresholds within 15, whatever LOGHIGH says.",
        ),
        (("ANALYSIS", "LOGLOW"), "A native fit keeps thresholds within 15, whatever LOGLOW says."),
        (
            ("VARIABLE", "AUXILIARY"),
            "Auxiliary variables are not part of the model, and are not analysed here.",
        ),
    ]:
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


def _parts(statement: Statement) -> tuple[Span | str, ...]:
    try:
        parts: tuple[Span | str, ...] = parse("variables", statement.node.text)
    except Unreadable as error:
        raise _Refused(statement.fault("syntax-error", str(error))) from None
    return parts


def between(names: list[str], span: Span) -> list[str] | None:
    """What lies from one end of a list to the other, by position; None if that is not so."""
    folded = [name.lower() for name in names]
    ends = [end.lower() for end in (span.first, span.last or span.first)]
    if not all(end in folded for end in ends):
        return None
    return names[folded.index(ends[0]) : folded.index(ends[1]) + 1] or None


class _Variables:
    """Reads the VARIABLE command into a `Setup`, up to the first thing that is wrong."""

    def __init__(self, document: Document, setup: Setup) -> None:
        self._document, self._setup = document, setup

    def read(self) -> None:
        setup = self._setup
        setup.names = self._names()
        setup.class_name, n_classes = self._classes()
        setup.roles = {role: found[0] for role in ROLES.values() if (found := self._chosen(role))}
        if "FREQ" in setup.text("VARIABLE", "WEIGHT").upper().partition("(")[2]:
            setup.roles["FREQWEIGHT"] = setup.roles.pop("WEIGHT")
        items = self._items()
        self._missing()
        setup.items, setup.n_classes = items, n_classes

    def _required(self, key: str) -> Statement:
        if ("VARIABLE", key) not in self._setup.options:
            place = self._document.headings.get("VARIABLE") or self._document.statement(None, 0, 0)
            raise _Refused(place.unsupported(f"There is no {key} option in a VARIABLE command"))
        return self._setup.options["VARIABLE", key]

    def _among(self, statement: Statement, span: Span, used: list[str] | None = None) -> list[str]:
        names = self._setup.names
        if span.first.upper() == "ALL" and span.last is None:
            return used or names
        if found := between(used or [], span) or between(names, span):
            return found
        text = "-".join(filter(None, (span.first, span.last)))
        raise _Refused(
            statement.fault("unknown-variable", f"{text} is not in NAMES, or not in its order.")
        )

    def _chosen(self, key: str, used: list[str] | None = None) -> list[str]:
        if (statement := self._setup.options.get(("VARIABLE", key))) is None:
            return []
        spans = [part for part in _parts(statement) if isinstance(part, Span)]
        return [name for span in spans for name in self._among(statement, span, used)]

    def _names(self) -> list[str]:
        statement = self._required("NAMES")
        spans = [part for part in _parts(statement) if isinstance(part, Span)]
        try:
            names = [name for span in spans for name in counted(span.first, span.last)]
        except Unreadable as error:
            raise _Refused(statement.fault("syntax-error", str(error))) from None
        if twice := [name for name, count in Counter(map(str.lower, names)).items() if count > 1]:
            raise _Refused(statement.fault("duplicate-name", f"NAMES has {listed(twice)} twice."))
        return names

    def _classes(self) -> tuple[str, int]:
        statement = self._required("CLASSES")
        match _parts(statement):
            case (Span(name, None), str(count)) if re.fullmatch("[0-9]{1,9}", count):
                if 0 < int(count) <= MAX_CLASSES:
                    return name, int(count)
        raise _Refused(
            statement.unsupported(f"CLASSES must give one variable of 1 to {MAX_CLASSES:,} classes")
        )

    def _items(self) -> list[str]:
        setup = self._setup
        aside = {*setup.roles.values(), *self._chosen("AUXILIARY")}
        named = dict.fromkeys(self._chosen("USEVARIABLES") or setup.names)
        used = [name for name in named if name not in aside]
        statement, categorical = self._required("CATEGORICAL"), self._chosen("CATEGORICAL", used)
        if other := [name for name in used if name not in categorical]:
            place = setup.options.get(("VARIABLE", "USEVARIABLES"), statement)
            raise _Refused(place.unsupported(f"{listed(other)} are analysed but not CATEGORICAL"))
        if unused := [name for name in categorical if name not in used]:
            message = f"{listed(unused)} are CATEGORICAL but not in USEVARIABLES."
            raise _Refused(statement.fault("unknown-variable", message))
        if not used:
            raise _Refused(statement.unsupported("No variable is analysed"))
        return used

    def _missing(self) -> None:
        setup = self._setup
        if (flags := setup.text("VARIABLE", "MISSING").upper()) in ("", ".", "*", "BLANK"):
            setup.symbol = flags or None
            return
        statement, pending = self._required("MISSING"), list[str]()
        for part in _parts(statement):
            if isinstance(part, Span):
                pending += self._among(statement, part)
                continue
            if part in (".", "*"):
                setup.symbol = part
            ranges = [
                (float(a), float(b or a))
                for a, b in re.findall(rf"({_NUMBER})(?:(?:-| - )({_NUMBER}))?", part)
            ]
            for name in pending or setup.names:
                setup.missing.setdefault(name, []).extend(ranges)
            pending = []
