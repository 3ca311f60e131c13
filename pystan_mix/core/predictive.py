"""Predictive distributions as mixtures of normals, a component per posterior draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

_ROOT_TWO_PI = np.sqrt(2 * np.pi)


@dataclass(frozen=True)
class Mixture:
    """For each row, f is Normal(means, variances) in one component, and y adds that one's noise."""

    means: np.ndarray  # (row, component)
    noise: np.ndarray  # (component,), a standard deviation
    variances: np.ndarray | None = None  # (row, component); None if f is known given the draw
    weights: np.ndarray | None = None  # (component,), positive with sum 1; None if all are equal

    @classmethod
    def of(cls, parts: Sequence["Mixture"], shares: np.ndarray) -> "Mixture":
        """Return the mixture of mixtures."""
        variances = None
        if any(part.variances is not None for part in parts):
            variances = np.hstack(
                [np.zeros_like(p.means) if p.variances is None else p.variances for p in parts]
            )
        weights = [
            np.full(len(p.noise), share / len(p.noise)) if p.weights is None else share * p.weights
            for p, share in zip(parts, shares, strict=True)
        ]
        means, noise = np.hstack([p.means for p in parts]), np.hstack([p.noise for p in parts])
        return cls(means, noise, variances, np.hstack(weights))

    def stretched(
        self, factor: float, centre: np.ndarray | float, to: np.ndarray | float
    ) -> "Mixture":
        """Return the law of to + factor * (y - centre)."""
        variances = None if self.variances is None else factor**2 * self.variances
        means = to + factor * (self.means - centre)
        return Mixture(means, factor * self.noise, variances, self.weights)

    def mean(self) -> np.ndarray:
        """Return the mean of f, and of y."""
        return _average(self.means, self.weights)

    def std(self) -> np.ndarray:
        """Return the standard deviation of y."""
        return _std(self.means, self._spreads(True), self.weights)

    def log_density(self, y: np.ndarray) -> np.ndarray:
        """Return the log density of each row's y."""
        spreads = self._spreads(True)
        terms = -0.5 * np.square((y[:, None] - self.means) / spreads) - np.log(spreads)
        if self.weights is not None:
            return logsumexp(terms + np.log(self.weights), axis=1) - np.log(_ROOT_TWO_PI)
        return logsumexp(terms, axis=1) - np.log(_ROOT_TWO_PI * self.means.shape[1])

    def interval(self, level: float, *, with_noise: bool) -> np.ndarray:
        """Return the equal-tailed interval of y, or of f, as (row, 2)."""
        tail = (1 - level) / 2
        if self.variances is None and not with_noise:
            method: Any = "linear" if self.weights is None else "inverted_cdf"
            ends = [tail, 1 - tail]
            return np.quantile(self.means, ends, axis=1, method=method, weights=self.weights).T
        spreads = self._spreads(with_noise)
        # By symmetry, so that the upper tail is as accurate as the lower.
        lower = _quantile(self.means, spreads, self.weights, tail)
        upper = -_quantile(-self.means, spreads, self.weights, tail)
        return np.column_stack([lower, upper])

    def _spreads(self, with_noise: bool) -> np.ndarray:
        if self.variances is None:
            return np.broadcast_to(self.noise, self.means.shape)
        return np.sqrt(np.maximum(self.variances + with_noise * self.noise**2, 1e-300))


def _average(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return values.mean(axis=1) if weights is None else np.einsum("rc,c->r", values, weights)


def _std(means: np.ndarray, spreads: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    offsets = means - _average(means, weights)[:, None]
    return np.sqrt(_average(np.square(offsets), weights) + _average(np.square(spreads), weights))


def _quantile(
    means: np.ndarray, spreads: np.ndarray, weights: np.ndarray | None, probability: float
) -> np.ndarray:
    """Solve F(x) = probability by Newton's method on the probit scale, where F is nearly linear.

    Each row stops by itself, so its answer does not depend on the other rows.
    """
    target = ndtri(probability)
    own = means + target * spreads
    low, high = own.min(axis=1), own.max(axis=1)
    scale = _std(means, spreads, weights)
    answer = np.clip(_average(means, weights) + target * scale, low, high)
    rows = np.arange(len(answer))
    for _ in range(100):
        at = answer[rows]
        standard = (at[:, None] - means) / spreads
        probit = ndtri(_average(ndtr(standard), weights))
        with np.errstate(all="ignore"):
            density = _average(np.exp(-0.5 * standard * standard) / spreads, weights)
            newton = at - (probit - target) * np.exp(-0.5 * probit**2) / density
        low, high = np.where(probit < target, at, low), np.where(probit < target, high, at)
        inside = (newton >= low) & (newton <= high)
        answer[rows] = np.where(inside, newton, (low + high) / 2)
        # Convergence is quadratic, so the step from within 1e-4 ends within about 1e-8.
        going = ~(inside & (np.abs(probit - target) < 1e-4)) & (high - low > 1e-13 * scale[rows])
        if not going.any():
            break
        if not going.all():
            rows, low, high, means, spreads = (a[going] for a in (rows, low, high, means, spreads))
    return answer
