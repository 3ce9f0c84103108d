import os

import pytest
from hypothesis import settings
from support import SHARED

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real Mplus files, data and reference results, which we may not ship."""
    if not SHARED.is_dir():
        reason = f"the outside reference material is not at {SHARED}"
        if os.environ.get("MPLUSGEN_REQUIRE_SHARED"):
            pytest.fail(reason)
        pytest.skip(reason)
    return SHARED
