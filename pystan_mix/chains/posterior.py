"""A posterior whose tree holds chains, and the state from which they go on."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from pystan_mix.core.findings import Diagnosis, added, interrupted
from pystan_mix.core.held_out import Checked
from pystan_mix.core.job import Settings
from pystan_mix.core.model_posterior import ModelPosterior
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics import convergence
from pystan_mix.diagnostics.convergence import Cures
from pystan_mix.diagnostics.leave_one_out import leave_one_out
from pystan_mix.diagnostics.stored import stored_check
from pystan_mix.engine.chains import Plan
from pystan_mix.engine.record import Record
from pystan_mix.engine.sampler import Draws, Sampler
from pystan_mix.tables.rows import spread_rows

# These bound the time of a check, whatever the number of rows and draws.
CHECKED_ROWS = 1000
_CHECKED_DRAWS = 4000

_HELD_OUT = {
    "groups": "is predicted by a fit that has seen none of its group.",
    "time": "is predicted by a fit that has seen only earlier rows.",
}
_WHY_STOPPED = {
    "": "The run was interrupted. Finish it with extend(), or with --resume.",
    "stuck": "The run stopped early, as chains so far apart would not have met in the time "
    "allowed. extend() and --resume double it regardless.",
    "max_time": "The run stopped because max_time ran out.",
    "size": "The run stopped at the most draws that draws='auto' keeps; a number can ask for more.",
}


def plan_of(settings: Settings) -> Plan:
    """Return the length of the run that these settings ask for, which checks them."""
    return Plan(
        settings["chains"],
        settings["warmup"],
        settings["draws"],
        settings["max_time"],
        effort=settings.get("effort", 1.0),
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class ChainedPosterior(ModelPosterior):
    """Subclasses say how their sampler's draws are kept in the tree."""

    record: Record

    @property
    def monitored_rows(self) -> int:
        """How many rows' predictions R-hat and ESS judge."""
        return 64

    @abstractmethod
    def sampler(self) -> Sampler:
        """Return the sampler of this fit."""

    @abstractmethod
    def draw_groups(self, draws: Draws) -> dict[str, xr.Dataset]:
        """Return the groups "posterior" and "sample_stats"; the latter holds "lp"."""

    @abstractmethod
    def stored_draws(self) -> Draws:
        """Undo `draw_groups`."""

    @abstractmethod
    def no_draws(self, chains: int) -> Draws:
        """Return what `draw_groups` needs, for chains that have not started."""

    @abstractmethod
    def identified(self) -> dict[str, np.ndarray]:
        """Return the draws of each identified parameter, by the name that sentences give it."""

    def cures(self) -> Cures:
        return Cures()

    def plan(self) -> Plan:
        """Return the length of the run, as the settings now ask for it."""
        return replace(plan_of(self.job.current), chains=self.n_chains)

    def remedied(self) -> Self | None:
        """Return a model to start again with, if one might mix where these chains do not."""
        return None

    def with_groups(self, groups: dict[str, xr.Dataset], record: Record) -> Self:
        """Return the fit with other draws."""
        kept = {name: group.to_dataset() for name, group in self.tree.children.items()}
        others = {name: group for name, group in kept.items() if name not in groups}
        return replace(self, tree=xr.DataTree.from_dict(groups | others), record=replace(record))

    @property
    def finished(self) -> bool:
        return bool(self.record.stopped)

    @property
    def steps_taken(self) -> int:
        return self.record.draws * self.record.thinning

    @cached_property
    def monitored(self) -> xr.DataTree:
        """What is identified. Raw weights are not: relabelling neurons changes nothing."""
        rows = self.observations.per_unit()
        statistics = self.tree["sample_stats"].to_dataset()
        count = self.monitored_rows // max(self.family.n_classes - 1, 1) or 1
        means = self.mean_draws(rows.take(spread_rows(len(rows), count)), robust=False)
        quantities = {
            "predictions": means.reshape(*means.shape[:2], -1),
            "log density": statistics["lp"].to_numpy(),
            **self.identified(),
        }
        posterior = xr.Dataset(
            {
                name: (("chain", "draw", f"{name} element")[: values.ndim], values)
                for name, values in quantities.items()
            },
            {axis: statistics[axis] for axis in ("chain", "draw")},
        )
        return xr.DataTree.from_dict({"posterior": posterior, "sample_stats": statistics})

    @cached_property
    def mixing(self) -> dict[str, convergence.Mixing]:
        """R-hat and ESS of each monitored quantity."""
        return convergence.mixing_table(self.monitored)

    @cached_property
    def of_chains(self) -> Diagnosis:
        """The part of the diagnosis that is about R-hat, ESS and divergences."""
        if not self.n_draws:
            cause = "The run was interrupted during its warm-up,"
            return added(interrupted(cause, "and has no draws yet."), [], [_WHY_STOPPED[""]])
        diagnosis = convergence.diagnose(self.mixing, self.tree["sample_stats"], self.cures())
        stopped = self.record.stopped
        halvings = self.record.halvings
        if halvings:
            note = f"Trajectories diverged, so the steps were made {2**halvings} times shorter"
            diagnosis = added(diagnosis, [], [f"{note} and the draws until then were discarded."])
        if stopped == "" or (stopped in _WHY_STOPPED and not diagnosis.converged):
            return replace(diagnosis, notes=(_WHY_STOPPED[stopped], *diagnosis.notes))
        return diagnosis

    @cached_property
    def checked(self) -> Checked:
        if "validation" not in self.tree.children:
            return self.left_out()
        rows = Rows.from_tree(self.tree, "held_")
        return stored_check(self.tree, rows, _HELD_OUT[self.chosen.held_out_by], self.family)

    def left_out(self) -> Checked:
        """Return some training rows, each forecast from all the others."""
        rows = self.observations.sample(CHECKED_ROWS)
        draws = self.draws_at(rows, self.every(_CHECKED_DRAWS))
        return leave_one_out(rows, draws, self.n_chains)

    def header(self) -> dict[str, Any]:
        return super().header() | {"record": vars(self.record)}
