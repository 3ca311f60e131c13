"""`direct.stan` and `conditional.stan`, in which the paper's whole model is one fused kernel."""

import numpy as np

from pystan_mix.engine.build import Program, kernel_program
from pystan_mix.engine.stan import Data
from pystan_mix.network.program import (
    SLOWDOWN,
    TOLERANCE,
    Condition,
    Launch,
    NetworkProgram,
    Position,
)


class PaperProgram(NetworkProgram):
    """Its scalars are the variation, the gain and the noise."""

    takes_copies = True

    @property
    def direct(self) -> Program:
        return kernel_program("direct", self.network.kernel)

    @property
    def conditional(self) -> Program:
        return kernel_program("conditional", self.network.kernel)

    def direct_data(self) -> Data:
        network = self.network
        return self.conditional_data(with_trend=False) | Data.of(
            learn=network.learned,
            centre=network.centre,
            prior_log_sd=network.prior_log_sd,
            gain_penalty=network.gain_penalty,
            last_power=1.0,
        )

    def conditional_data(self, with_trend: bool) -> Data:
        network = self.network
        return self._network_data() | Data.of(y=network.y, tolerance=TOLERANCE[network.kernel])

    def conditional_launch(self, condition: Condition, at: Position, with_trend: bool) -> Launch:
        variation, gain, noise = condition.scalars.T
        data = Data.of(
            copies=len(condition.rho),
            variation=variation,
            gain=gain,
            noise=noise,
            rho=condition.rho,
            Xt_xi=condition.xi @ self.network.root,
            directions=at.squeezes.shape[1],
            squeeze=at.squeezes,
        )
        return Launch(data, {"u": at.u})

    def to_free(self, scalars: np.ndarray) -> np.ndarray:
        return self._free_logs(scalars)

    def from_free(self, free: np.ndarray) -> np.ndarray:
        return self._positive_of(free)

    def scalar_start(self, scalars: np.ndarray) -> dict[str, np.ndarray]:
        return {"log_scalars": self.to_free(scalars)[self.network.learned]}

    def draw_scalars(self, rng: np.random.Generator, count: int) -> np.ndarray:
        network = self.network
        scalars = network.centre * np.exp(0.5 * rng.normal(size=(count, 3)) * network.learned)
        if network.model.learns_noise:  # an untrained network explains nothing
            scalars[:, 2] = np.maximum(scalars[:, 2], np.sqrt(np.mean(network.y**2)))
        return scalars

    def precisions(self, scalars: np.ndarray) -> np.ndarray:
        y = self.network.y
        signal = y @ y / scalars[2] ** 2
        return np.array([signal, signal, 2 * len(y)]) + 1

    def slope_precision(self, scalars: np.ndarray) -> np.ndarray:
        variation = scalars[..., 0]
        noise = scalars[..., 2]
        return (variation * self._typical_slope(scalars) / noise) ** 2 / self.network.n_neurons

    def leapfrog_work(self, scalars: np.ndarray | None = None) -> float:
        kernel = self.network.kernel
        if kernel == "auto" and scalars is not None and self._needs_double(*scalars):
            kernel = "double"
        return 3e-6 + self._weights_work() + SLOWDOWN[kernel] * self._sweep_work()

    def _needs_double(self, variation: float, gain: float, noise: float) -> bool:
        """As `single_precision_error` of `stan/tuned/kernel.hpp` decides it."""
        network = self.network
        if network.activation == "tanh":
            of_weights = min(gain, 2 * np.sqrt(gain)) / np.sqrt(network.n_neurons)
            size = (min(gain, 1) + of_weights) / 3
        else:
            size = 2 * gain**2
        error = np.finfo(np.float32).eps * variation * size * np.sqrt(len(network.y)) / noise
        return float(error) >= TOLERANCE["auto"]
