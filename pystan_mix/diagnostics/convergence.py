"""Have the chains converged? Rank-normalised R-hat and ESS (Vehtari et al. 2021), in words."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from pystan_mix.core.findings import Diagnosis, Finding, added
from pystan_mix.words import counted, format_rhat

# These two limits are as Vehtari et al. advise.
MAX_RHAT = 1.01
MIN_ESS = 400
# The kinks of the ball's coordinates cause a few divergences in any run.
MAX_DIVERGENT_SHARE = 0.01
# ArviZ needs 4 draws in each half of a chain.
_FEWEST_DRAWS = 8
# An automatic run aims inside the limits. Stopping at the first pass would favour lucky readings,
# and predictions for other rows than the monitored ones would often miss.
_AIMED_RHAT = 1.007
_AIMED_ESS = 600
# Beyond this the chains are in different places, rather than slow to cover one.
STUCK_RHAT = 1.2
# With fewer draws in a chain, even so high an R-hat may mean only that the run is short.
_DRAWS_TO_BE_STUCK = 100
# Trajectories at the largest tree depth cost only time, so a note needs more than this share.
_MOST_AT_MAX_DEPTH = 0.1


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

    n_chains, n_draws = draws.shape[:2]
    flat = draws.reshape(n_chains, n_draws, -1)
    if n_draws < _FEWEST_DRAWS or not np.isfinite(flat).all():
        return Mixing(None, None, None)
    # ArviZ would give a constant an ESS equal to the number of draws.
    if (np.ptp(flat, axis=(0, 1)) == 0).any():
        return Mixing(None, None, None)
    axes = {"chain_axis": 0, "draw_axis": 1}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        rhat = np.max(arviz_stats.rhat(flat, **axes)) if n_chains > 1 else np.nan
        bulk_ess = np.min(arviz_stats.ess(flat, method="bulk", **axes))
        tail_ess = bulk_ess
        if tails:
            tail_ess = np.min(arviz_stats.ess(flat, method="tail", prob=(0.05, 0.95), **axes))
    return Mixing(_if_finite(rhat), _if_finite(bulk_ess), _if_finite(tail_ess))


def _if_finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def mixing_table(monitored: xr.DataTree) -> dict[str, Mixing]:
    """Summarise each variable of the posterior group."""
    return {str(name): mixing(values.to_numpy()) for name, values in monitored["posterior"].items()}


def shortfall(table: dict[str, Mixing]) -> float:
    """Return the factor by which the run seems too short; 1 or less if it is long enough."""
    return float(max(_shortfall_of(quantity) for quantity in table.values()))


def _shortfall_of(quantity: Mixing) -> float:
    if not quantity.ess:
        return np.inf
    # R-hat - 1 falls in proportion to the length. One chain has no R-hat, which then asks nothing.
    rhat = quantity.rhat or 1
    return max((rhat - 1) / (_AIMED_RHAT - 1), _AIMED_ESS / quantity.ess)


def diagnose(table: dict[str, Mixing], statistics: Any, cures: Cures) -> Diagnosis:
    """Judge identified quantities, and the group "sample_stats".

    Each quantity's name is used in sentences, as in "the chains disagree about the noise".
    """
    divergent = statistics["diverging"].to_numpy()
    n_chains, n_draws = divergent.shape
    rhats = {name: quantity.rhat for name, quantity in table.items() if quantity.rhat is not None}
    ess = {name: quantity.ess for name, quantity in table.items() if quantity.ess is not None}
    findings = _why_unjudged(table, n_chains, n_draws, cures)
    notes = []

    max_rhat = max(rhats.values(), default=None)
    if max_rhat is not None and max_rhat > MAX_RHAT:
        names = _listed([name for name, rhat in rhats.items() if rhat > MAX_RHAT])
        cause = (
            f"The chains disagree about the {names}: R-hat reaches {format_rhat(max_rhat)}, and "
            f"the limit is {MAX_RHAT}."
        )
        is_stuck = max_rhat > STUCK_RHAT and n_draws >= _DRAWS_TO_BE_STUCK
        cure = cures.stuck if is_stuck else cures.short
        findings.append(_unconverged(cause, cure, rhat=max_rhat))

    min_ess = min(ess.values(), default=None)
    if min_ess is not None and min_ess < MIN_ESS:
        names = _listed([name for name, size in ess.items() if size < MIN_ESS])
        cause = (
            f"There are too few effective draws of the {names}: ESS falls to {int(min_ess)}, and "
            f"{MIN_ESS} are needed."
        )
        findings.append(_unconverged(cause, cures.short, ess=min_ess))

    diverged = f"{divergent.sum():,} of {divergent.size:,} draws came from a divergent trajectory"
    if divergent.mean() > MAX_DIVERGENT_SHARE:
        cause = f"{diverged}, so part of the posterior may be missed."
        findings.append(_unconverged(cause, cures.divergent))
    elif divergent.any():
        notes.append(f"{diverged}, within the {MAX_DIVERGENT_SHARE:.0%} that is tolerated.")

    at_max_depth = float(statistics["reached_max_treedepth"].mean())
    if at_max_depth > _MOST_AT_MAX_DEPTH:
        notes.append(
            f"{at_max_depth:.0%} of the trajectories reached the largest tree depth. That can slow "
            "the chains, but does not bias them."
        )
    diagnosis = Diagnosis(converged=not findings, max_rhat=max_rhat, min_ess=min_ess)
    return added(diagnosis, findings, notes)


def _why_unjudged(
    table: dict[str, Mixing], n_chains: int, n_draws: int, cures: Cures
) -> list[Finding]:
    """Return a finding for each reason why R-hat or the ESS cannot be had."""
    undefined = []
    for name, quantity in table.items():
        lacks_rhat = n_chains > 1 and quantity.rhat is None
        if lacks_rhat or quantity.ess is None:
            undefined.append(name)

    findings = []
    if n_draws < _FEWEST_DRAWS:
        cause = f"{counted(n_draws, 'draw')} per chain cannot be judged."
        findings.append(_unconverged(cause, cures.short))
    elif undefined:
        cause = (
            f"R-hat and ESS are undefined for the {_listed(undefined)}: the draws are constant or "
            "not finite, so a chain is stuck."
        )
        findings.append(_unconverged(cause, cures.divergent))
    if n_chains == 1:
        cause = "One chain cannot show that separate starts agree."
        findings.append(_unconverged(cause, "Use chains=4."))
    return findings


def _unconverged(cause: str, cure: str, **figures: float) -> Finding:
    return Finding("chains_disagree", "bad", cause, cure, figures)


def _listed(names: list[str]) -> str:
    """Return "a", "a and b" or "a, b and c"."""
    *others, last = names
    if not others:
        return last
    return f"{', '.join(others)} and {last}"
