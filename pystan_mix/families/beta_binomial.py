"""Successes whose chance varies from row to row, so that they spread more than the binomial's."""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import betainc, betaln, expit, log_expit, softmax

from pystan_mix.core.family import Values
from pystan_mix.core.priors import Parameter
from pystan_mix.core.rows import Rows
from pystan_mix.families.beta import shapes
from pystan_mix.families.binomial import Binomial, log_ways

_MOST_SUMMED = 50  # probabilities. Further from both ends, a tail is found by quadrature
_NODES, _NODE_WEIGHTS = hermegauss(10)  # which is then good to about seven digits


class BetaBinomial(Binomial):
    """Each row's chance is beta, with the mean expit f and a `precision`."""

    name = "beta_binomial"
    code = 13
    looser = None
    row_seconds = 1.5e-7

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        # A row's trials have the correlation 1 / (1 + precision): 95% lies from 0.001 to 0.7.
        return (Parameter("precision", 20.0, log_sd=2.0),)

    def is_candidate(self, rows: Rows) -> bool:
        """Single trials cannot show that their chance varies."""
        return rows.trials is not None and bool((rows.trials > 1).any())

    def log_density(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray:
        trials = given["trials"]
        a, b = shapes(f[0], given["precision"])
        return log_ways(trials, y) + betaln(y + a, np.maximum(trials - y, 0) + b) - betaln(a, b)

    def inner_tail(
        self, successes: np.ndarray, failures: np.ndarray, f: np.ndarray, given: Values, upper: bool
    ) -> np.ndarray:
        arrays = np.broadcast_arrays(successes, failures, *shapes(f, given["precision"]))
        successes, failures, a, b = arrays
        # It is found from the nearer end, where successes and failures may change places.
        is_near_none = successes <= failures
        near = np.where(is_near_none, [successes, failures, a, b], [failures, successes, b, a])
        is_short = near[0] <= _MOST_SUMMED
        fewer = np.empty(a.shape)
        fewer[is_short] = _fewer_by_sum(*near[:, is_short])
        fewer[~is_short] = _fewer_by_quadrature(*near[:, ~is_short])
        return np.clip(np.where(is_near_none != upper, fewer, 1 - fewer), 0, 1)

    def mean_below(self, limit: float, f: np.ndarray, given: Values) -> np.ndarray:
        """Given one success, the chance of the others has one more in its first shape."""
        a, b = shapes(f[0], given["precision"])
        others = {"trials": np.maximum(given["trials"] - 1, 0), "precision": given["precision"] + 1}
        log_odds = np.log1p(a) - np.log(b)
        return self.mean(f, given) * self.tail(np.array(limit - 1), log_odds[None], others)

    def sd(self, f: np.ndarray, given: Values) -> np.ndarray:
        inflation = (given["precision"] + given["trials"]) / (given["precision"] + 1)
        return super().sd(f, given) * np.sqrt(inflation)

    def draw(self, rng: np.random.Generator, f: np.ndarray, given: Values) -> np.ndarray:
        chances = rng.beta(*shapes(f[0], given["precision"]))
        return rng.binomial(given["trials"].astype(int), chances)

    def information(self, y: np.ndarray, f: np.ndarray, given: Values) -> np.ndarray | None:
        """It is that of the quasi-likelihood (Williams 1982), since the density is not concave."""
        deflation = (given["precision"] + 1) / (given["precision"] + given["trials"])
        return (self.mean(f, given) * expit(-f[0]) * deflation)[None, None]

    def slope_bound(
        self, y: np.ndarray, lowest: np.ndarray, highest: np.ndarray, given: Values
    ) -> None:
        return None


def _fewer_by_sum(
    successes: np.ndarray, failures: np.ndarray, a: np.ndarray, b: np.ndarray
) -> np.ndarray:
    """Return the chance of fewer than so many successes, each term from the one before."""
    trials = successes + failures - 1
    term = np.exp(betaln(a, trials + b) - betaln(a, b))
    total = term.copy()
    for count in range(1, int(successes.max(initial=0))):
        left = np.maximum(trials - count, 0)
        term *= (count < successes) * (left + 1) * (count - 1 + a) / (count * (left + b))
        total += term
    return total


def _fewer_by_quadrature(
    successes: np.ndarray, failures: np.ndarray, a: np.ndarray, b: np.ndarray
) -> np.ndarray:
    """Return the same, as the chance that Beta(a, b) lies below Beta(successes, failures).

    The log odds of the narrower of the two are nearly normal, so Gauss-Hermite nodes suit them.
    """
    is_narrower = 1 / a + 1 / b < 1 / successes + 1 / failures
    # If Beta(a, b) is the narrower, 1 less each of them changes their order.
    first, second, *wider = np.where(
        is_narrower, [b, a, failures, successes], [successes, failures, a, b]
    )[..., None]
    log_odds = np.log(first / second) + np.sqrt(1 / first + 1 / second) * _NODES
    log_density = first * log_expit(log_odds) + second * log_expit(-log_odds)
    weights = softmax(log_density + np.square(_NODES) / 2 + np.log(_NODE_WEIGHTS), axis=-1)
    return (weights * betainc(*wider, expit(log_odds))).sum(axis=-1)
