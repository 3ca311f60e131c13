"""The one parallel map: joblib on this machine, Dask when a client is open."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import joblib

Item = TypeVar("Item")
Result = TypeVar("Result")


def dask_client() -> Any | None:
    """Return the open Dask client, unless this already is one of its tasks."""
    distributed = sys.modules.get("distributed")  # no client can exist before it is imported
    if distributed is None:
        return None
    try:
        distributed.get_worker()
    except ValueError:
        try:
            return distributed.default_client()
        except ValueError:
            pass
    return None


def parallel_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int | None = -1,
) -> list[Result]:
    """Return `function` of each item, in order.

    Locally the work runs in `n_jobs` threads, which suits tasks that wait for CmdStan or BLAS.
    Under a `dask.distributed` client it runs on the workers, and the tasks of a worker that is
    lost are run again; so `function` must be picklable and draw only from its own seed.
    """
    if client := dask_client():
        futures = [client.submit(function, item, pure=False) for item in items]
        try:
            return list(client.gather(futures))
        finally:
            client.cancel(futures)
    tasks = (joblib.delayed(function)(item) for item in items)
    return list(joblib.Parallel(n_jobs, backend="threading")(tasks))
