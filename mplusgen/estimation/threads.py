"""How many cores a computation takes, and control of the linear algebra library's own threads."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_ALONE = ContextVar("alone", default=False)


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


def cores() -> int:
    """How many threads of our own may run."""
    return 1 if _ALONE.get() else os.cpu_count() or 1


@contextmanager
def one_core() -> Iterator[None]:
    """For work that already runs side by side in several processes."""
    token = _ALONE.set(True)
    try:
        with one_blas_thread():
            yield
    finally:
        _ALONE.reset(token)
