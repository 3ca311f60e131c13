"""Is p(xi) log-concave at this xi? T(xi) of McDonald & Barron's Corollary 2, from inner draws."""

from dataclasses import dataclass

import numpy as np

from pystan_mix import theory
from pystan_mix.network.coupling.spectrum import largest_variance
from pystan_mix.network.model import Network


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

    def __str__(self) -> str:
        return f"T = {self.estimate:.3g} ({self.lower:.3g} to {self.upper:.3g}): {self.verdict}"


def measure_curvature(
    network: Network, rho: float, weights: np.ndarray, tries: int = 1
) -> Curvature:
    """Bound T from draws (chain, draw, K, d) of the unrestricted conditional."""
    K, d = network.shape
    # ||X w_k|| is largest at a vertex of the ball.
    ceiling = rho * K * float(np.square(network.X).sum(axis=0).max()) * network.prior.reach
    bounds = largest_variance(np.sqrt(rho) * weights @ network.root.T, ceiling=ceiling, tries=tries)
    kept = 1.0
    if network.restrict is not None:
        # Restriction divides the conditional's density by P(A | w), which is within this of 1,
        # and so changes no variance by more.
        kept -= theory.escape_probability(n_neurons=K, n_inputs=d, delta=network.restrict)
    lower = bounds.lower * kept
    upper = bounds.upper / kept
    return Curvature(bounds.estimate, lower, upper, verdict_on(lower, upper))


def verdict_on(lower: float, upper: float) -> str:
    """Say whether a quantity that lies between these bounds is below 1, as it is claimed to be."""
    if upper < 1:
        return "holds"
    return "violated" if lower > 1 else "undecided"
