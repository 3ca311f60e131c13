"""Learn the amplitudes and a family's parameters, by MacKay's (1992) updates."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from pystan_mix.latent.laplace import Laplace

_MOST_ROUNDS = 60  # a dozen usually do
_SETTLED, _NEAR = 0.01, 0.05  # changes in a log scalar; the first is far below its posterior sd
_FIRST_STEPS, _ROUND_STEPS = 11, 6
_LOG_RANGE = 12.0  # how far from its prior's median a scalar may go


def tuned(fit: Laplace, *, roughly: bool = False) -> Laplace:
    """Return the approximation at the scalars' point estimates, or `roughly` there."""
    # A round has one factor: that of `curved`, from which `fit` has climbed.
    curved = fit = fit.at_mode(_FIRST_STEPS)
    for _ in range(_MOST_ROUNDS):
        spent = curved.leverages[0]
        logs = np.r_[_better_amplitudes(fit, curved), _better_parameters(fit, curved)]
        values = np.where(fit.scalars.learned, np.exp(logs), fit.scalars.centre)
        before, curved = fit, replace(fit, values=values)
        fit = curved.at_mode(_ROUND_STEPS, spent, refresh=False)
        change = np.r_[np.log(values / before.values), (fit.f - before.f)[1:].mean(axis=1)]
        if np.abs(change).max() < (_NEAR if roughly else _SETTLED):
            break
    return fit if roughly else fit.at_mode(spent=spent)


def _better_amplitudes(fit: Laplace, curved: Laplace) -> np.ndarray:
    """Return the logs at which each matches its coefficients, over the number that the rows fix."""
    logs, offsets = np.log(fit.values[: len(fit.blocks)]), np.linspace(-1, 1, 24001) * _LOG_RANGE
    for j, (block, span) in enumerate(zip(fit.blocks, fit.spans, strict=True)):
        if block.scaled:
            own = slice(span.start, span.start + block.scaled)
            fixed = block.scaled - curved.covariance.diagonal()[own].sum() / fit.values[j] ** 2
            grid, squares = (
                np.log(fit.scalars.centre[j]) + offsets,
                np.square(fit.coefficients[own]).sum(),
            )
            belief = np.square(offsets / fit.scalars.log_sd[j])
            logs[j] = grid[np.argmin(squares * np.exp(-2 * grid) + 2 * fixed * grid + belief)]
    return logs


def _better_parameters(fit: Laplace, curved: Laplace) -> np.ndarray:
    """Return the logs of the family's, which raise the evidence while f stays where it is."""
    rows, scalars, own = fit.likelihood, fit.scalars, slice(len(fit.blocks), None)
    logs, floor = np.log(fit.values[own]), 1e-6 * np.einsum("jjn->jn", fit.derivatives[1]) + 1e-300
    if not scalars.learned[own].any():
        return logs

    spent = np.vstack([fit.counted(curved.leverages[0]), *curved.leverages[1:]])
    now = np.einsum("jjn->jn", fit.derivatives[1]) + floor

    def loss(point: np.ndarray) -> float:
        values = np.r_[fit.values[: own.start], np.exp(point)]
        given = replace(fit, values=values).given
        # The log determinant, to first order in the log of each row's information.
        information = np.einsum("jjn->jn", rows.information(fit.f, given))
        # A varying noise takes it in the information itself, as `at_mode` does, or the two fight.
        sizes = information / now if rows.family.varying else np.log(information + floor)
        widths = np.vdot(spent, sizes) / 2
        return float(widths - rows.each(fit.f, given).sum() - scalars.log_prior(values)) / len(
            rows.y
        )

    medians = np.log(scalars.centre[own])[:, None]
    near = logs[:, None] + np.outer(scalars.learned[own], [-1, 1])
    bounds = np.clip(near, medians - _LOG_RANGE, medians + _LOG_RANGE)
    return optimize.minimize(loss, logs, bounds=bounds, options={"maxiter": 8, "eps": 1e-4}).x
