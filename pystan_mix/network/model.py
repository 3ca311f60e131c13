"""The network and its likelihood in NumPy: what the Stan programs are checked against."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pystan_mix import theory
from pystan_mix.families import normal
from pystan_mix.network.priors import Laplace, Uniform
from pystan_mix.settings import check_choice, check_count, check_fraction, check_positive

ACTIVATIONS = ("tanh", "squared_relu")
SCALARS = ("variation", "gain", "noise")
# Each learned scalar is log-normal, on the scale of the standardised target.
PRIOR_MEDIANS = (3.0, 3.0, 0.5)
PRIOR_LOG_SD = 1.5
# Numbers in a temporary array: small enough to stay in the second-level cache.
_BLOCK = 2**16


def auto_gain_ceiling(n_inputs: int) -> float:
    """Return what `gain_ceiling="auto"` means. Under the prior, w.x shrinks as 1 / sqrt(d)."""
    return 20 * float(np.sqrt(n_inputs))


def activate(activation: str, inner: np.ndarray) -> np.ndarray:
    """Return psi(inner)."""
    return np.tanh(inner) if activation == "tanh" else np.square(np.maximum(inner, 0))


def outer_signs(activation: str, n_neurons: int) -> np.ndarray:
    """Return the signs of c_k. Unless psi is odd, the second half is negative (Remark 3)."""
    return np.ones(n_neurons) if activation == "tanh" else np.repeat([1.0, -1.0], n_neurons // 2)


def evaluate(
    activation: str,
    X: np.ndarray,
    weights: np.ndarray,
    variation: Any,
    gain: Any,
    precision: type = float,
) -> np.ndarray:
    """Return f, McDonald & Barron (1), of shape (..., n) for weights of shape (..., K, d).

    `variation` and `gain` broadcast against the leading axes. `precision` is that of the sums.

    BLAS orders a row's sums by the row's place in the block, so other rows can change its last
    digits. A sum of m terms errs by at most m eps / 2 times the sum of their sizes (Higham 2002,
    section 3.1). So for tanh, with |x| <= 1 and w in the ball, two values of one row differ by at
    most about eps * variation * (gain * d + K).
    """
    *leading, K, d = weights.shape
    stacked = weights.reshape(-1, K, d)
    gains = np.broadcast_to(gain, leading).reshape(-1, 1, 1)
    signs: np.ndarray = outer_signs(activation, K).astype(precision)
    n = len(X)
    rows = max(1, min(n, 256, _BLOCK // K))
    X = X.astype(precision, copy=False)
    values = np.empty((len(stacked), n))
    draws = max(1, _BLOCK // (K * rows))
    memory = np.empty(draws * K * rows, precision)  # reused: fresh pages cost as much as the sums
    for first in range(0, len(stacked), draws):
        some = slice(first, first + draws)
        scaled = (gains[some] * stacked[some]).reshape(-1, d).astype(precision, copy=False)
        for top in range(0, n, rows):
            block = X[top : top + rows].T
            room = memory[: len(scaled) * block.shape[1]].reshape(len(scaled), -1)
            inner = np.matmul(scaled, block, out=room).reshape(-1, K, block.shape[1])
            if activation == "tanh":
                np.tanh(inner, out=inner)
            else:
                np.square(np.maximum(inner, 0, out=inner), out=inner)
            values[some, top : top + rows] = signs @ inner
    return np.asarray(variation)[..., None] / K * values.reshape(*leading, n)


def root_of(X: np.ndarray) -> np.ndarray:
    """Return orthogonal rows A with A'A = X'X, the longest first."""
    _, singular, right = np.linalg.svd(X, full_matrices=False)
    rank = max(1, int((singular > 1e-10 * singular[0]).sum()))
    root = singular[:rank, None] * right[:rank]
    return root * np.where(root[:, :1] < 0, -1, 1)


def _check_size(name: str, value: Any, *words: str) -> None:
    check_positive(name, value, *words)
    if value not in words and not 1e-30 <= value <= 1e30:
        raise ValueError(
            f"{name}={value!r} would overflow the arithmetic. Keep it between 1e-30 and 1e30, "
            "rescaling y if need be."
        )


@dataclass(frozen=True, eq=False)
class Network:
    """A posterior to sample: the data, the model's settings and those of its coupling.

    Throughout the package `scalars` is an array whose last axis is (variation, gain, noise).
    """

    X: np.ndarray  # (n, d), with the intercept
    y: np.ndarray
    n_neurons: int
    activation: str = "tanh"
    variation: float | str = 1.0
    gain: float | str = 1.0
    noise: float | str = 1.0
    rho: float | str = "certified"
    restrict: float | None = None
    kernel: str = "auto"
    gain_ceiling: float | None = None  # the prior of a learned gain has a factor exp(-(gain / it)²)
    prior_medians: Sequence[float] = PRIOR_MEDIANS
    prior_log_sd: float = PRIOR_LOG_SD
    laplace: bool = False
    bent: bool = False  # how it is sampled, and not its law: see squeeze.py

    def __post_init__(self) -> None:
        check_count("n_neurons", self.n_neurons)
        check_choice("activation", self.activation, *ACTIVATIONS)
        if self.activation != "tanh" and self.n_neurons % 2:
            raise ValueError(
                f"n_neurons={self.n_neurons} is odd, but {self.activation} needs as many negative "
                f"neurons as positive ones. Use an even number, such as {self.n_neurons + 1}."
            )
        for name in SCALARS:
            _check_size(name, getattr(self, name), "learn")
        _check_size("rho", self.rho, "certified")
        if self.gain_ceiling is not None:
            _check_size("gain_ceiling", self.gain_ceiling, "auto")
        if np.shape(self.prior_medians) != (3,):
            raise ValueError(
                f"prior_medians={self.prior_medians!r} is not allowed: use 'auto', or three "
                "numbers, for the variation, the gain and the noise."
            )
        for median in self.prior_medians:
            _check_size("prior_medians", median)
        _check_size("prior_log_sd", self.prior_log_sd)
        if self.restrict is not None:
            check_fraction("restrict", self.restrict)
            if self.laplace:
                raise ValueError(
                    "restrict needs the weights in the ball, and prior='laplace' lets them leave "
                    "it. Leave restrict out, or use prior='uniform'."
                )
        check_choice("kernel", self.kernel, "auto", "single", "double", "stan")

    @property
    def couples(self) -> bool:
        """Whether some rho is proved to make w | xi log-concave, which takes a bound on f."""
        return not self.laplace or self.activation == "tanh"

    @property
    def trend_moves_with_weights(self) -> bool:
        """Whether it has a trend on which rho does not depend. The two are then jointly concave."""
        return False

    @cached_property
    def prior(self) -> Uniform:
        """That of each neuron's weights."""
        return (Laplace if self.laplace else Uniform)(self.X.shape[1], self.bent)

    def activation_bounds(self, gain: np.ndarray) -> theory.ActivationBounds:
        """Return the bounds on psi over all that the prior lets it reach."""
        whole_line = np.full_like(gain, 1e3)  # tanh is 1 there, to rounding
        return theory.activation_bounds(self.activation, whole_line if self.laplace else gain)

    @property
    def shape(self) -> tuple[int, int]:
        """(K, d), the shape of one draw of the weights."""
        return self.n_neurons, self.X.shape[1]

    @cached_property
    def learned(self) -> np.ndarray:
        """Which of the scalars are learned."""
        return np.array([isinstance(getattr(self, name), str) for name in SCALARS])

    @cached_property
    def centre(self) -> np.ndarray:
        """Each scalar's value if it is fixed, and its prior median if it is learned."""
        pairs = zip((getattr(self, name) for name in SCALARS), self.prior_medians, strict=True)
        return np.array([median if value == "learn" else value for value, median in pairs], float)

    @cached_property
    def signs(self) -> np.ndarray:
        """The signs of the outer weights."""
        return outer_signs(self.activation, self.n_neurons)

    @cached_property
    def y_max(self) -> float:
        """The largest absolute target."""
        return float(np.abs(self.y).max())

    @cached_property
    def root(self) -> np.ndarray:
        """A = U'X, of shape (rank, d), where U is an orthonormal basis of the columns of X.

        The reduced state U'xi_k is Normal(A w_k, 1 / rho), and X'xi_k = A'(U'xi_k). The rest of
        xi is noise that the weights never see. The first row is the leading direction.
        """
        return root_of(self.X)

    @cached_property
    def gram_max(self) -> float:
        """The largest eigenvalue of X'X."""
        return float(self.root[0] @ self.root[0])

    @property
    def gain_penalty(self) -> float:
        """One over the ceiling of a learned gain, or 0 if there is none."""
        return 1 / self.gain_ceiling if self.gain_ceiling and self.learned[1] else 0.0

    def given(self, scalars: np.ndarray) -> dict[str, np.ndarray]:
        """Return the family's own parameters."""
        return {"noise": scalars[..., 2]}

    def latent(self, X: np.ndarray, weights: np.ndarray, scalars: np.ndarray) -> np.ndarray:
        """Return f, (output, ..., row), for weights (..., neuron, d)."""
        return evaluate(self.activation, X, weights, scalars[..., 0], scalars[..., 1])[None]

    def moved(self, scalars: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Return the scalars after a step on the scale where their prior is normal."""
        return scalars * np.exp(step)

    def slice_directions(self, trend: bool = True) -> list[np.ndarray]:
        """Return the steps along which the scalars are updated, given the weights."""
        directions = list(np.eye(len(self.centre))[self.learned])
        if self.learned[:2].all():
            # The data fix variation * gain (times gain, for the square) far better than either.
            ridge = [-1.0 if self.activation == "tanh" else -2.0, 1.0]
            directions.append(np.r_[ridge, np.zeros(len(self.centre) - 2)])
        return directions

    def to_free(self, scalars: np.ndarray) -> np.ndarray:
        """Return the scalars as Stan samples them."""
        return self._along_ridge(np.log(scalars), 1)

    def from_free(self, free: np.ndarray) -> np.ndarray:
        """Undo `to_free`, from (draw, learned scalar) values."""
        scalars = np.tile(self.centre, (len(free), 1))
        scalars[:, self.learned] = np.exp(self._along_ridge(free, -1, self.learned))
        return scalars

    @property
    def _ridges(self) -> int:
        """How many networks have their size sampled in place of their variation."""
        return int(self.bent)

    def _along_ridge(self, logs: np.ndarray, sign: int, held: Any = slice(None)) -> np.ndarray:
        """Add the log size of psi to each log variation, as in `stan/ridge.stanfunctions`.

        The last axis of `logs` has the scalars that `held` picks.
        """
        moved, places = logs.copy(), np.arange(len(self.learned))[held].tolist()
        for first in range(0, 2 * self._ridges, 2):
            if self.learned[first : first + 2].all():
                log_gain = logs[..., (at := places.index(first)) + 1]
                saturating = -np.logaddexp(0, -2 * log_gain - np.log(self._inner_variance)) / 2
                moved[..., at] += sign * (saturating if self.activation == "tanh" else 2 * log_gain)
        return moved

    @cached_property
    def _inner_variance(self) -> float:
        n, d = self.X.shape
        return theory.ball_variance(d) * float(np.square(self.X).sum()) / n

    def precisions(self, scalars: np.ndarray) -> np.ndarray:
        """Return roughly the precision of each free scalar, given all else."""
        signal = self.y @ self.y / scalars[2] ** 2
        return np.array([signal, signal, 2 * len(self.y)]) + 1

    def fixed_at(self, scalars: np.ndarray) -> "Network":
        """Return the model in which nothing but the weights is learned."""
        return replace(self, **dict(zip(SCALARS, scalars.tolist(), strict=True)))

    def log_fit(self, g: np.ndarray, scalars: np.ndarray) -> float:
        """Return the log-likelihood when the network's values at the rows are `g`."""
        residual = self.y - g
        return normal.log_likelihood(residual @ residual / scalars[2] ** 2, len(g), scalars[2])

    def row_derivatives(self, g: np.ndarray, scalars: np.ndarray) -> tuple[np.ndarray, Any]:
        """Return its slope in each of those values, and minus its second derivative."""
        return (self.y - g) / scalars[2] ** 2, np.full(len(g), scalars[2] ** -2)

    def slope_precision(self, scalars: np.ndarray) -> np.ndarray:
        """Return the multiple of X'X that is the likelihood's precision, if all neurons move alike.

        It takes psi at a typical slope, so it is a guide for tuning and not a bound.
        """
        variation, gain, noise = np.moveaxis(scalars, -1, 0)
        slope = gain if self.activation == "tanh" else gain**2 / 2
        return (variation * slope / noise) ** 2 / self.n_neurons

    def certified_rho(self, scalars: np.ndarray) -> np.ndarray:
        """Return the least rho that is proved to make w | xi log-concave."""
        if self.laplace:  # Theorem 5's β C |c_k| R² a2, with tanh bounded on the whole line
            variation, gain, noise = np.moveaxis(scalars, -1, 0)
            a0, _, a2 = self.activation_bounds(gain)
            residual = self.y_max + a0 * variation
            return np.asarray(residual / noise**2 * variation / self.n_neurons * gain**2 * a2)
        rho = theory.certified_rho(
            y_max=self.y_max,
            n_neurons=self.n_neurons,
            variation=scalars[..., 0],
            gain=scalars[..., 1],
            noise=scalars[..., 2],
            activation=self.activation,
        )
        return np.asarray(rho) * (theory.restriction_f2(self.restrict) if self.restrict else 1)

    def rho_at(self, scalars: np.ndarray) -> np.ndarray:
        """Return the precision of xi given w."""
        if self.rho == "certified":
            return self.certified_rho(scalars)
        return np.full(scalars.shape[:-1], float(self.rho))

    def relaxation_steps(self, rho: float) -> float:
        """Return the predicted plain Gibbs steps for one neuron to forget its state."""
        d = self.shape[1]
        return float(theory.relaxation_steps(rho=rho, gram_max=self.gram_max, n_inputs=d))

    def draw_scalars(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return `count` scattered starting values, (count, 3)."""
        scalars = self.centre * np.exp(0.5 * rng.normal(size=(count, 3)) * self.learned)
        if self.learned[2]:  # an untrained network explains nothing
            scalars[:, 2] = np.maximum(scalars[:, 2], np.sqrt(np.mean(self.y**2)))
        return scalars

    def log_likelihood(self, weights: np.ndarray, scalars: np.ndarray) -> np.ndarray:
        """Return log Normal(y | f(X), noise) for weights (..., K, d) and scalars (..., 3)."""
        variation, gain, noise = np.moveaxis(scalars, -1, 0)
        squares = np.zeros(weights.shape[:-2])
        for top in range(0, len(self.y), 256):
            rows = slice(top, top + 256)
            f = evaluate(self.activation, self.X[rows], weights, variation, gain)
            squares += np.square(self.y[rows] - f).sum(axis=-1)
        return normal.log_likelihood(squares / noise**2, len(self.y), noise)

    def log_posterior(self, weights: np.ndarray, scalars: np.ndarray) -> np.ndarray:
        """Return the log density of the weights and the log scalars, up to a constant."""
        priors = self.prior.log_density(weights) + self.log_scalar_prior(scalars)
        return self.log_likelihood(weights, scalars) + priors

    def log_scalar_prior(self, scalars: np.ndarray) -> np.ndarray:
        """Return the log prior of the logarithms of the learned scalars, up to a constant."""
        log_normal = -0.5 * np.square(np.log(scalars / self.centre) / self.prior_log_sd).sum(
            axis=-1
        )
        return log_normal - np.square(self.gain_penalty * scalars[..., 1])
