"""What is forecast of each row before it is seen, and how several forecasters are pooled."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from pystan_mix.families.normal import NORMAL

# The record of the rows so far. It has each of the `Moments` of each row. It also has the
# "log_evidence" of each V and the "standard_error" of their total, which start with the prior's.
History = dict[str, np.ndarray]


class Moments(NamedTuple):
    """What a weighted set of networks expects of a row."""

    mean: Any  # of f
    variance: Any  # of f
    noise_variance: Any
    pit: Any  # the predictive probability of a value below the row's y


class Forecast(NamedTuple):
    """The log density of a row's y, and then its `Moments`. Each is a number or an array."""

    log_density: Any
    mean: Any
    variance: Any
    noise_variance: Any
    pit: Any


# An array of forecasts has an axis of this length.
FORECAST_FIELDS = len(Forecast.__annotations__)


def log_likelihood(y: Any, f: np.ndarray, noise: Any) -> np.ndarray:
    """Return log Normal(y; f, noise)."""
    return NORMAL.log_density(y, f[None], {"noise": noise})


def normalise(log_weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the logs of weights that sum to 1, and the log of their former sum."""
    largest = log_weights.max()
    shifted = log_weights - largest
    log_total = np.log(np.exp(shifted).sum())
    return shifted - log_total, float(largest + log_total)


def moments(y: Any, f: np.ndarray, noise: np.ndarray, shares: np.ndarray) -> Moments:
    """Return those of one row, at which the networks have the values `f`."""
    mean = (shares * f).sum()
    below_y = NORMAL.tail(y, f[None], {"noise": noise})
    return Moments(
        mean=mean,
        variance=(shares * np.square(f - mean)).sum(),
        noise_variance=(shares * np.square(noise)).sum(),
        pit=(shares * below_y).sum(),
    )


def pool(forecasts: Forecast, log_shares: np.ndarray) -> Forecast:
    """Return the forecasts of a mixture of the forecasters along the last axis."""
    shares = np.exp(log_shares)
    mean = (shares * forecasts.mean).sum(axis=-1)
    variance_about_mean = forecasts.variance + np.square(forecasts.mean - mean[..., None])
    return Forecast(
        log_density=logsumexp(forecasts.log_density + log_shares, axis=-1),
        mean=mean,
        variance=(shares * variance_about_mean).sum(axis=-1),
        noise_variance=(shares * forecasts.noise_variance).sum(axis=-1),
        pit=(shares * forecasts.pit).sum(axis=-1),
    )


def start_history(n_variations: int) -> History:
    """Return the history of no rows."""
    history = {name: np.empty(0) for name in ("mean", "variance", "noise_variance", "pit")}
    history["log_evidence"] = np.zeros((1, n_variations))
    history["standard_error"] = np.zeros(1)
    return history


def extend_history(history: History, forecasts: Forecast, group_evidence: np.ndarray) -> History:
    """Add the forecasts of further rows, and each group's own log evidence after each of them.

    The arrays are (row, variation, group). Groups count equally, and values of V by their evidence
    so far.
    """
    n_groups = group_evidence.shape[-1]
    by_variation = pool(forecasts, np.full(n_groups, -np.log(n_groups)))

    # The first entry is the evidence from before these rows.
    increments = np.concatenate([history["log_evidence"][-1:], by_variation.log_density])
    evidence = np.cumsum(increments, axis=0)
    before_row = evidence[:-1] - evidence[:-1].max(axis=1, keepdims=True)
    pooled = pool(by_variation, before_row - logsumexp(before_row, axis=1, keepdims=True))

    group_totals = logsumexp(group_evidence, axis=1)  # (row, group)
    new = {
        "mean": pooled.mean,
        "variance": pooled.variance,
        "noise_variance": pooled.noise_variance,
        "pit": pooled.pit,
        "log_evidence": evidence[1:],
        "standard_error": group_totals.std(axis=1) / np.sqrt(max(n_groups - 1, 1)),
    }
    return {name: np.concatenate([history[name], new[name]]) for name in history}


def variation_shares(history: History) -> np.ndarray:
    """Return the posterior probability of each V after each row, (N + 1, variation)."""
    return softmax(history["log_evidence"], axis=1)


def total_evidence(history: History) -> np.ndarray:
    """Return the log density of the first n rows, n = 0..N, with each V equally likely."""
    evidence = history["log_evidence"]
    n_variations = evidence.shape[1]
    return logsumexp(evidence, axis=1) - np.log(n_variations)
