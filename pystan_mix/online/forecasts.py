"""What is forecast of each row before it is seen, and how several forecasters are pooled."""

from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from pystan_mix.families.normal import NORMAL

# The density and the predictive probability are those of the row's y; the mean and the variance
# are those of f.
FIELDS = ("log_density", "mean", "variance", "noise_variance", "pit")


def log_likelihood(y: Any, f: np.ndarray, noise: Any) -> np.ndarray:
    """Return log Normal(y; f, noise)."""
    return NORMAL.log_density(y, f[None], {"noise": noise})


def normalise(log_weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the logs of weights that sum to 1, and the log of their former sum."""
    top = log_weights.max()
    shifted = log_weights - top
    total = np.log(np.exp(shifted).sum())
    return shifted - total, float(top + total)


def moments(y: Any, f: np.ndarray, noise: np.ndarray, shares: np.ndarray) -> list[float]:
    """Return the `FIELDS` after the first, for a weighted set of networks."""
    mean = (shares * f).sum()
    parts = np.square(f - mean), np.square(noise), NORMAL.tail(y, f[None], {"noise": noise})
    return [mean, *((shares * part).sum() for part in parts)]


def pool(forecasts: np.ndarray, log_shares: np.ndarray) -> np.ndarray:
    """Return the forecasts of a mixture of those along the last axis; `FIELDS` are on the first."""
    log_density, mean, variance, noise_variance, pit = forecasts
    shares = np.exp(log_shares)
    centre = (shares * mean).sum(axis=-1)
    parts = variance + np.square(mean - centre[..., None]), noise_variance, pit
    averages = [(shares * part).sum(axis=-1) for part in parts]
    return np.array([logsumexp(log_density + log_shares, axis=-1), centre, *averages])


def start_history(n_variations: int) -> dict[str, np.ndarray]:
    """Return the history of no rows. "log_evidence" and its error have an entry for the prior."""
    history = {name: np.empty(0) for name in FIELDS[1:]}
    return history | {"log_evidence": np.zeros((1, n_variations)), "standard_error": np.zeros(1)}


def extend_history(
    history: dict[str, np.ndarray], forecasts: np.ndarray, group_evidence: np.ndarray
) -> dict[str, np.ndarray]:
    """Add the forecasts, (field, row, variation, group), of further rows.

    Groups count equally, and values of V by their evidence so far. `group_evidence` is each
    group's own log evidence after each of those rows, (row, variation, group).
    """
    groups = forecasts.shape[-1]
    by_variation = pool(forecasts, np.full(groups, -np.log(groups)))
    evidence = np.cumsum(np.concatenate([history["log_evidence"][-1:], by_variation[0]]), axis=0)
    before = evidence[:-1] - evidence[:-1].max(axis=1, keepdims=True)
    pooled = pool(by_variation, before - logsumexp(before, axis=1, keepdims=True))
    spread = logsumexp(group_evidence, axis=1).std(axis=1) / np.sqrt(max(groups - 1, 1))
    added = dict(zip(FIELDS[1:], pooled[1:], strict=True))
    added |= {"log_evidence": evidence[1:], "standard_error": spread}
    return {name: np.concatenate([history[name], added[name]]) for name in history}


def variation_shares(history: dict[str, np.ndarray]) -> np.ndarray:
    """Return the posterior probability of each V after each row, (N + 1, variation)."""
    return softmax(history["log_evidence"], axis=1)


def total_evidence(history: dict[str, np.ndarray]) -> np.ndarray:
    """Return the log density of the first n rows, n = 0..N, with each V equally likely."""
    evidence = history["log_evidence"]
    return logsumexp(evidence, axis=1) - np.log(evidence.shape[1])
