"""Assumptions, rescaling and rates for the posterior of a Gaussian process under a random design.

The rescaling, (A1) and (A2) are from Bhattacharya & Pati (arXiv 1502.02336). The Wasserstein and
truncation terms are our own reconstruction of their bound; see docs/gp.md. The model has one input,
y = f(x) + Normal(0, σ²), and the prior θ_j ~ Normal(0, σ² λ_j).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, stats

from .gp_mercer import checked_constants, gp_eigenfunctions, gp_eigenvalues, scaled_terms
from .numeric import Array, count, finite_vector, one_positive

# The posterior needs several k × k matrices, which take 134 MB each at this size.
_MOST_TERMS = 4096
# Once n B^k is this small the data cannot move later terms, so k terms stand for all of them.
_FULL_TOLERANCE = 1e-10
# The terms are evaluated for so many rows at a time, so that memory does not grow with the rows.
_BLOCK_ROWS = 4096
# The largest |φ_j(x)| has no closed form, so it is sought on a grid of so many points.
_GRID_POINTS = 4001


def gp_rescaling(n_rows: int, smoothness: float, *, n_inputs: int = 1) -> float:
    """Return a_n = n^(1 / (2α + d)), the rescaling of Bhattacharya & Pati (arXiv 1502.02336).

    Args:
        n_rows: n, the number of rows.
        smoothness: α > 0, the smoothness of the true function.
        n_inputs: d, the number of inputs; the paper has 1.

    Returns:
        The `a` of the kernel exp(-a² (x - x')²) that suits this smoothness.
    """
    exponent = 2 * one_positive("smoothness", smoothness) + count("n_inputs", n_inputs)
    return float(count("n_rows", n_rows) ** (1 / exponent))


def gp_contraction_rate(n_rows: int, smoothness: float, *, n_inputs: int = 1) -> float:
    """Return the minimax rate n^(-α / (2α + d)), which a_n attains up to a log factor.

    Args:
        n_rows: n, the number of rows.
        smoothness: α > 0, the smoothness of the true function.
        n_inputs: d, the number of inputs; the paper has 1.

    Returns:
        The order of the posterior's L² distance from the truth, without its constant.
    """
    return float(gp_rescaling(n_rows, smoothness, n_inputs=n_inputs) ** -smoothness)


@dataclass(frozen=True)
class GPAssumptions:
    """Assumptions (A1) and (A2) of Bhattacharya & Pati, as ratios that must be below 1.

    Attributes:
        a1_ratio: 4 / (n λ_{k-1}), for (A1).
        a2_ratio: L² k log(k) / n, for (A2); L is the largest |φ_j(x)| for j < k.
    """

    a1_ratio: float
    a2_ratio: float

    @property
    def a1(self) -> bool:
        """Whether (A1) holds."""
        return self.a1_ratio < 1

    @property
    def a2(self) -> bool:
        """Whether (A2) holds."""
        return self.a2_ratio < 1


def gp_assumptions(n_rows: int, n_terms: int, *, a: float, b: float = 0.25) -> GPAssumptions:
    """Evaluate (A1) and (A2). L, the largest |φ_j(x)| for j < k, is found on a grid.

    They are diagnostics: they allow fewer terms than accuracy needs, so good fits break them.

    Args:
        n_rows: n, the number of rows.
        n_terms: k, the number of terms that are kept, at most 4,096.
        a: The kernel's inverse width in exp(-a² (x - x')²), in the units of 1 / x.
        b: Sets the design, x ~ Normal(0, 1 / (4b)); 0.25 is the standard normal.

    Returns:
        The two ratios, and whether each assumption holds.
    """
    n = count("n_rows", n_rows)
    k = _term_count("n_terms", n_terms)
    c, _, log_ratio = checked_constants(a, b)
    # In t = sqrt(2c) x, |φ_j| peaks near sqrt(2j) if a is large, and near sqrt(j / 2B) if it is
    # small. The grid reaches well past both.
    stretch = np.exp(-log_ratio / 2)
    last_peak = max(np.sqrt(2 * k), np.sqrt(k / 2) * stretch)
    x = np.linspace(0, last_peak + 5 * stretch, _GRID_POINTS) / np.sqrt(2 * c)
    with np.errstate(all="ignore"):
        largest = np.nanmax(np.abs(gp_eigenfunctions(x, k, a=a, b=b)))
        first_eigenvalue = -np.expm1(log_ratio)
        a1_ratio = 4 * np.exp(-(k - 1) * log_ratio) / (first_eigenvalue * n)
        a2_ratio = largest**2 * k * np.log(k) / n
    return GPAssumptions(a1_ratio=float(a1_ratio), a2_ratio=float(a2_ratio))


@dataclass(frozen=True)
class GPPosteriorTerms:
    """How far a posterior lies from a known truth f_0, in L²(ρ).

    The posterior of the first k coefficients is compared with Normal(θ_0, σ² I / n).

    Attributes:
        wasserstein: W² between those two, in the units of y².
        posterior_tail: The posterior mean of Σ_{j ≥ k} θ_j², in the units of y²; 0 if truncated.
        truth_tail: t_0² = Σ_{j ≥ k} θ_0j², in the units of y².
        risk: The posterior mean of ‖f - f_0‖², in the units of y².
        n_rows: n, the number of rows.
        n_terms: k, the number of terms that are kept.
        noise: σ, the noise's standard deviation, in the units of y.
        truncated: Whether the prior has k terms only, and is not the whole process.
    """

    wasserstein: float
    posterior_tail: float
    truth_tail: float
    risk: float
    n_rows: int
    n_terms: int
    noise: float
    truncated: bool

    def bound(self, radius: float) -> tuple[float, float]:
        """Return (T1, T2), whose sum bounds the posterior mass farther than `radius` from f_0.

        Args:
            radius: A distance in L²(ρ), in the units of y.

        Returns:
            The Wasserstein term T1 and the truncation term T2. They are infinite, and say nothing,
            unless the radius exceeds t_0.
        """
        slack = one_positive("radius", radius) - np.sqrt(self.truth_tail)
        if slack <= 0:
            return np.inf, np.inf
        # The slack is shared equally by the distance from the normal law, that law's own spread
        # and, unless the prior is truncated, the posterior's later terms.
        n_shares = 2 if self.truncated else 3
        squared_share = (slack / n_shares) ** 2
        normal_tail = stats.chi2.sf(self.n_rows * squared_share / self.noise**2, self.n_terms)
        wasserstein_term = float(self.wasserstein / squared_share + normal_tail)
        truncation_term = float(self.posterior_tail / squared_share)
        return wasserstein_term, truncation_term


def gp_posterior_terms(
    x: ArrayLike,
    y: ArrayLike,
    truth: ArrayLike,
    n_terms: int,
    *,
    a: float,
    noise: float,
    b: float = 0.25,
    truncated: bool = True,
) -> GPPosteriorTerms:
    """Return the Wasserstein and truncation terms of a posterior whose truth is known.

    Args:
        x: The one input, of shape (rows,).
        y: The observations, of shape (rows,).
        truth: The true function's coefficients θ_0j on `gp_eigenfunctions`, as a vector of any
            length; later ones are 0.
        n_terms: k, the number of leading terms, at most 4,096.
        a: The kernel's inverse width in exp(-a² (x - x')²), in the units of 1 / x.
        noise: σ, the noise's standard deviation, in the units of y; θ_j ~ Normal(0, σ² λ_j).
        b: Sets the design, x ~ Normal(0, 1 / (4b)); 0.25 is the standard normal.
        truncated: Whether the prior keeps only `n_terms` terms, or is the whole process.

    Returns:
        The squared distances from the truth; their `bound` gives the two terms at a radius.
    """
    x = finite_vector("x", x)
    y = finite_vector("y", y)
    truth = finite_vector("truth", truth)
    if len(x) != len(y):
        raise ValueError(f"x has {len(x)} values but y has {len(y)}. Give one y for each x.")
    k = _term_count("n_terms", n_terms)
    noise = one_positive("noise", noise)
    log_ratio = checked_constants(a, b).log_ratio

    n_fitted = k
    if not truncated:
        n_needed = int(np.log(_FULL_TOLERANCE / len(x)) / log_ratio) + 1
        n_fitted = _term_count(f"The whole process at a={a:g}", max(k, n_needed))
    mean, covariance = _coefficient_posterior(x, y, n_fitted, a, b, noise)
    variances = covariance.diagonal()

    if len(truth) < n_fitted:
        truth = np.concatenate([truth, np.zeros(n_fitted - len(truth))])
    squared_errors = np.square(mean - truth[:n_fitted])
    unfitted_truth = truth[n_fitted:]

    # Against a spherical normal law, W² is the squared distance between the means, plus that
    # between the standard deviations along the posterior's principal axes.
    principal_sds = np.sqrt(np.maximum(linalg.eigvalsh(covariance[:k, :k]), 0.0))
    reference_sd = noise / np.sqrt(len(x))
    wasserstein = squared_errors[:k].sum() + np.square(principal_sds - reference_sd).sum()
    return GPPosteriorTerms(
        wasserstein=float(wasserstein),
        posterior_tail=float(mean[k:] @ mean[k:] + variances[k:].sum()),
        truth_tail=float(truth[k:] @ truth[k:]),
        risk=float(squared_errors.sum() + variances.sum() + unfitted_truth @ unfitted_truth),
        n_rows=len(x),
        n_terms=k,
        noise=noise,
        truncated=bool(truncated),
    )


def _coefficient_posterior(
    x: Array, y: Array, n_terms: int, a: float, b: float, noise: float
) -> tuple[Array, Array]:
    """Return the mean and covariance of θ, through Q = I + Λ^½ Φ'Φ Λ^½ and never Λ^-1."""
    precision = np.eye(n_terms)
    terms_times_y = np.zeros(n_terms)
    for first in range(0, len(x), _BLOCK_ROWS):
        block = slice(first, first + _BLOCK_ROWS)
        terms = scaled_terms(x[block], n_terms, a, b)
        precision += terms @ terms.T
        terms_times_y += terms @ y[block]
    root_eigenvalues = np.sqrt(gp_eigenvalues(n_terms, a=a, b=b))
    inverse = linalg.cho_solve(linalg.cho_factor(precision), np.eye(n_terms))
    mean = root_eigenvalues * (inverse @ terms_times_y)
    covariance = noise**2 * np.outer(root_eigenvalues, root_eigenvalues) * inverse
    return mean, covariance


def _term_count(name: str, value: int) -> int:
    """Return a number of terms, refusing one whose matrices would be too large."""
    if count(name, value) > _MOST_TERMS:
        raise ValueError(
            f"{name} asks for {value:,} terms, and the limit is {_MOST_TERMS:,}. Use fewer terms "
            "or a smaller a."
        )
    return int(value)
