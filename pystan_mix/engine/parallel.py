"""The one parallel map: joblib on this machine, Dask when a client is open."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import joblib
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


class _BlasLimit:
    """The limit is the whole process's, so the first to enter sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit.enter_context(threadpool_limits(1))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.close()


one_blas_thread = _BlasLimit()


def dask_client() -> Any | None:
    """Return the open Dask client, unless this already is one of its tasks."""
    distributed = sys.modules.get("distributed")  # no client can exist before it is imported
    if distributed is None:
        return None
    try:
        distributed.get_worker()
    except ValueError:
        with suppress(ValueError):
            return distributed.default_client()
    return None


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
    if client := dask_client():
        futures = [client.submit(function, item, pure=False) for item in items]
        try:
            return list(client.gather(futures))
        finally:
            client.cancel(futures)
    tasks = (joblib.delayed(function)(item) for item in items)
    return list(joblib.Parallel(n_jobs, backend="threading")(tasks))
