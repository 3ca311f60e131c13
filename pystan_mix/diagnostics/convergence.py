"""Have the chains converged? Rank-normalised R-hat and ESS (Vehtari et al. 2021), in words."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from pystan_mix.core.findings import Diagnosis, Finding, added
from pystan_mix.words import counted, format_rhat

MAX_RHAT, MIN_ESS = 1.01, 400  # as Vehtari et al. advise
MAX_DIVERGENT_SHARE = 0.01  # the kinks of the ball's coordinates cause a few in any run
_FEWEST_DRAWS = 8  # ArviZ needs 4 in each half of a chain
# An automatic run aims inside the limits. Stopping at the first pass would favour lucky readings,
# and predictions for other rows than the monitored ones would often miss.
_AIMED_RHAT = 1.007
_AIMED_ESS = 600
# Beyond this the chains are in different places, rather than slow to cover one.
STUCK_RHAT = 1.2


@dataclass(frozen=True)
class Mixing:
    """The worst R-hat and the least ESS over one quantity's elements; None if undefined."""

    rhat: float | None
    bulk_ess: float | None
    tail_ess: float | None

    @property
    def ess(self) -> float | None:
        """The lesser of the two ESS."""
        if self.bulk_ess is None or self.tail_ess is None:
            return None
        return min(self.bulk_ess, self.tail_ess)


@dataclass(frozen=True)
class Cures:
    """What to try, as a sentence for each kind of trouble. They depend on the sampler."""

    short: str = "Run longer: raise draws, or max_time if draws is 'auto'."
    stuck: str = "Run longer, or fix some of the learned settings."
    divergent: str = "Give the chains a longer warmup."


def mixing(draws: np.ndarray, *, tails: bool = True) -> Mixing:
    """Summarise draws of shape (chain, draw, ...). Without `tails`, both ESS are the bulk's."""
    import arviz_stats

    flat = draws.reshape(*draws.shape[:2], -1)
    # ArviZ gives a constant an ESS equal to the number of draws.
    if flat.shape[1] < _FEWEST_DRAWS or not np.isfinite(flat).all():
        return Mixing(None, None, None)
    if (np.ptp(flat, axis=(0, 1)) == 0).any():
        return Mixing(None, None, None)
    axes = {"chain_axis": 0, "draw_axis": 1}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        rhat = np.max(arviz_stats.rhat(flat, **axes)) if len(flat) > 1 else np.nan
        bulk = tail = np.min(arviz_stats.ess(flat, method="bulk", **axes))
        if tails:
            tail = np.min(arviz_stats.ess(flat, method="tail", prob=(0.05, 0.95), **axes))
    return Mixing(*(float(value) if np.isfinite(value) else None for value in (rhat, bulk, tail)))


def mixing_table(monitored: xr.DataTree) -> dict[str, Mixing]:
    """Summarise each variable of the posterior group."""
    return {str(name): mixing(values.to_numpy()) for name, values in monitored["posterior"].items()}


def shortfall(table: dict[str, Mixing]) -> float:
    """Return the factor by which the run seems too short; 1 or less if it is long enough."""
    factors = []
    for each in table.values():
        # R-hat - 1 falls in proportion to the length.
        rhat_factor = ((each.rhat or 1) - 1) / (_AIMED_RHAT - 1)
        factors.append(max(rhat_factor, _AIMED_ESS / each.ess) if each.ess else np.inf)
    return float(max(factors))


def diagnose(table: dict[str, Mixing], statistics: Any, cures: Cures) -> Diagnosis:
    """Judge identified quantities, and the group "sample_stats".

    Each quantity's name is used in sentences, as in "the chains disagree about the noise".
    """
    divergent = statistics["diverging"].to_numpy()
    n_chains, n_draws = divergent.shape
    rhats = {name: each.rhat for name, each in table.items() if each.rhat is not None}
    sizes = {name: each.ess for name, each in table.items() if each.ess is not None}
    findings, notes = [], []

    def found(cause: str, cure: str, **figures: float) -> None:
        findings.append(Finding("chains_disagree", "bad", cause, cure, figures))

    undefined = [
        name for name in table if name not in sizes or (n_chains > 1 and name not in rhats)
    ]
    if n_draws < _FEWEST_DRAWS:
        found(f"{counted(n_draws, 'draw')} per chain cannot be judged.", cures.short)
    elif undefined:
        cause = f"R-hat and ESS are undefined for the {_listed(undefined)}: the draws are constant"
        found(f"{cause} or not finite, so a chain is stuck.", cures.divergent)
    if n_chains == 1:
        found("One chain cannot show that separate starts agree.", "Use chains=4.")
    worst = max(rhats.values(), default=None)
    least = min(sizes.values(), default=None)
    if worst is not None and worst > MAX_RHAT:
        apart = _listed([name for name, value in rhats.items() if value > MAX_RHAT])
        cause = f"The chains disagree about the {apart}: R-hat reaches {format_rhat(worst)}"
        cure = cures.stuck if worst > STUCK_RHAT and n_draws >= 100 else cures.short
        found(f"{cause}, and the limit is {MAX_RHAT}.", cure, rhat=worst)
    if least is not None and least < MIN_ESS:
        scarce = _listed([name for name, value in sizes.items() if value < MIN_ESS])
        cause = f"There are too few effective draws of the {scarce}: ESS falls to {int(least)}"
        found(f"{cause}, and {MIN_ESS} are needed.", cures.short, ess=least)

    share = f"{divergent.sum():,} of {divergent.size:,} draws came from a divergent trajectory"
    if divergent.mean() > MAX_DIVERGENT_SHARE:
        found(f"{share}, so part of the posterior may be missed.", cures.divergent)
    elif divergent.any():
        notes.append(f"{share}, within the {MAX_DIVERGENT_SHARE:.0%} that is tolerated.")
    if (capped := float(statistics["reached_max_treedepth"].mean())) > 0.1:
        notes.append(
            f"{capped:.0%} of the trajectories reached the largest tree depth. That can slow the "
            "chains, but does not bias them."
        )
    return added(Diagnosis(not findings, worst, least), findings, notes)


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
