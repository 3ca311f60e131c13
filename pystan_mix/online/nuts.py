"""Particles under the uniform prior, moved by NUTS through `direct.stan`."""

from dataclasses import dataclass

import numpy as np

from pystan_mix.engine import stan
from pystan_mix.engine.runner import Runner
from pystan_mix.engine.stan import Data, Tuning
from pystan_mix.network.ball import draw_uniform, to_ball, to_free
from pystan_mix.network.model import Network
from pystan_mix.network.paper_program import PaperProgram
from pystan_mix.online.cloud import State

_TARGET_ACCEPTANCE = 0.75  # below Stan's 0.8, since resampling repairs a rejection
# Along the stiffest direction of z, the scalars move at this share of its speed, squared.
_SCALAR_PACE = 0.25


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
        network, learned = self.network, self.network.learned
        K, d = network.shape
        free, scalars = to_free(rng, group["weights"]), group["scalars"].copy()
        starts = [
            {"u": z, "log_scalars": logs}
            for z, logs in zip(free, np.log(scalars[:, learned]), strict=True)
        ]
        stiffness, scalar_metric = self._geometry(group["scalars"], rows)
        metric = np.r_[np.full(K * (d + 1), 2.0), scalar_metric[learned]]
        runs = stan.sample_each(
            runner,
            PaperProgram(network).direct.executable(),
            self._data(rows, power),
            starts,
            Tuning(float(group["step_size"] / np.sqrt(stiffness)), metric, self.max_depth),
            rng,
            draws=self.transitions,
        )
        values = np.array([run.values[-1] for run in runs])
        scalars[:, learned] = np.exp(values[:, K * (d + 1) :])
        miss = np.mean([run.statistics["acceptance_rate"][-1] for run in runs]) - _TARGET_ACCEPTANCE
        return {
            "weights": to_ball(stan.unflatten(values[:, : K * (d + 1)], (K, d + 1))),
            "scalars": scalars,
            "step_size": group["step_size"] * np.exp(1.5 * miss),
        }

    def _geometry(self, scalars: np.ndarray, rows: int) -> tuple[float, np.ndarray]:
        """Return roughly the largest curvature in z, and a metric for the scalars to match.

        Dividing the step size by the root of the first lets one adapted factor follow the
        posterior as it narrows. A group is too small to estimate either from its spread.
        """
        network = self.network
        K, d = network.shape
        typical = np.exp(np.log(scalars).mean(axis=0))
        # The prior's kinks at z = 0 limit the step as a curvature of this size would.
        kinks = 2 * np.sqrt(K * (d + 1))
        stiffness = (
            kinks + 2 * rows * float(PaperProgram(network).slope_precision(typical)) / (d + 1) ** 2
        )
        signal = np.square(network.y[:rows]).sum() / typical[2] ** 2
        precision = np.array([signal, signal, 2 * rows]) + network.prior_log_sd**-2
        return stiffness, _SCALAR_PACE * stiffness / precision

    def _data(self, rows: int, power: float) -> Data:
        """Return the data for the first rows."""
        program = PaperProgram(self.network.first_rows(rows))
        return program.direct_data() | Data.of(last_power=power, directions=0, squeeze=[])
