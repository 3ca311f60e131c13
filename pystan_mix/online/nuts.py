"""Particles under the uniform prior, moved by NUTS through `direct.stan`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pystan_mix.engine import stan
from pystan_mix.engine.runner import Runner
from pystan_mix.engine.stan import Data, Tuning
from pystan_mix.network.ball import draw_uniform, to_ball, to_free
from pystan_mix.network.model import Network
from pystan_mix.network.paper_program import PaperProgram
from pystan_mix.online.cloud import NOISE
from pystan_mix.online.sequence import State

# This is below Stan's 0.8, since resampling repairs a rejection.
_TARGET_ACCEPTANCE = 0.75
# The step size adapts between moves: its logarithm changes by this times the miss in acceptance.
_ADAPTATION_RATE = 1.5
# The metric of each coordinate of z, which is its variance under the prior.
_WEIGHT_METRIC = 2.0
# Along the stiffest direction of z, the scalars move at this share of its speed, squared.
_SCALAR_PACE = 0.25


class _Geometry(NamedTuple):
    """A rough picture of the posterior, by which NUTS is tuned."""

    stiffness: float  # the largest curvature in z, the free coordinates of the weights
    scalar_metric: np.ndarray  # for the logarithm of each scalar, to match


@dataclass(frozen=True, eq=False)
class NutsMoves:
    """`Moves` in which every particle of a group is a chain of one CmdStan process."""

    network: Network
    transitions: int
    max_depth: int

    def draw_prior(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return draw_uniform(rng, (count, *self.network.shape))

    def move(
        self, runner: Runner, rng: np.random.Generator, group: State, rows: int, power: float
    ) -> State:
        learned = self.network.learned
        K, d = self.network.shape
        n_free = K * (d + 1)  # Each neuron's z has one coordinate more than its weights.
        scalars = group["scalars"].copy()
        free = to_free(rng, group["weights"])
        starts = [
            {"u": z, "log_scalars": log_scalars}
            for z, log_scalars in zip(free, np.log(scalars[:, learned]), strict=True)
        ]
        geometry = self._geometry(group["scalars"], rows)
        metric = np.r_[np.full(n_free, _WEIGHT_METRIC), geometry.scalar_metric[learned]]
        step_size = float(group["step_size"] / np.sqrt(geometry.stiffness))
        runs = stan.sample_each(
            runner,
            PaperProgram(self.network).direct.executable(),
            self._data(rows, power),
            starts,
            Tuning(step_size, metric, self.max_depth),
            rng,
            draws=self.transitions,
        )

        last_draws = np.array([run.values[-1] for run in runs])
        scalars[:, learned] = np.exp(last_draws[:, n_free:])
        acceptance = np.mean([run.statistics["acceptance_rate"][-1] for run in runs])
        step_factor = np.exp(_ADAPTATION_RATE * (acceptance - _TARGET_ACCEPTANCE))
        return {
            "weights": to_ball(stan.unflatten(last_draws[:, :n_free], (K, d + 1))),
            "scalars": scalars,
            "step_size": group["step_size"] * step_factor,
        }

    def _geometry(self, scalars: np.ndarray, rows: int) -> _Geometry:
        """Work it out from the model, since a group is too small to show it by its spread.

        Dividing the step size by the root of the stiffness lets one adapted factor follow the
        posterior as it narrows.
        """
        network = self.network
        K, d = network.shape
        typical = np.exp(np.log(scalars).mean(axis=0))
        # The prior's kinks at z = 0 limit the step as a curvature of this size would.
        prior_curvature = 2 * np.sqrt(K * (d + 1))
        slope_precision = float(PaperProgram(network).slope_precision(typical))
        stiffness = prior_curvature + 2 * rows * slope_precision / (d + 1) ** 2

        # The rows inform the variation and the gain through the signal, and the noise by their
        # number.
        signal = np.square(network.y[:rows]).sum() / typical[NOISE] ** 2
        scalar_precision = np.array([signal, signal, 2 * rows]) + network.prior_log_sd**-2
        return _Geometry(stiffness, _SCALAR_PACE * stiffness / scalar_precision)

    def _data(self, rows: int, power: float) -> Data:
        """Return the data for the first `rows`, with the last of them raised to `power`."""
        program = PaperProgram(self.network.first_rows(rows))
        return program.direct_data() | Data.of(last_power=power, directions=0, squeeze=[])
