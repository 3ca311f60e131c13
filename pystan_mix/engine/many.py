"""NUTS transitions from many starting points, as the chains of one CmdStan process."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pystan_mix.engine.runner import Runner
from pystan_mix.engine.stan import STATISTICS, Data, Tuning, read_output, to_table

# CmdStan holds two files open for every chain, and macOS allows a process only 256.
_CHAINS_PER_LAUNCH = 120


def transition_each(
    runner: Runner,
    executable: Path,
    data: Data,
    starts: Sequence[Mapping[str, Any]],
    tuning: Tuning,
    rng: np.random.Generator,
    transitions: int,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Move each of two or more starts independently, under one fixed tuning with a metric.

    Return where they end, (start, column), and the statistics of their last transitions.
    """
    rows: list[str] = []
    for batch in np.array_split(np.arange(len(starts)), -(-len(starts) // _CHAINS_PER_LAUNCH)):
        with runner.folder() as folder:
            data.write(folder / "data.json")
            Data.of(inv_metric=tuning.inverse_metric).write(folder / "metric.json")
            for chain, index in enumerate(batch, start=1):
                Data.of(**starts[index]).write(folder / f"start_{chain}.json")
            command = (
                f"sample num_chains={len(batch)} num_samples={transitions} num_warmup=0 "
                f"adapt engaged=0 algorithm=hmc engine=nuts max_depth={tuning.max_depth} "
                f"stepsize={tuning.step_size:.17g} metric_file=metric.json "
                f"data file=data.json init=start.json random seed={rng.integers(2**32)} "
                "output file=out.csv sig_figs=9 refresh=0"
            )
            runner.launch([executable, *command.split()], folder)
            outputs = (folder / f"out_{chain + 1}.csv" for chain in range(len(batch)))
            rows += [read_output(executable, path, transitions)[0][-1] for path in outputs]
    table = to_table(rows)
    return table[:, len(STATISTICS) :], dict(zip(STATISTICS, table.T, strict=False))
