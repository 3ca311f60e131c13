"""The one parallel map: joblib on this machine, Dask when a client is open."""

import functools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from types import ModuleType
from typing import Any, TypeVar

import joblib
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


class _BlasLimit:
    """Gives contexts in which BLAS uses one thread.

    The limit is the whole process's, so the first to enter sets it and the last to leave lifts it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit = ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._users == 0:
                self._limit.enter_context(threadpool_limits(1))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limit.close()


one_blas_thread = _BlasLimit()


class cached_property(functools.cached_property[Result]):
    """Python 3.11's has one lock for all instances, so threads would work them out in turn."""

    def __init__(self, function: Callable[[Any], Result]) -> None:
        super().__init__(function)
        self.lock = nullcontext()


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None
) -> list[Result]:
    """Return `function` of each item, in order, from so many threads of this machine."""
    items = list(items)
    n_threads = min(joblib.effective_n_jobs(n_jobs), len(items))
    with one_blas_thread():  # even for one, so that the results do not depend on their number
        if n_threads <= 1:
            return [function(item) for item in items]
        pool = ThreadPoolExecutor(n_threads)
        try:
            return list(pool.map(function, items))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # so that Ctrl-C is heeded at once


def dask_client() -> Any | None:
    """Return the open Dask client, unless this already is one of its tasks."""
    # No client can exist unless the package has been imported, so there is no need to import it.
    distributed = sys.modules.get("distributed")
    if distributed is None or _is_dask_worker(distributed):
        return None
    try:
        return distributed.default_client()
    except ValueError:  # No client is open.
        return None


def _is_dask_worker(distributed: ModuleType) -> bool:
    try:
        distributed.get_worker()
    except ValueError:
        return False
    return True


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = -1
) -> list[Result]:
    """Return `function` of each item, in order.

    Locally the work runs in `n_jobs` threads, which suits tasks that wait for CmdStan or BLAS.
    Under a `dask.distributed` client it runs on the workers, and the tasks of a worker that is
    lost are run again; so `function` must be picklable and draw only from its own seed.

    Args:
        function: Takes one item. An exception that it raises is raised here.
        items: The values to call it with.
        n_jobs: The number of local threads, as in joblib: -1 is one for each core. A Dask client
            ignores it.

    Returns:
        The results, one for each item, in the order of `items`.
    """
    client = dask_client()
    if client:
        futures = [client.submit(function, item, pure=False) for item in items]
        try:
            return list(client.gather(futures))
        finally:
            client.cancel(futures)
    tasks = (joblib.delayed(function)(item) for item in items)
    return list(joblib.Parallel(n_jobs, backend="threading")(tasks))
