"""Control of the linear algebra library's own threads."""

import sys
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _controller(with_scipy: bool) -> Any:
    """A controller sees only libraries already loaded, and SciPy brings its own."""
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """Our products are small and many, so sharing each among threads costs more than it saves."""
    limit: AbstractContextManager[object] = _controller("scipy.linalg" in sys.modules).limit(
        limits=1, user_api="blas"
    )
    return limit
