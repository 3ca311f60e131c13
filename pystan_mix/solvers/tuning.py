"""Learn the terms' scales and a family's parameters, by MacKay's (1992) updates.

They need a single scale for each term, so a formula's terms are left to `evidence.py`.
"""

from dataclasses import replace

import numpy as np
from scipy import optimize

from pystan_mix.solvers.evidence import at_best_evidence
from pystan_mix.solvers.laplace import Laplace

_MOST_ROUNDS = 60  # a dozen usually do
_SETTLED = 0.01  # a change in a log scalar that is far below its posterior sd
_NEAR = 0.05  # and one that is small enough for a rough answer
_FIRST_STEPS = 11  # of Newton's method, before the first round
_ROUND_STEPS = 6  # and in each round
_LOG_RANGE = 12.0  # how far from its prior's median a scalar may go
_LOG_OFFSETS = np.linspace(-1, 1, 24001) * _LOG_RANGE  # among which a scale is chosen


def tuned(fit: Laplace, *, roughly: bool = False) -> Laplace:
    """Return the approximation at the scalars' point estimates, or `roughly` there."""
    if fit.model.has_stated_terms:
        return at_best_evidence(fit, roughly=roughly)
    priors = fit.model.priors
    fit = fit.at_mode(_FIRST_STEPS)
    factored = fit  # a round has only one factor: that of the point from which `fit` has climbed
    for _ in range(_MOST_ROUNDS):
        leverages = factored.leverages[0]
        logs = np.r_[_better_scales(fit, factored), _better_parameters(fit, factored)]
        values = np.where(priors.learned, np.exp(logs), priors.centre)
        before = fit
        factored = replace(fit, values=values)
        fit = factored.at_mode(_ROUND_STEPS, leverages, refresh=False)
        change = np.r_[np.log(values / before.values), (fit.f - before.f)[1:].mean(axis=1)]
        if np.abs(change).max(initial=0) < (_NEAR if roughly else _SETTLED):
            break
    return fit if roughly else fit.at_mode(leverages=leverages)


def _better_scales(fit: Laplace, factored: Laplace) -> np.ndarray:
    """Return the logs at which each matches its coefficients, over the number that the rows fix."""
    priors = fit.model.priors
    logs = np.log(fit.values[: len(fit.model.scaled)])
    for place, placed in enumerate(fit.model.scaled):
        if not placed.term.width:
            continue
        variance_left = factored.factor.own_variances[placed.coefficients].sum()
        fixed_by_rows = placed.term.width - variance_left / fit.values[place] ** 2
        squares = np.square(fit.coefficients[placed.coefficients]).sum()
        grid = np.log(priors.centre[place]) + _LOG_OFFSETS
        prior = np.square(_LOG_OFFSETS / priors.log_sd[place])
        losses = squares * np.exp(-2 * grid) + 2 * fixed_by_rows * grid + prior
        logs[place] = grid[np.argmin(losses)]
    return logs


def _better_parameters(fit: Laplace, factored: Laplace) -> np.ndarray:
    """Return the logs of the family's, which raise the evidence while f stays where it is."""
    likelihood = fit.likelihood
    priors = fit.model.priors
    scales, parameters = np.split(fit.values, [len(fit.model.scaled)])
    own = slice(len(scales), None)
    logs = np.log(parameters)
    if not priors.learned[own].any():
        return logs

    leverages = np.vstack([fit.counted(factored.leverages[0]), *factored.leverages[1:]])
    present = np.einsum("jjn->jn", fit.derivatives[1])
    floor = 1e-6 * present + 1e-300

    def loss(point: np.ndarray) -> float:
        values = np.r_[scales, np.exp(point)]
        given = fit.model.given(values)
        information = np.einsum("jjn->jn", likelihood.information(fit.f, given))
        # The log determinant, to first order in the log of each row's information. A varying noise
        # takes it in the information itself, as `at_mode` does, or the two would fight.
        if likelihood.family.varying:
            log_determinant = np.vdot(leverages, information / (present + floor))
        else:
            log_determinant = np.vdot(leverages, np.log(information + floor))
        log_likelihood = likelihood.each(fit.f, given).sum()
        total = log_determinant / 2 - log_likelihood - priors.log_density(values)
        return float(total) / len(likelihood.y)

    medians = np.log(priors.centre[own])[:, None]
    near = logs[:, None] + np.outer(priors.learned[own], [-1, 1])
    bounds = np.clip(near, medians - _LOG_RANGE, medians + _LOG_RANGE)
    # The next round goes on from here, so a slope of a thousandth of a nat for each row is level.
    options = {"maxiter": 3, "eps": 1e-4, "gtol": 1e-3}
    return optimize.minimize(loss, logs, bounds=bounds, options=options).x
