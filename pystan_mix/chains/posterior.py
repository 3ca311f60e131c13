"""A posterior whose tree holds chains, and the state from which they go on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr

from pystan_mix.core.findings import Diagnosis, added, interrupted
from pystan_mix.core.held_out import Checked
from pystan_mix.core.job import Settings
from pystan_mix.core.observations import Observations
from pystan_mix.core.posterior import Posterior
from pystan_mix.diagnostics import convergence
from pystan_mix.diagnostics.convergence import Cures
from pystan_mix.diagnostics.leave_one_out import leave_one_out
from pystan_mix.diagnostics.stored import stored_check
from pystan_mix.engine.chains import Draws, Plan, Record, Sampler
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
    lengths = (settings[name] for name in ("chains", "warmup", "draws", "max_time"))
    return Plan(*lengths, effort=settings.get("effort", 1.0))  # type: ignore[misc]


@dataclass(frozen=True, eq=False)
class ChainedPosterior(Posterior):
    """Subclasses say how their sampler's draws are kept in the tree."""

    monitored_rows: ClassVar[int] = 64  # whose predictions R-hat and ESS judge

    record: Record

    def sampler(self) -> Sampler:
        """Return the sampler of this fit."""
        raise NotImplementedError

    def draw_groups(self, draws: Draws) -> dict[str, xr.Dataset]:
        """Return the groups "posterior" and "sample_stats"; the latter holds "lp"."""
        raise NotImplementedError

    def stored_draws(self) -> Draws:
        """Undo `draw_groups`."""
        raise NotImplementedError

    def no_draws(self, chains: int) -> Draws:
        """Return what `draw_groups` needs, for chains that have not started."""
        raise NotImplementedError

    def identified(self) -> dict[str, np.ndarray]:
        """Return the draws of each identified parameter, by the name that sentences give it."""
        raise NotImplementedError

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
        tree = xr.DataTree.from_dict(groups | {k: v for k, v in kept.items() if k not in groups})
        return replace(self, tree=tree, record=replace(record))

    @property
    def finished(self) -> bool:
        return bool(self.record.stopped)

    @cached_property
    def monitored(self) -> xr.DataTree:
        """What is identified. Raw weights are not: relabelling neurons changes nothing."""
        inputs = self.observations.inputs
        statistics = self.tree["sample_stats"].to_dataset()
        count = self.monitored_rows // max(self.family.n_classes - 1, 1) or 1
        means = self.mean_draws(inputs[spread_rows(len(inputs), count)], robust=False)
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
        found = convergence.diagnose(self.mixing, self.tree["sample_stats"], self.cures())
        stopped, halvings = self.record.stopped, self.record.halvings
        if halvings:
            note = f"Trajectories diverged, so the steps were made {2**halvings} times shorter"
            found = added(found, [], [f"{note} and the draws until then were discarded."])
        if stopped == "" or (stopped in _WHY_STOPPED and not found.converged):
            return replace(found, notes=(_WHY_STOPPED[stopped], *found.notes))
        return found

    @cached_property
    def checked(self) -> Checked:
        if "validation" not in self.tree.children:
            return self.left_out()
        rows, counts = Observations.from_tree(self.tree, "held_"), self.family.kind == "count"
        return stored_check(self.tree, rows, _HELD_OUT[self.chosen["held_out_by"]], counts)

    def left_out(self) -> Checked:
        """Return some training rows, each forecast from all the others."""
        rows = self.observations.sample(CHECKED_ROWS)
        draws = self.draws_at(rows.inputs, self.every(_CHECKED_DRAWS)).exposed(rows.exposure)
        return leave_one_out(rows, draws, self.n_chains)

    def header(self) -> dict[str, Any]:
        return super().header() | {"record": vars(self.record)}
