"""A file as partitions for the Gaussian process, so that it may be larger than memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

import pandas as pd

from pystan_mix.commands.fingerprint import Fingerprint
from pystan_mix.engine.progress import progress_bar
from pystan_mix.estimators.gp import TruncatedGPRegressor
from pystan_mix.gp.blocks import (
    PARTITION_ROWS,
    Partition,
    Partitions,
    Survey,
    split_rows,
    take_survey,
)
from pystan_mix.tables import Gauge, TableOptions, read_blocks
from pystan_mix.tables.target_scale import read_target

Split = Callable[[pd.DataFrame], tuple[pd.DataFrame, pd.Series]]
_LARGE_BYTES = 20e6  # from which the first pass shows its progress


@dataclass(frozen=True, eq=False)
class Streamed:
    """What a first pass over a file found, and the means to make another."""

    survey: Survey
    partitions: Partitions
    fingerprint: str

    @classmethod
    def read(
        cls,
        estimator: TruncatedGPRegressor,
        path: Path,
        options: TableOptions,
        split: Split,
        gauge: Gauge | None = None,
    ) -> Self:
        """Make the first pass, unless the estimator's settings would be refused after it."""
        estimator._check_settings()

        def blocks(watch: Gauge | None = None) -> Iterator[tuple[pd.DataFrame, pd.Series]]:
            return map(split, read_blocks(path, options, PARTITION_ROWS, watch=watch))

        def partition(X: pd.DataFrame, y: pd.Series) -> Partition:
            return X, read_target(y, len(X), missing_allowed=bool(estimator.scale))

        fingerprint = Fingerprint()
        first_pass = fingerprint.watch(blocks(gauge))
        X, y = next(first_pass)
        stamp = _stamp(path)
        shown = estimator.progress and stamp[0] > _LARGE_BYTES
        with progress_bar("Reading rows", None, shown=shown) as advance:

            def counted(X: pd.DataFrame, y: pd.Series) -> Partition:
                advance(len(X))
                return partition(X, y)

            survey = take_survey((counted(*b) for b in chain([(X, y)], first_pass)), str(y.name))

        def again() -> Iterator[Partition]:
            yield from (partition(*block) for block in blocks())
            if _stamp(path) != stamp:
                raise ValueError(f"{path} changed while it was being read. Fit a copy of it.")

        if len(survey.y) == survey.rows:  # the sample is the whole table
            whole = split_rows(survey.X, survey.y, missing_allowed=False)
            return cls(survey, whole, str(fingerprint))
        return cls(survey, again, str(fingerprint))


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
