"""The lattice prior's posteriors, exactly, by listing every network."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, combinations_with_replacement
from typing import NamedTuple

import numpy as np

from pystan_mix import theory
from pystan_mix.engine.runner import Runner
from pystan_mix.network.model import Network
from pystan_mix.network.neurons import activate
from pystan_mix.online.cloud import GAIN, NOISE, VARIATION, Cloud
from pystan_mix.online.forecasts import (
    FORECAST_FIELDS,
    Forecast,
    log_likelihood,
    moments,
    normalise,
)
from pystan_mix.online.sequence import Advanced, State

# Every row visits every network, so their number is limited.
MAX_SUPPORT = 10**6
# So many coordinates of the lattice's points take 400 MB.
_MOST_COORDINATES = 5 * 10**7
# Even with two points for each neuron, more neurons would be past `MAX_SUPPORT`.
_MOST_NEURONS = 20


def can_enumerate(n_neurons: int, n_inputs: int, resolution: int) -> bool:
    """Tell whether the prior has at most `MAX_SUPPORT` points, and its neurons fit in memory."""
    # The full test implies this one, which spares the counting of a huge lattice.
    points_on_axes = 2 * n_inputs * resolution
    if n_neurons > _MOST_NEURONS or points_on_axes > MAX_SUPPORT:
        return False
    n_points = theory.lattice_count(n_inputs, resolution)
    return n_points**n_neurons <= MAX_SUPPORT and n_points * n_inputs <= _MOST_COORDINATES


class _Listing(NamedTuple):
    """Every network of a lattice."""

    points: np.ndarray  # (point, d): the weights that one neuron may have
    neuron_points: np.ndarray  # (K, network): the index of each neuron's point
    log_prior: np.ndarray  # (network,)


@dataclass(frozen=True, eq=False)
class Enumeration:
    """A `PosteriorSequence` whose state has the axes (variation, network).

    Neurons of one sign are interchangeable, so each multiset of them is listed once, with its
    multiplicity. Saved fits depend on the order of the list, which is lexicographic.
    """

    networks: Sequence[Network]  # one for each value of V, with every scalar fixed
    resolution: int

    def start(self) -> State:
        n_variations = len(self.networks)
        log_prior = np.tile(self._listing.log_prior, (n_variations, 1))
        return {
            "log_weights": log_prior,
            # The Cesàro average needs the sum over n of p_n, which is joint with V.
            "summed_weights": np.exp(log_prior) / n_variations,
            "log_evidence": np.zeros(n_variations),
        }

    def advance(self, runner: Runner, state: State, first: int, last: int) -> Advanced:
        log_weights = state["log_weights"].copy()
        summed_weights = state["summed_weights"].copy()
        log_evidence = state["log_evidence"].copy()
        shares = np.exp(log_weights)
        X = self.networks[0].X
        y = self.networks[0].y
        # An exact sequence counts as one group.
        shape = (last - first, len(self.networks), 1)
        forecasts = np.empty((FORECAST_FIELDS, *shape))
        evidence_by_row = np.empty(shape)
        for row in range(first, last):
            unit_f = self._unit_values(X[row : row + 1])[0]
            for index, network in enumerate(self.networks):
                f = network.centre[VARIATION] * unit_f
                noise = network.centre[NOISE]
                expected = moments(y[row], f, noise, shares[index])
                log_joint = log_weights[index] + log_likelihood(y[row], f, noise)
                log_weights[index], log_density = normalise(log_joint)
                log_evidence[index] += log_density
                forecasts[:, row - first, index, 0] = Forecast(log_density, *expected)
            evidence_by_row[row - first, :, 0] = log_evidence
            shares = np.exp(log_weights)
            log_variation_shares, _ = normalise(log_evidence)
            summed_weights += np.exp(log_variation_shares)[:, None] * shares
        state = {
            "log_weights": log_weights,
            "summed_weights": summed_weights,
            "log_evidence": log_evidence,
        }
        return Advanced(state, Forecast(*forecasts), evidence_by_row)

    def cloud(
        self, state: State, variation_shares: np.ndarray, average: str, most: int | None = None
    ) -> Cloud:
        if average == "last":
            shares = np.exp(state["log_weights"]) * variation_shares[-1][:, None]
        else:
            shares = state["summed_weights"]
        shares = shares / shares.sum()
        variation_index, network_index = np.nonzero(shares)
        scalars = np.array([network.centre for network in self.networks])[variation_index]
        listing = self._listing

        def values(X: np.ndarray) -> np.ndarray:
            return self._unit_values(X)[:, network_index] * scalars[:, VARIATION]

        def weights(indices: np.ndarray) -> np.ndarray:
            return listing.points[listing.neuron_points[:, network_index[indices]].T]

        return Cloud(shares[variation_index, network_index], scalars, values, weights)

    @cached_property
    def _listing(self) -> _Listing:
        network = self.networks[0]
        K, d = network.shape
        return _list_networks(K, d, self.resolution, one_sign=network.activation == "tanh")

    def _unit_values(self, X: np.ndarray) -> np.ndarray:
        """Return f / V, (row, network)."""
        network = self.networks[0]
        listing = self._listing
        at_points = activate(network.activation, network.centre[GAIN] * X @ listing.points.T)
        total = np.zeros((len(X), len(listing.log_prior)))
        for sign, point_index in zip(network.signs, listing.neuron_points, strict=True):
            total += sign * at_points.take(point_index, axis=1)
        return total / network.n_neurons


# A stream of single rows asks for the same list each time.
@lru_cache(maxsize=1)
def _list_networks(K: int, d: int, resolution: int, *, one_sign: bool) -> _Listing:
    """List the networks of K neurons. Unless they have `one_sign`, half of them are negative."""
    points = theory.lattice_points(d, resolution)
    n_alike = K if one_sign else K // 2
    multisets = combinations_with_replacement(range(len(points)), n_alike)
    flat = np.fromiter(chain.from_iterable(multisets), dtype=int)
    neuron_points = flat.reshape(-1, n_alike).T
    log_orderings = _log_orderings(neuron_points)
    if not one_sign:
        # Each multiset of positive neurons goes with each multiset of negative ones.
        n_multisets = len(log_orderings)
        positive, negative = np.indices((n_multisets, n_multisets)).reshape(2, -1)
        neuron_points = np.concatenate([neuron_points[:, positive], neuron_points[:, negative]])
        log_orderings = log_orderings[positive] + log_orderings[negative]
    log_prior = log_orderings - K * np.log(len(points))
    return _Listing(points, np.ascontiguousarray(neuron_points), log_prior)


def _log_orderings(multisets: np.ndarray) -> np.ndarray:
    """Return the log of the number of orderings of each sorted column, size! / Π repeats!."""
    size, n_multisets = multisets.shape
    log_orderings = np.zeros(n_multisets)
    # The j-th copy of a point contributes the factor j of its repeats' factorial.
    copy_number = np.ones(n_multisets)
    for k in range(1, size):
        copy_number = np.where(multisets[k] == multisets[k - 1], copy_number + 1, 1)
        log_orderings += np.log((k + 1) / copy_number)
    return log_orderings
