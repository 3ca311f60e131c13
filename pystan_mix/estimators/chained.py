"""What the estimators that run Markov chains share: extending a run, and checkpoints."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.utils.validation import check_is_fitted

from pystan_mix.diagnostics import convergence
from pystan_mix.diagnostics.convergence import Cures, Diagnosis
from pystan_mix.engine import chains as engine
from pystan_mix.engine.chains import Chains, Draws, Plan, Record, Sampler, State
from pystan_mix.engine.journal import journal_beside
from pystan_mix.engine.runner import Runner
from pystan_mix.estimators.base import Regressor
from pystan_mix.storage.files import Throttle
from pystan_mix.tables.rows import spread_rows

Checkpoint = str | os.PathLike[str] | None

_WHY_STOPPED = {
    "": "The run was interrupted. Finish it with extend(), or with --resume.",
    "stuck": "The run stopped early, as chains so far apart would not have met in the time "
    "allowed. extend() and --resume double it regardless.",
    "max_time": "The run stopped because max_time ran out.",
    "size": "The run stopped at the most draws that draws='auto' keeps; a number can ask for more.",
}


class ChainedRegressor(Regressor):
    """A `Regressor` whose `datatree_` holds chains, and the state from which they go on."""

    chains: int
    warmup: Any
    draws: Any
    max_time: Any
    _record: Record
    _monitored_rows = 64  # whose predictions R-hat and ESS judge

    def _sampler(self) -> Sampler:
        """Return the sampler of this fit."""
        raise NotImplementedError

    def _draw_groups(self, draws: Draws) -> dict[str, xr.Dataset]:
        """Return the groups "posterior" and "sample_stats"; the latter holds "lp"."""
        raise NotImplementedError

    def _stored_draws(self) -> Draws:
        """Undo `_draw_groups`."""
        raise NotImplementedError

    def _no_draws(self, chains: int) -> Draws:
        """Return what `_draw_groups` needs, for chains that have not started."""
        raise NotImplementedError

    def _learned_scalars(self) -> dict[str, np.ndarray]:
        """Return the draws of each identified parameter, by the name that sentences give it."""
        raise NotImplementedError

    def _cures(self) -> Cures:
        return Cures()

    def diagnose(self) -> Diagnosis:
        """Judge the predictions, the log density and the learned scalars by R-hat and ESS."""
        check_is_fitted(self)
        if not self._n_draws:
            problem = "The run was interrupted during its warm-up, and has no draws yet."
            return Diagnosis(False, None, None, (problem,), (_WHY_STOPPED[""],))
        diagnosis = convergence.diagnose(self._monitored(), self._cures())
        stopped = self._record.stopped
        if stopped == "" or (stopped in _WHY_STOPPED and not diagnosis.converged):
            diagnosis = replace(diagnosis, notes=(_WHY_STOPPED[stopped], *diagnosis.notes))
        return diagnosis

    def extend(self, *, checkpoint: Checkpoint = None) -> Self:
        """Finish an interrupted run, or lengthen a finished one. The earlier draws are unchanged.

        A number for `draws` is the total to reach or, once that is reached, how many to add.
        `"auto"` doubles a finished run, and goes on until the verdict passes or time runs out.
        """
        check_is_fitted(self)
        plan = replace(self._plan(), chains=self.datatree_["posterior"].sizes["chain"])
        with journal_beside(checkpoint), Runner(self.n_jobs, progress=self.progress) as runner:
            if self._n_draws:
                chains = Chains(replace(self._record), self._state, [self._stored_draws()])
                engine.reopen(chains.record, plan)
                self._sample(runner, plan, chains, self._fixed_groups(), checkpoint)
            else:
                self._start(runner, plan, self._fixed_groups(), checkpoint)
        self._warn_unless_converged()
        return self

    @property
    def _finished(self) -> bool:
        return bool(self._record.stopped)

    @property
    def _state(self) -> State:
        """Where the chains ended, and their tuning."""
        return {
            str(name): part.to_numpy() for name, part in self.datatree_["sampler_state"].items()
        }

    def _plan(self) -> Plan:
        return Plan(self.chains, self.warmup, self.draws, self.max_time)

    def _fixed_groups(self) -> dict[str, xr.Dataset]:
        changing = ("posterior", "sample_stats", "sampler_state")
        groups = self.datatree_.children
        return {name: group.to_dataset() for name, group in groups.items() if name not in changing}

    def _start(
        self,
        runner: Runner,
        plan: Plan,
        fixed_groups: dict[str, xr.Dataset],
        checkpoint: Checkpoint,
    ) -> None:
        """Warm up and sample. The first checkpoint has no draws; the journal beside it fills."""
        if checkpoint is not None:
            draws = self._no_draws(plan.chains) | {"lp": np.empty((plan.chains, 0))}
            groups = self._draw_groups(draws) | {"sampler_state": xr.Dataset()}
            self._adopt(xr.DataTree.from_dict(groups | fixed_groups), Record(self.seed_, 0, 0))
            self.save(checkpoint)
        chains = engine.warm_up(runner, self._sampler(), plan, self.seed_)
        self._sample(runner, plan, chains, fixed_groups, checkpoint)

    def _sample(
        self,
        runner: Runner,
        plan: Plan,
        chains: Chains,
        fixed_groups: dict[str, xr.Dataset],
        checkpoint: Checkpoint,
    ) -> None:
        """Run `chains` to the end of the plan, and keep them in `datatree_`."""

        def adopt(chains: Chains) -> None:
            state = {
                name: (("chain", *(f"{name}_{axis}" for axis in range(1, part.ndim))), part)
                for name, part in chains.state.items()
            }
            groups = self._draw_groups(chains.draws()) | {"sampler_state": xr.Dataset(state)}
            self._adopt(xr.DataTree.from_dict(groups | fixed_groups), replace(chains.record))

        def shortfall(chains: Chains) -> float:
            adopt(chains)
            return convergence.shortfall(self._monitored())

        def save(path: str | os.PathLike[str], chains: Chains) -> None:
            adopt(chains)
            self._save_checkpoint(path)

        after_block = None if checkpoint is None else partial(Throttle(), save, checkpoint)
        engine.sample(runner, self._sampler(), plan, chains, shortfall, after_block)
        adopt(chains)
        if checkpoint is not None:
            self._save_checkpoint(checkpoint)

    def _adopt(self, tree: xr.DataTree, record: Record) -> None:
        self.datatree_, self._record = tree, record

    def _monitored(self) -> xr.DataTree:
        """Return what is identified. Raw weights are not: relabelling neurons changes nothing."""
        inputs, _ = self._training_rows
        predictions = self._function_draws(inputs[spread_rows(len(inputs), self._monitored_rows)])
        statistics = self.datatree_["sample_stats"].to_dataset()
        quantities = {
            "predictions": self._target.restore(predictions),
            "log density": statistics["lp"].to_numpy(),
            **self._learned_scalars(),
        }
        posterior = xr.Dataset(
            {
                name: (("chain", "draw", f"{name} element")[: values.ndim], values)
                for name, values in quantities.items()
            },
            {axis: statistics[axis] for axis in ("chain", "draw")},
        )
        return xr.DataTree.from_dict({"posterior": posterior, "sample_stats": statistics})

    def _header(self) -> dict[str, Any]:
        return super()._header() | {"record": vars(self._record)}

    def _restore(self, tree: xr.DataTree, header: dict[str, Any]) -> None:
        super()._restore(tree, header)
        self._record = Record(**header["record"])


def draws_dataset(variables: Mapping[str, tuple[tuple[str, ...], np.ndarray]]) -> xr.Dataset:
    """Label arrays of shape (chain, draw, *dims) as ArviZ expects."""
    n_chains, n_draws = next(iter(variables.values()))[1].shape[:2]
    return xr.Dataset(
        {name: (("chain", "draw", *dims), values) for name, (dims, values) in variables.items()},
        {"chain": np.arange(n_chains), "draw": np.arange(n_draws)},
    )
