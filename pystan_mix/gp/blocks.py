"""Two passes over a table that need not fit in memory: one to sample it, one to sum it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd

from pystan_mix.core.rows import Rows
from pystan_mix.core.term import Term
from pystan_mix.engine.parallel import dask_client, one_blas_thread, parallel_map
from pystan_mix.gp.settings import check_magnitudes
from pystan_mix.solvers.sums import Sums
from pystan_mix.tables import Encoder
from pystan_mix.tables.coverage import unrepresented
from pystan_mix.tables.repeats import hash_rows
from pystan_mix.tables.target_scale import TargetScale

Table = Any  # a DataFrame, or an array of rows
Partition = tuple[Table, np.ndarray]
Partitions = Callable[[], Iterable[Partition]]  # each call starts the table again

# Fixed, so that the order of the additions depends on neither the cores nor the cluster.
PARTITION_ROWS = 20_000
# The sample that settles the encoding, and the partitions summed at once, stay near 100 MB.
SAMPLE_ROWS = 100_000
_SAMPLE_CELLS = 5_000_000
_WAVE_NUMBERS = 2**24


@dataclass(frozen=True, eq=False)
class Survey:
    """A sample of the rows that have a y, in the table's order, and the table's size.

    It is uniform, but for the few rows that give it every level of the table.
    """

    sample: Rows
    rows: int
    rows_without_target: int


@dataclass(frozen=True, eq=False)
class _Drawn:
    """Some rows, each with its random key and its place in the table."""

    inputs: Table
    y: np.ndarray
    keys: np.ndarray
    places: np.ndarray

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        parts = [part for part in parts if len(part.y)] or parts[:1]
        return cls(
            _stack([part.inputs for part in parts]),
            np.concatenate([part.y for part in parts]),
            np.concatenate([part.keys for part in parts]),
            np.concatenate([part.places for part in parts]),
        )

    def take(self, rows: np.ndarray | slice) -> Self:
        table = self.inputs.iloc if isinstance(self.inputs, pd.DataFrame) else self.inputs
        return type(self)(table[rows], self.y[rows], self.keys[rows], self.places[rows])


def split_rows(table: Rows) -> Partitions:
    """Return the partitions of a table in memory. They are views, so nothing is copied."""
    cuts = [slice(first, first + PARTITION_ROWS) for first in range(0, len(table), PARTITION_ROWS)]
    return lambda: ((part.inputs, part.y) for part in map(table.take, cuts))


def take_survey(partitions: Iterable[Partition]) -> Survey:
    """Keep the rows with the smallest random keys, and a few for each level that those lack."""
    rng = np.random.default_rng(0)
    pool: list[_Drawn] = []
    examples: _Drawn | None = None
    threshold = 1.0  # no row with a higher key can be in the sample
    rows = 0  # that have a y
    seen = 0
    for X, y in partitions:
        size = min(SAMPLE_ROWS, max(_SAMPLE_CELLS // max(X.shape[1], 1), 2000))
        part = _Drawn(X, y, rng.random(len(y)), seen + np.arange(len(y))).take(~np.isnan(y))
        rows += len(part.y)
        seen += len(y)
        if not len(part.y):
            continue
        if examples is None:
            examples = part.take(slice(0))
        examples = _with_unrepresented(examples, part)
        pool.append(part.take(part.keys < threshold))
        if sum(len(each.y) for each in pool) > 2 * size:
            whole = _Drawn.joined(pool)
            threshold = np.partition(whole.keys, size)[size]
            pool = [whole.take(whole.keys < threshold)]
    if examples is None:
        raise ValueError(
            f"None of the {seen} rows has a value of y. Give at least one row that does."
        )
    whole = _Drawn.joined(pool)
    sample = whole.take(np.argsort(whole.keys)[:size])
    sample = _with_unrepresented(sample, examples.take(~np.isin(examples.places, sample.places)))
    sample = sample.take(np.argsort(sample.places))
    return Survey(Rows(sample.inputs, sample.y), rows, seen - rows)


def _with_unrepresented(known: _Drawn, new: _Drawn) -> _Drawn:
    if not len(new.y):
        return known
    return _Drawn.joined([known, new.take(unrepresented(known.inputs, new.inputs))])


def _stack(tables: list[Table]) -> Table:
    if not isinstance(tables[0], pd.DataFrame):
        return np.concatenate(tables)
    stacked = pd.concat(tables)
    for position, dtype in enumerate(tables[0].dtypes):
        if isinstance(dtype, pd.CategoricalDtype):  # lost if the parts have different levels
            stacked.isetitem(position, stacked.iloc[:, position].astype("category"))
    return stacked


def count_with_y(partition: Partition) -> int:
    """Return how many of its rows have a y."""
    _, y = partition
    return int((~np.isnan(y)).sum())


def encode(encoder: Encoder, target: TargetScale, partition: Partition) -> Rows:
    """Return the rows that have a y, on the model's scale."""
    X, y = partition
    rows = Rows(X, target.apply(y))
    if np.isnan(y).any():
        rows = rows.take(~np.isnan(y))
    rows = rows.encoded(encoder)
    check_magnitudes(rows.inputs, rows.y)
    return rows


def once_each(partitions: Iterable[Partition], encoder: Encoder) -> Iterator[Partition]:
    """Give the partitions without a y where a row repeats an earlier one, for 8 bytes a row."""
    seen = np.zeros(0, np.uint64)  # sorted
    for X, y in partitions:
        known = np.flatnonzero(~np.isnan(y))
        inputs = encoder.transform(X.take(known, axis=0), warn=False)
        hashes, firsts = np.unique(hash_rows(inputs, y[known]), return_index=True)
        places = np.searchsorted(seen, hashes)
        new = places == np.searchsorted(seen, hashes, "right")
        seen = np.insert(seen, places[new], hashes[new])
        yield X, np.where(np.isin(np.arange(len(y)), known[firsts[new]]), y, np.nan)


def _sum_partition(encoder: Encoder, target: TargetScale, term: Term, part: Partition) -> Sums:
    return Sums.of(term, encode(encoder, target, part))


def running_sums(
    total: Sums,
    partitions: Iterable[Partition],
    encoder: Encoder,
    target: TargetScale,
    term: Term,
    n_jobs: int | None,
) -> Iterator[Sums]:
    """Add the partitions to `total`, a wave at a time, and give the total after each wave."""
    numbers_each = term.width**2 + PARTITION_ROWS * encoder.width
    wave = int(np.clip(_WAVE_NUMBERS // numbers_each, 2, 32))
    client = dask_client()
    if client:
        wave = max(wave, sum(client.nthreads().values()))
    task = partial(_sum_partition, encoder, target, term)
    remaining = iter(partitions)
    while True:
        batch = list(islice(remaining, wave))
        if not batch:
            return
        with one_blas_thread() if len(batch) > 1 else nullcontext():
            total = sum(parallel_map(task, batch, n_jobs), total)
        yield total


def after_rows(partitions: Iterable[Partition], summed: int) -> Iterator[Partition]:
    """Pass over the partitions that hold the first `summed` rows with a y."""
    for partition in partitions:
        if summed <= 0:
            yield partition
        summed -= count_with_y(partition)


def merge_samples(
    rng: np.random.Generator, kept: int, old_rows: int, new_rows: int, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return which kept rows and which new ones make a uniform sample of all the rows."""
    size = min(most, old_rows + new_rows)
    new = int((rng.choice(old_rows + new_rows, size, replace=False) >= old_rows).sum())
    return (
        np.sort(rng.choice(kept, size - new, replace=False)),
        np.sort(rng.choice(new_rows, new, replace=False)),
    )
