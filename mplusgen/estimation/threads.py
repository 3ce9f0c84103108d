"""Who gets the cores: the linear algebra library's threads, or our own.

We take as many as that library would, so OMP_NUM_THREADS and threadpoolctl limit us too.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Part = TypeVar("Part")
Done = TypeVar("Done")
_CORES = ContextVar("cores", default=0)


@cache
def _libraries(with_scipy: bool) -> Any:
    """A controller sees only libraries already loaded, and SciPy brings its own."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread(cores: int = 0) -> Iterator[None]:
    """Our products are small and many, so the cores do more under `on_cores` than within each."""
    libraries = _libraries("scipy.linalg" in sys.modules)
    theirs = (each.num_threads for each in libraries.lib_controllers)
    token = _CORES.set(cores or _CORES.get() or max(theirs, default=1))
    try:
        with libraries.limit(limits=1):
            yield
    finally:
        _CORES.reset(token)


def all_blas_threads() -> AbstractContextManager[object]:
    """Within `one_blas_thread`, for the few products that are long enough to share."""
    limit: AbstractContextManager[object] = _libraries("scipy.linalg" in sys.modules).limit(
        limits=_CORES.get() or None
    )
    return limit


def one_core() -> AbstractContextManager[None]:
    """For work that already runs side by side in several processes."""
    return one_blas_thread(cores=1)


def on_cores(job: Callable[[Part], Done], parts: Sequence[Part]) -> Iterator[Done]:
    """`job` of each part, in order. Within `one_blas_thread`, the parts run side by side."""
    if (count := min(_CORES.get(), len(parts))) < 2:
        yield from map(job, parts)
        return
    with ThreadPoolExecutor(count, initializer=_CORES.set, initargs=(1,)) as pool:
        yield from pool.map(job, parts)
