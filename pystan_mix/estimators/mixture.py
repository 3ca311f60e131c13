"""Predictive distributions as equal mixtures of normals, a component per posterior draw."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

_ROOT_TWO_PI = np.sqrt(2 * np.pi)


@dataclass(frozen=True)
class Mixture:
    """For each row, f is Normal(means, variances) in one component, and y adds that one's noise."""

    means: np.ndarray  # (row, component)
    noise: np.ndarray  # (component,), a standard deviation
    variances: np.ndarray | None = None  # (row, component); None if f is known given the draw

    def mean(self) -> np.ndarray:
        """Return the mean of f, and of y."""
        return self.means.mean(axis=1)

    def std(self) -> np.ndarray:
        """Return the standard deviation of y."""
        return np.sqrt(self.means.var(axis=1) + np.square(self._spreads(True)).mean(axis=1))

    def log_density(self, y: np.ndarray) -> np.ndarray:
        """Return the log density of each row's y."""
        spreads = self._spreads(True)
        terms = -0.5 * np.square((y[:, None] - self.means) / spreads) - np.log(spreads)
        return logsumexp(terms, axis=1) - np.log(_ROOT_TWO_PI * self.means.shape[1])

    def interval(self, level: float, *, with_noise: bool) -> np.ndarray:
        """Return the equal-tailed interval of y, or of f, as (row, 2)."""
        tail = (1 - level) / 2
        if self.variances is None and not with_noise:
            return np.quantile(self.means, [tail, 1 - tail], axis=1).T
        spreads = self._spreads(with_noise)
        # By symmetry, so that the upper tail is as accurate as the lower.
        lower, upper = _quantile(self.means, spreads, tail), -_quantile(-self.means, spreads, tail)
        return np.column_stack([lower, upper])

    def _spreads(self, with_noise: bool) -> np.ndarray:
        if self.variances is None:
            return np.broadcast_to(self.noise, self.means.shape)
        return np.sqrt(np.maximum(self.variances + with_noise * self.noise**2, 1e-300))


def _quantile(means: np.ndarray, spreads: np.ndarray, probability: float) -> np.ndarray:
    """Solve F(x) = probability by Newton's method on the probit scale, where F is nearly linear.

    Each row stops by itself, so its answer does not depend on the other rows.
    """
    target = ndtri(probability)
    own = means + target * spreads
    low, high = own.min(axis=1), own.max(axis=1)
    scale = np.sqrt(means.var(axis=1) + np.square(spreads).mean(axis=1))
    answer = np.clip(means.mean(axis=1) + target * scale, low, high)
    rows = np.arange(len(answer))
    for _ in range(100):
        at = answer[rows]
        standard = (at[:, None] - means) / spreads
        probit = ndtri(ndtr(standard).mean(axis=1))
        with np.errstate(all="ignore"):
            density = (np.exp(-0.5 * standard * standard) / spreads).mean(axis=1)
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
