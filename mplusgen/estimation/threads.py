"""Who gets the cores: the linear algebra library's threads, or our own.

We take as many as that library would, so OMP_NUM_THREADS and threadpoolctl limit us too.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from threading import Lock
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Part = TypeVar("Part")
Done = TypeVar("Done")
_CORES = ContextVar("cores", default=0)


@cache
def _libraries(with_scipy: bool) -> Any:
    """A controller sees only libraries already loaded, and SciPy brings its own."""
    return ThreadpoolController().select(user_api="blas")


class _Limit:
    """The libraries' setting is the whole process's, so only its last holder gives it back."""

    def __init__(self) -> None:
        self._lock, self._holders, self._before = Lock(), 0, 1
        self._limits: dict[Any, Any] = {}

    def __enter__(self) -> int:
        """The number of threads that the libraries had."""
        with self._lock:
            libraries = _libraries("scipy.linalg" in sys.modules)
            if not self._holders:
                theirs = (each.num_threads for each in libraries.lib_controllers)
                self._before = max(theirs, default=1)
            self._limits.setdefault(libraries, libraries.limit(limits=1))
            self._holders += 1
            return self._before

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            while self._limits and not self._holders:
                self._limits.popitem()[1].restore_original_limits()


_LIMIT = _Limit()


@contextmanager
def one_blas_thread(cores: int = 0) -> Iterator[None]:
    """Our products are small and many, so the cores do more under `on_cores` than within each."""
    with _LIMIT as theirs:
        token = _CORES.set(cores or _CORES.get() or theirs)
        try:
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
