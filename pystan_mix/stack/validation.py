"""Each member's forecasts of rows that it has not seen, by the cheapest way that can be trusted."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from pystan_mix.diagnostics.calibration import smoothed_weights
from pystan_mix.engine.runner import Runner
from pystan_mix.estimators.base import Regressor
from pystan_mix.estimators.gp import TruncatedGPRegressor
from pystan_mix.estimators.network import NetworkRegressor
from pystan_mix.gp.closed_form import Conditionals
from pystan_mix.network.model import evaluate
from pystan_mix.network.samplers.direct import Direct
from pystan_mix.settings import stream
from pystan_mix.stack.weights import Forecasts
from pystan_mix.tables.repeats import has_copies, label_rows

_MOST_ROWS = 1500
_FOLDS = 5
_PSIS_DRAWS = 1000
_SCREENED_ROWS = 150
_MOST_UNRELIABLE = 0.02  # the share of rows whose Pareto k may be too high
# A fold's chains start from the prior. Going on from the member's own would be cheaper, but
# chains that do not mix remember the rows that led them to their mode.
_FOLD_WARMUP = 0.45  # of the warm-up of one of the member's chains, in work
_FOLD_DRAWS = 15
# Chains that disagree gain from being pooled, so a fold with fewer than the member would make the
# intervals too wide. On a long table they differ by little beside the noise, and cost more.
_FOLD_CHAINS, _LONG_FOLD_CHAINS = 4, 2
_STREAM = 2**31 + 2


@dataclass(frozen=True, eq=False)
class Folds:
    """The rows that are scored, and for every row of the table its fold, or -1."""

    scored: np.ndarray
    fold_of: np.ndarray
    grouped: bool  # whether the copies of a row share its fold
    has_twin: np.ndarray  # for every row

    @classmethod
    def draw(cls, seed: int, inputs: np.ndarray, y: np.ndarray) -> Self:
        """A minority of repeats is part of the source, and new rows will have it too.

        If most rows have a copy, forecasting them from it would say nothing of new ones.
        """
        labels = label_rows(inputs, y)
        has_twin = np.bincount(labels)[labels] > 1
        if not (grouped := has_twin.mean() > 0.5 and has_copies(inputs, y)):
            labels = np.arange(len(y))
        firsts = np.unique(labels, return_index=True)[1]
        chosen = stream(seed, _STREAM).permutation(len(firsts))[:_MOST_ROWS]
        fold_of_label = np.full(len(firsts), -1)
        fold_of_label[chosen] = np.arange(len(chosen)) % _FOLDS
        return cls(np.sort(firsts[chosen]), fold_of_label[labels], bool(grouped), has_twin)

    @property
    def held(self) -> list[np.ndarray]:
        """The rows of each fold."""
        return [np.flatnonzero(self.fold_of == fold) for fold in range(self.fold_of.max() + 1)]

    def gather(self, parts: list[tuple[np.ndarray, np.ndarray]]) -> Forecasts:
        """Put in order each fold's means and sds, which are (held row, component)."""
        rows = np.concatenate(self.held)
        order = np.argsort(rows)[np.searchsorted(np.sort(rows), self.scored)]
        means, sds = (np.concatenate(each)[order] for each in zip(*parts, strict=True))
        return Forecasts.even(means, sds)


def forecast_unseen(
    member: Regressor, table: Any, inputs: np.ndarray, y: np.ndarray, folds: Folds
) -> tuple[Forecasts, str]:
    """Return forecasts of the scored rows in the units of y, and how they were made.

    `inputs` is the `table` as this member encodes it.
    """
    count = len(folds.held)
    if isinstance(member, TruncatedGPRegressor):
        return _closed_form(member, inputs, y, folds), f"{count} folds, in closed form"
    if isinstance(member, NetworkRegressor):
        # Importance sampling leaves out one of the rows that the likelihood counts.
        if member.repeats_ == "once" or not folds.grouped:
            screen = folds.scored[:: -(-len(folds.scored) // _SCREENED_ROWS)]
            if _psis(member, screen, folds) and (found := _psis(member, folds.scored, folds)):
                return found, "PSIS-LOO"
        if member.sampler_ == "direct":
            return _short_chains(member, inputs, y, folds), f"{count} folds, with short chains"
    return _refitted(member, table, y, folds), f"{count} folds, fitted anew"


def _closed_form(
    member: TruncatedGPRegressor, inputs: np.ndarray, y: np.ndarray, folds: Folds
) -> Forecasts:
    given, target, parts = Conditionals(member._spectrum, member._point[None]), member._target, []
    for rows in folds.held:
        # What the likelihood counted once can be left out only once.
        once = member.repeats_ == "once"
        labels = label_rows(inputs[rows], y[rows]) if once else np.arange(len(rows))
        out = rows[np.unique(labels, return_index=True)[1]]
        mean, sd = given.left_out_together(member._basis.terms(inputs[out]), target.apply(y[out]))
        parts.append((target.restore(mean)[labels, None], target.spread * sd[labels, None]))
    return folds.gather(parts)


def _psis(member: NetworkRegressor, rows: np.ndarray, folds: Folds) -> Forecasts | None:
    """Return None unless Pareto's k allows it."""
    tree = member._pointwise(rows, -(-member._n_draws // _PSIS_DRAWS))
    if isinstance(found := smoothed_weights(tree), str):
        return None
    loo, weights = found
    if np.mean(~(loo.pareto_k.values <= loo.good_k)) > _MOST_UNRELIABLE:
        return None
    if member.repeats_ == "once" and not folds.grouped:
        weights[..., folds.has_twin[rows]] = 1  # without the row, its twin would stand in
    # The member predicts with its chains in equal shares, whether or not they agree.
    weights = np.maximum(weights, 1e-300)
    weights /= len(weights) * weights.sum(axis=1, keepdims=True)
    f, noise = tree["posterior"]["f"].to_numpy(), tree["posterior"]["noise"].to_numpy()
    parts = (f, np.broadcast_to(noise[..., None], f.shape), weights)
    return Forecasts(*(part.reshape(-1, len(rows)).T for part in parts))


def _short_chains(
    member: NetworkRegressor, inputs: np.ndarray, y: np.ndarray, folds: Folds
) -> Forecasts:
    sampler = member._sampler()
    steps = sampler.auto_warmup(np.inf) if member.warmup == "auto" else member.warmup
    sampler = replace(sampler, warmup_work=_FOLD_WARMUP * sampler.warmup_work, progress=False)
    chains = min(member.chains, _FOLD_CHAINS if len(y) <= _MOST_ROWS else _LONG_FOLD_CHAINS)
    jobs = []
    for fold, rows in enumerate(folds.held):
        rest = member._build_network(np.delete(inputs, rows, axis=0), np.delete(y, rows))
        for chain in range(chains):
            rng = stream(member.seed_, _STREAM, fold, chain)
            jobs.append((replace(sampler, network=rest), rng, member._design(inputs[rows])))
    with (
        Runner(member.n_jobs, progress=member.progress) as runner,
        runner.bar("Holding out folds", len(jobs)),
    ):
        moments = runner.map(partial(_short_chain, steps), jobs, len(jobs))
    parts = []
    for first in range(0, len(jobs), chains):
        means, sds = np.stack(moments[first : first + chains], axis=-1)
        parts.append((member._target.restore(means), member._target.spread * sds))
    return folds.gather(parts)


def _short_chain(
    warmup: int, runner: Runner, job: tuple[Direct, np.random.Generator, np.ndarray]
) -> np.ndarray:
    """Return the mean and sd of y at some rows. So few draws are better smoothed to a normal."""
    sampler, rng, design = job
    state = sampler.warm_up(runner, rng, 1, warmup).state
    draws = sampler.advance(runner, rng, state, _FOLD_DRAWS)[1]
    variation, gain, noise = draws["scalars"][0].T
    f = evaluate(sampler.network.activation, design, draws["weights"][0], variation, gain)
    runner.advance(1)
    return np.array([f.mean(axis=0), np.sqrt(f.var(axis=0, ddof=1) + np.mean(noise**2))])


def _refitted(member: Regressor, table: Any, y: np.ndarray, folds: Folds) -> Forecasts:
    parts = []
    for fold in range(len(folds.held)):
        held = folds.fold_of == fold
        mean, sd = clone(member).fit(table[~held], y[~held]).predict(table[held], return_std=True)
        parts.append((mean[:, None], sd[:, None]))
    return folds.gather(parts)
