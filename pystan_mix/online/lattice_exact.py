"""The lattice prior's posteriors, exactly, by listing every network."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, combinations_with_replacement

import numpy as np

from pystan_mix import theory
from pystan_mix.engine.runner import Runner
from pystan_mix.network.model import Network
from pystan_mix.network.neurons import activate
from pystan_mix.online.cloud import Cloud, State
from pystan_mix.online.forecasts import log_likelihood, moments, normalise

MAX_SUPPORT = 10**6  # networks, all of which every row visits
_MOST_COORDINATES = 5 * 10**7  # 400 MB


def can_enumerate(n_neurons: int, n_inputs: int, resolution: int) -> bool:
    """Tell whether the prior has at most `MAX_SUPPORT` points, and its neurons fit in memory."""
    if n_neurons > 20 or 2 * n_inputs * resolution > MAX_SUPPORT:  # quick, and implied
        return False
    points = theory.lattice_count(n_inputs, resolution)
    return points**n_neurons <= MAX_SUPPORT and points * n_inputs <= _MOST_COORDINATES


@dataclass(frozen=True, eq=False)
class Enumeration:
    """A `PosteriorSequence` whose state has the axes (variation, network).

    Neurons of one sign are interchangeable, so each multiset of them is listed once, with its
    multiplicity. Saved fits depend on the order of the list, which is lexicographic.
    """

    networks: Sequence[Network]  # one for each value of V, with every scalar fixed
    resolution: int

    def start(self) -> State:
        log_prior = np.tile(self._listing[2], (len(self.networks), 1))
        return {
            "log_weights": log_prior,
            "summed_weights": np.exp(log_prior) / len(log_prior),  # over n, jointly with V
            "log_evidence": np.zeros(len(log_prior)),
        }

    def advance(
        self, runner: Runner, state: State, first: int, last: int
    ) -> tuple[State, np.ndarray, np.ndarray]:
        log_weights, evidence = state["log_weights"].copy(), state["log_evidence"].copy()
        summed, shares = state["summed_weights"].copy(), np.exp(log_weights)
        X, y = self.networks[0].X, self.networks[0].y
        records = np.empty((6, last - first, len(self.networks), 1))
        for row in range(first, last):
            unit = self._unit_values(X[row : row + 1])[0]
            for index, network in enumerate(self.networks):
                f, noise = network.centre[0] * unit, network.centre[2]
                forecast = moments(y[row], f, noise, shares[index])
                gains = log_likelihood(y[row], f, noise)
                log_weights[index], density = normalise(log_weights[index] + gains)
                evidence[index] += density
                records[:, row - first, index, 0] = density, *forecast, evidence[index]
            shares = np.exp(log_weights)
            summed += np.exp(normalise(evidence)[0])[:, None] * shares
        state = {"log_weights": log_weights, "summed_weights": summed, "log_evidence": evidence}
        return state, records[:-1], records[-1]

    def cloud(
        self, state: State, variation_shares: np.ndarray, average: str, most: int | None = None
    ) -> Cloud:
        shares = state["summed_weights"]
        if average == "last":
            shares = np.exp(state["log_weights"]) * variation_shares[-1][:, None]
        shares = shares / shares.sum()
        variation, listed = np.nonzero(shares)
        scalars = np.array([network.centre for network in self.networks])[variation]
        points, members, _ = self._listing
        return Cloud(
            shares[variation, listed],
            scalars,
            lambda X: self._unit_values(X)[:, listed] * scalars[:, 0],
            lambda some: points[members[:, listed[some]].T],
        )

    @cached_property
    def _listing(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        network = self.networks[0]
        return _list_networks(*network.shape, self.resolution, network.activation == "tanh")

    def _unit_values(self, X: np.ndarray) -> np.ndarray:
        """Return f / V, (row, network)."""
        network, (points, members, _) = self.networks[0], self._listing
        neurons = activate(network.activation, network.centre[1] * X @ points.T)
        total = np.zeros((len(X), members.shape[1]))
        for sign, member in zip(network.signs, members, strict=True):
            total += sign * neurons.take(member, axis=1)
        return total / network.n_neurons


@lru_cache(maxsize=1)  # a stream of single rows asks for the same list each time
def _list_networks(
    K: int, d: int, resolution: int, odd: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the lattice, each network's points in it as (K, network), and its log prior."""
    points, size = theory.lattice_points(d, resolution), K if odd else K // 2
    multisets = combinations_with_replacement(range(len(points)), size)
    members = np.fromiter(chain.from_iterable(multisets), dtype=int).reshape(-1, size).T
    # The orderings number size! / Π repeats!, and the j-th copy of a point contributes the j.
    log_prior, copy = np.zeros(members.shape[1]), np.ones(members.shape[1])
    for k in range(1, size):
        copy = np.where(members[k] == members[k - 1], copy + 1, 1)
        log_prior += np.log((k + 1) / copy)
    if not odd:
        positive, negative = np.indices((len(log_prior),) * 2).reshape(2, -1)
        members = np.concatenate([members[:, positive], members[:, negative]])
        log_prior = log_prior[positive] + log_prior[negative]
    return points, np.ascontiguousarray(members), log_prior - K * np.log(len(points))
