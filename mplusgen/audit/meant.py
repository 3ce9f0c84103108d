"""What mistyped syntax meant, for the analyses that go on from its estimates."""

from dataclasses import replace

import numpy as np

from mplusgen.audit.summary import Inferred
from mplusgen.audit.verify import verify_source
from mplusgen.findings import Finding
from mplusgen.inputs.spec import Spec
from mplusgen.model.model import Model
from mplusgen.model.profile_search import column_agreement, matched
from mplusgen.model.qmatrix import QMatrix
from mplusgen.mplus.syntax.profiles import aligned
from mplusgen.mplus.syntax.source import Source


def as_meant(model: Model, source: Source, q: QMatrix | None) -> tuple[Model, tuple[Finding, ...]]:
    """`model` with the Q-matrix that was meant, and a warning of each mistake."""
    if model.q is None and not model.definitions:
        return model, ()
    verification = verify_source(source, Spec(), with_data=False)
    warnings = tuple(
        replace(
            each,
            code="mistyped-model",
            severity="warning",
            message=f"These estimates are of a mistyped model. {each.message}",
        )
        for each in verification.findings
        if each.severity == "error"
        and each.code not in ("bad-start", "missing-semicolon", "name-collision")
    )
    return with_meant_q(model, verification.inferred, q), warnings


def with_meant_q(model: Model, found: Inferred | None, q: QMatrix | None) -> Model:
    """`model` with `q` if that is given, else with the Q-matrix that the verifier `found`.

    As written, one wrong label makes an item seem to measure attributes that it does not.
    No probability changes: the model is still the mistyped one.
    """
    if model.q is None:
        return model
    entries = model.q.entries
    if q is not None and q.attributes == model.attributes:
        entries = aligned(q, model.items).entries
    elif found is not None and len(found.q.attributes) == len(model.attributes):
        profiles = np.array([list(profile) for profile in found.profiles], dtype=int)
        agreement = column_agreement(profiles, model.profiles)
        entries = found.q.entries[:, matched(np.abs(agreement))]
    return replace(model, q=replace(model.q, entries=entries))
