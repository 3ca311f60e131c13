"""A file as partitions for the Gaussian process, so that it may be larger than memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import pandas as pd

from pystan_mix.commands.fingerprint import Fingerprint
from pystan_mix.core.job import Settings
from pystan_mix.engine.progress import progress_bar
from pystan_mix.gp import blocks as gp_blocks
from pystan_mix.gp.blocks import Partition, Partitions, Survey
from pystan_mix.tables import Gauge, TableOptions, read_blocks
from pystan_mix.tables.target_scale import read_target

Block = tuple[pd.DataFrame, pd.Series]  # the inputs and the target of some of the file's rows
Split = Callable[[pd.DataFrame], Block]
# The first pass over a smaller file is too quick to need a progress bar.
_LARGE_BYTES = 20e6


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

        def blocks(watch: Gauge | None = None) -> Iterator[Block]:
            return map(split, read_blocks(path, options, gp_blocks.PARTITION_ROWS, watch=watch))

        def as_partition(X: pd.DataFrame, y: pd.Series) -> Partition:
            return X, read_target(y, len(X), missing_allowed=settings["scale"])

        fingerprint = Fingerprint()
        first_pass = fingerprint.watch(blocks(gauge))
        # The first block is read ahead of the rest, since it names the target.
        first_X, first_y = next(first_pass)
        stamp = _Stamp.of(path)
        shown = settings["progress"] and stamp.size > _LARGE_BYTES
        with progress_bar("Reading rows", None, shown=shown) as advance:

            def counted_partitions() -> Iterator[Partition]:
                for X, y in chain([(first_X, first_y)], first_pass):
                    advance(len(X))
                    yield as_partition(X, y)

            survey = gp_blocks.take_survey(counted_partitions())

        def read_again() -> Iterator[Partition]:
            for X, y in blocks():
                yield as_partition(X, y)
            if _Stamp.of(path) != stamp:
                raise ValueError(f"{path} changed while it was being read. Fit a copy of it.")

        # If the survey's sample has every row, the file need not be read again.
        sample_is_whole = len(survey.sample) == survey.rows
        partitions = gp_blocks.split_rows(survey.sample) if sample_is_whole else read_again
        return cls(survey, partitions, str(fingerprint), str(first_y.name))


class _Stamp(NamedTuple):
    """What shows that a file has changed between two passes."""

    size: int
    modified: int

    @classmethod
    def of(cls, path: Path) -> Self:
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns)
