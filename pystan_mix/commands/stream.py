"""A file as partitions for the Gaussian process, so that it may be larger than memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

import pandas as pd

from pystan_mix.commands.fingerprint import Fingerprint
from pystan_mix.core.job import Settings
from pystan_mix.engine.progress import progress_bar
from pystan_mix.gp import blocks as gp
from pystan_mix.gp.blocks import Partition, Partitions, Survey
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
    target_name: str

    @classmethod
    def read(
        cls,
        settings: Settings,
        path: Path,
        options: TableOptions,
        split: Split,
        gauge: Gauge | None = None,
    ) -> Self:
        """Make the first pass."""

        def blocks(watch: Gauge | None = None) -> Iterator[tuple[pd.DataFrame, pd.Series]]:
            return map(split, read_blocks(path, options, gp.PARTITION_ROWS, watch=watch))

        def partition(X: pd.DataFrame, y: pd.Series) -> Partition:
            return X, read_target(y, len(X), missing_allowed=settings["scale"])

        fingerprint = Fingerprint()
        first_pass = fingerprint.watch(blocks(gauge))
        X, y = next(first_pass)
        stamp = _stamp(path)
        shown = settings["progress"] and stamp[0] > _LARGE_BYTES
        with progress_bar("Reading rows", None, shown=shown) as advance:

            def counted(X: pd.DataFrame, y: pd.Series) -> Partition:
                advance(len(X))
                return partition(X, y)

            survey = gp.take_survey(counted(*block) for block in chain([(X, y)], first_pass))

        def again() -> Iterator[Partition]:
            yield from (partition(*block) for block in blocks())
            if _stamp(path) != stamp:
                raise ValueError(f"{path} changed while it was being read. Fit a copy of it.")

        whole = len(survey.sample) == survey.rows
        return cls(
            survey, gp.split_rows(survey.sample) if whole else again, str(fingerprint), str(y.name)
        )


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
