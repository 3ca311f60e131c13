"""Is p(xi) log-concave at this xi? T(xi) of McDonald & Barron's Corollary 2, from inner draws."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from pystan_mix import theory
from pystan_mix.diagnostics.convergence import mixing
from pystan_mix.network.coupling.conditional import Conditional
from pystan_mix.network.coupling.derivatives import hessian_product
from pystan_mix.network.coupling.spectrum import FALSE_ALARM, MIXED_RHAT, top_eigenpair
from pystan_mix.network.coupling.stein import Covariance

_CAUTION = 2.0  # standard errors by which a coordinate is marked down, when a direction is chosen
_ROUNDING = 1e-7  # the least relative error, since the network is evaluated in single precision


@dataclass(frozen=True)
class Curvature:
    """T(xi) = rho * lambda_max(Cov[Xw | xi]), (80)-(81); log p is concave at xi if T <= 1.

    Attributes:
        estimate: T, which has no units. It errs low when Kd is large.
        lower: A lower bound that allows for Monte Carlo error.
        upper: Likewise, an upper bound.
        verdict: "holds" if upper < 1, "violated" if lower > 1, and otherwise "undecided".
    """

    estimate: float
    lower: float
    upper: float
    verdict: str

    @property
    def margin(self) -> float:
        """1 - T: the share of xi's offset that a plain Gibbs step removes, where that is least."""
        return 1 - self.estimate

    def __str__(self) -> str:
        bounds = f"{format_ratio(self.lower)} to {format_ratio(self.upper)}"
        return f"T = {format_ratio(self.estimate)} ({bounds}): {self.verdict}"


def format_ratio(value: float) -> str:
    """Write T with the digits that tell it from 1."""
    gap = abs(value - 1)
    if not 0 < gap < 0.1:
        return f"{value:.3g}"
    return f"{value:.{min(1 - math.floor(math.log10(gap)), 6)}f}"


def measure_curvature(
    conditional: Conditional, weights: np.ndarray, tries: int = 1, false_alarm: float = FALSE_ALARM
) -> Curvature:
    """Bound T from draws (chain, draw, K, d) of the unrestricted conditional.

    The estimated covariance is nearly unbiased, so its top eigenvalue errs upward, and with its
    error is an upper bound. A direction that a quarter of the chains choose has a variance of at
    most T; measured on the others, less its error, that is a lower bound. `tries` is how many such
    pairs the caller looks at, and `false_alarm` the chance that any of them is broken.
    """
    covariance = Covariance.of(conditional, weights)
    n_choosing = len(weights) // 4
    choosing = covariance.of_chains(slice(n_choosing))
    measuring = covariance.of_chains(slice(n_choosing, None))
    directions = [
        _widest(choosing.times, conditional)[1],
        _widest_by_hessian(conditional, weights[:n_choosing], choosing),
    ]
    quantile = -ndtri(false_alarm / (tries * (len(directions) + 1)))
    candidates = []
    for direction in directions:
        variance, error = _variance_along(conditional, measuring, direction)
        # The bounds are set on the log scale, because a variance's error grows with it.
        candidates.append((variance * np.exp(-quantile * error), variance))
    lower, estimate = max(candidates)
    ceiling = _ceiling(conditional)
    estimate = min(estimate, ceiling)

    # The true direction may be noisier than the one that is found, so each coordinate is marked up.
    marks = quantile * covariance.errors
    marked_up, top = _widest(lambda each: covariance.times(each) + marks * each, conditional)
    rhat = mixing(np.vecdot(covariance.t, top).sum(axis=-1), tails=False).rhat
    if rhat is None or rhat > MIXED_RHAT:
        return Curvature(estimate, 0.0, ceiling, verdict_on(0.0, ceiling))

    variance, error = _variance_along(conditional, covariance, top)
    upper = max(marked_up, max(variance, estimate) * np.exp(quantile * error))
    kept = _kept_by_restriction(conditional)
    lower = float(min(lower, estimate) * kept)
    upper = float(min(upper, ceiling) / kept)
    return Curvature(estimate, lower, upper, verdict_on(lower, upper))


def verdict_on(lower: float, upper: float) -> str:
    """Say whether a quantity that lies between these bounds is below 1, as it is claimed to be."""
    if upper < 1:
        return "holds"
    return "violated" if lower > 1 else "undecided"


def _widest(
    times: Callable[[np.ndarray], np.ndarray], conditional: Conditional
) -> tuple[float, np.ndarray]:
    """Return the top eigenpair of an operator on directions in t, which are (K, rank)."""
    shape = conditional.xi.shape
    value, vector = top_eigenpair(lambda flat: times(flat.reshape(shape)).ravel(), math.prod(shape))
    return value, vector.reshape(shape)


def _widest_by_hessian(
    conditional: Conditional, weights: np.ndarray, covariance: Covariance
) -> np.ndarray:
    """Among many coordinates the sample's own widest direction is mostly noise.

    Near T = 1 the likelihood adds about its Hessian to the covariance, and that has no noise.
    """
    hessian = hessian_product(conditional.network, weights.mean(axis=(0, 1)), conditional.scalars)
    steps = conditional.from_standard

    # The ball can only narrow a normal law, so a variance above 1 is noise, and counts against it.
    variances, axes = np.linalg.eigh(covariance.without_likelihood)
    losses = axes * np.abs(1 - variances)[:, None] @ axes.mT

    def times(direction: np.ndarray) -> np.ndarray:
        narrowed = direction - np.vecdot(losses, direction[:, None])
        cautious = narrowed - _CAUTION * covariance.errors * direction
        return cautious + hessian(direction @ steps) @ steps.T

    return _widest(times, conditional)[1]


def _variance_along(
    conditional: Conditional, covariance: Covariance, direction: np.ndarray
) -> tuple[float, float]:
    """Return it with its relative error."""
    import arviz_stats

    terms = covariance.along(direction)
    mean = float(terms.mean())
    if not mean > 0:
        return 0.0, 0.0
    error = arviz_stats.mcse(terms / mean, method="mean", chain_axis=0, draw_axis=1)
    # The Laplace prior's slope jumps where a weight changes sign, which no draw may have shown.
    unseen = 1 / terms.size if conditional.network.laplace else 0.0
    return mean, float(np.hypot(np.fmax(error, _ROUNDING), unseen))


def _ceiling(conditional: Conditional) -> float:
    """Return what T cannot pass, since ||X w_k|| is largest at a vertex of the ball."""
    network = conditional.network
    longest = float(np.square(network.X).sum(axis=0).max())
    return conditional.rho * network.n_neurons * longest * network.prior.reach


def _kept_by_restriction(conditional: Conditional) -> float:
    """Restriction divides the density by P(A | w), which is between this and 1.

    So it changes no variance by more.
    """
    network = conditional.network
    if network.restrict is None:
        return 1.0
    K, d = network.shape
    return 1 - theory.escape_probability(n_neurons=K, n_inputs=d, delta=network.restrict)
