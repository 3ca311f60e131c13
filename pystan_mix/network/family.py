"""The network under any family, in NumPy: what `network_family.stan` is checked against."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pystan_mix.core.likelihood import Likelihood, Scalars
from pystan_mix.network.guide import Guide, guide_for
from pystan_mix.network.model import Network, evaluate, root_of
from pystan_mix.network.relevance import relevance_prior, screened

# The log noise varies less than y does, and is shrunk: it has no other guard against overfitting.
_NOISE_NETWORK = {"variation_1": (1.0, 1.0), "gain_1": (3.0, 1.0)}


@dataclass(frozen=True, eq=False)
class FamilyNetwork(Network):
    """A network for each latent function, with their neurons one after another in the weights.

    Here `scalars` has the positive ones, in the order of `self.scalars`, and then each function's
    trend. Under the relevance prior a slope is that times its input's relevance.
    """

    likelihood: Likelihood = field(kw_only=True)
    line_sds: np.ndarray = field(kw_only=True)  # (p, output), where p is d or 0
    relevance: bool = field(default=False, kw_only=True)

    @property
    def outputs(self) -> int:
        return self.likelihood.family.outputs

    @property
    def has_noise(self) -> bool:
        return self.likelihood.family.kind == "measurement"

    @property
    def n_relevances(self) -> int:
        return (self.X.shape[1] - 1) * self.relevance

    @property
    def couples(self) -> bool:
        bound = self.likelihood.family.slope_bound(self.y[:1], np.zeros(1))
        return bound is not None and not self.relevance and super().couples

    @property
    def shape(self) -> tuple[int, int]:
        return self.outputs * self.n_neurons, self.X.shape[1]

    @cached_property
    def scalars(self) -> Scalars:
        family, priors, fixed = self.likelihood.family, {}, {"noise": self.noise}
        each = relevance_prior(self.n_relevances)
        for suffix in ["", *(f"_{j}" for j in range(1, self.outputs))]:
            for name, median in zip(("variation", "gain"), self.prior_medians, strict=False):
                # A gain makes up for small relevances, but for the intercept's, which stays 1.
                priors[name + suffix] = (
                    median / (each[0] if name == "gain" else 1),
                    self.prior_log_sd,
                )
                fixed[name + suffix] = "learn" if suffix and family.varying else getattr(self, name)
        priors |= (_NOISE_NETWORK if family.varying else {}) | family.priors()
        if self.has_noise:
            priors["noise"] = self.prior_medians[2], self.prior_log_sd
        if family.varying and len(self.line_sds):  # the second trend's intercept does its work
            fixed["noise"] = self.prior_medians[2]
        priors |= {f"relevance_{i}": each for i in range(self.n_relevances)}
        return Scalars.of(priors, fixed)

    @cached_property
    def learned(self) -> np.ndarray:
        return np.r_[self.scalars.learned, np.ones(self.line_sds.size, bool)]

    @cached_property
    def centre(self) -> np.ndarray:
        return np.r_[self.scalars.centre, np.zeros(self.line_sds.size)]

    def split(self, scalars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the positive scalars, and the trends as (..., output, p)."""
        count = len(self.scalars.names)
        return scalars[..., :count], scalars[..., count:].reshape(
            *scalars.shape[:-1], *self.line_sds.T.shape
        )

    def given(self, scalars: np.ndarray) -> dict[str, np.ndarray]:
        """Return the family's own parameters."""
        return {
            name: scalars[..., self.scalars.names.index(name)]
            for name in self.likelihood.family.priors()
        }

    def latent(self, X: np.ndarray, weights: np.ndarray, scalars: np.ndarray) -> np.ndarray:
        """Return f without the shift, (output, ..., row), for weights (..., output * K, d)."""
        (positive, line), K = self.split(scalars), self.n_neurons
        if self.n_relevances:
            factors = np.insert(positive[..., None, -self.n_relevances :], 0, 1, axis=-1)
            weights, line = weights * factors, line * factors[..., : line.shape[-1]]
        return np.array(
            [
                evaluate(
                    self.activation,
                    X,
                    weights[..., j * K : (j + 1) * K, :],
                    positive[..., 2 * j],
                    positive[..., 2 * j + 1],
                )
                + line[..., j, :] @ X[:, : line.shape[-1]].T
                for j in range(self.outputs)
            ]
        )

    @cached_property
    def likely_relevance(self) -> np.ndarray:
        """Where each input's starts, the intercept first. It only tunes the sampler."""
        if not self.n_relevances:
            return np.ones(self.X.shape[1])
        return np.r_[1, screened(self.likelihood, self.X[:, 1:])]

    @cached_property
    def root(self) -> np.ndarray:
        return root_of(self.X * self.likely_relevance)

    @cached_property
    def guide(self) -> Guide:
        # A dense map would cost more than the networks on a wide table; relevance would undo it.
        n, d = self.X.shape
        dense = not self.relevance and 8 * d <= n * self.n_neurons
        X = self.X * self.likely_relevance
        return guide_for(self.likelihood, X, self.line_sds, self.scalars, dense)

    def _noise(self, scalars: np.ndarray) -> Any:
        """Return a typical row's noise, or 1 if the family has none."""
        if not self.has_noise:
            return np.ones(scalars.shape[:-1])
        line, noise = self.split(scalars)[1], self.given(scalars)["noise"]
        if self.outputs == 1 or not line.size:
            return noise
        return noise * np.exp(
            line[..., 1, 0] if self.relevance else line[..., 1, :] @ self.X.mean(axis=0)
        )

    def _information(self, scalars: np.ndarray) -> Any:
        """Return roughly a row's information about the first function."""
        return self.guide.information[:, 0].mean() * np.square(
            self.guide.noise / self._noise(scalars)
        )

    def moved(self, scalars: np.ndarray, step: np.ndarray) -> np.ndarray:
        count = len(self.scalars.names)
        return np.r_[scalars[:count] * np.exp(step[:count]), scalars[count:] + step[count:]]

    def slice_directions(self, trend: bool = True) -> list[np.ndarray]:
        count = len(self.scalars.names)
        positive = [each for each in super().slice_directions() if each[:count].any()]
        if not trend:
            return positive
        steps = self._line_of(np.eye(self.line_sds.size))
        return [*positive, *np.hstack([np.zeros((len(steps), count)), steps])]

    def _line_of(self, free: np.ndarray) -> np.ndarray:
        guide, free = self.guide, free.reshape(len(free), *self.line_sds.T.shape)
        q = guide.roots.shape[1]
        dense = np.einsum("jab,sjb->sja", guide.roots, free[..., :q])
        return np.concatenate([dense, free[..., q:] * guide.scales.T], -1).reshape(
            len(free), self.line_sds.size
        )

    def to_free(self, scalars: np.ndarray) -> np.ndarray:
        (positive, line), guide = self.split(scalars), self.guide
        q = guide.roots.shape[1]
        dense = np.einsum("jab,...jb->...ja", np.linalg.inv(guide.roots), line[..., :q])
        free = np.concatenate([dense, line[..., q:] / guide.scales.T], axis=-1)
        logs = self._along_ridge(np.log(positive), 1)
        return np.concatenate([logs, free.reshape(*positive.shape[:-1], -1)], axis=-1)

    def from_free(self, free: np.ndarray) -> np.ndarray:
        positive, count = (
            np.tile(self.scalars.centre, (len(free), 1)),
            int(self.scalars.learned.sum()),
        )
        positive[:, self.scalars.learned] = np.exp(
            self._along_ridge(free[:, :count], -1, self.learned)
        )
        return np.hstack([positive, self._line_of(free[:, count:])])

    @property
    def _ridges(self) -> int:
        return self.outputs * (self.bent and not self.line_sds.size and not self.relevance)

    def precisions(self, scalars: np.ndarray) -> np.ndarray:
        rows, signal = self.likelihood.weights.sum(), len(self.y) * self._information(scalars)
        found, line = np.full(len(self.scalars.names), 2 * rows), np.ones(self.line_sds.T.shape)
        found[: 2 * self.outputs] = max(signal, rows / 4)
        line[0] = np.square(self.guide.noise / self._noise(scalars))
        if self.n_relevances:  # a small one hardly touches the likelihood
            own = slice(len(found) - self.n_relevances, len(found))
            found[own] = found[0] * np.square(scalars[own] / scalars[own].max())
        return np.r_[found + 1, line.ravel()]

    def draw_scalars(self, rng: np.random.Generator, count: int) -> np.ndarray:
        typical = self.scalars.centre.copy()
        typical[len(typical) - self.n_relevances :] = self.likely_relevance[1:][: self.n_relevances]
        scatter = 0.5 * rng.normal(size=(count, len(typical))) * self.scalars.learned
        positive = typical * np.exp(scatter)
        if self.has_noise and self.scalars.learned[at := self.scalars.names.index("noise")]:
            positive[:, at] = np.maximum(positive[:, at], self.guide.noise)
        line = self.guide.line.ravel() + self._line_of(
            2 * rng.normal(size=(count, self.line_sds.size))
        )
        return np.hstack([positive, line])

    def slope_precision(self, scalars: np.ndarray) -> np.ndarray:
        variation, gain = scalars[..., 0], scalars[..., 1]
        slope = gain if self.activation == "tanh" else gain**2 / 2
        return np.square(variation * slope) * self._information(scalars) / self.n_neurons

    def fixed_at(self, scalars: np.ndarray) -> "FamilyNetwork":
        """Only a family that couples needs this, and has no parameters of its own."""
        shifted = replace(self.likelihood, shift=self.likelihood.shift + self.trend(scalars))
        variation, gain = scalars[:2].tolist()
        return replace(
            self, variation=variation, gain=gain, likelihood=shifted, line_sds=self.line_sds[:0]
        )

    @property
    def trend_moves_with_weights(self) -> bool:
        return bool(self.line_sds.size) and self.likelihood.family.kind == "label"

    def free_line(self, weights: np.ndarray, scalars: np.ndarray) -> np.ndarray:
        """Return Stan's parameter for one function's trend: see `stan/latent.stanfunctions`."""
        g, guide = evaluate(self.activation, self.X, weights, *scalars[:2]), self.guide
        q, whole = guide.roots.shape[1], scalars.copy()
        whole[2 : 2 + q] += guide.projections[0] @ ((guide.information[:, 0] * g) @ self.X[:, :q])
        return self.to_free(whole)[2:]

    def trend(self, scalars: np.ndarray) -> np.ndarray:
        """Return the first function's at the rows."""
        return self.split(scalars)[1][..., 0, :] @ self.X[:, : len(self.line_sds)].T

    def log_fit(self, g: np.ndarray, scalars: np.ndarray) -> float:
        return float(self.likelihood.each((g + self.trend(scalars))[None], {}).sum())

    def row_derivatives(self, g: np.ndarray, scalars: np.ndarray) -> tuple[np.ndarray, Any]:
        slopes, information = self.likelihood.derivatives((g + self.trend(scalars))[None], {})
        return slopes[0], information[0, 0]

    def certified_rho(self, scalars: np.ndarray) -> np.ndarray:
        """Return max_i weight_i |g_i'| times (V / K) R² a2, where g_i is a row's log density.

        If each g_i is concave in f, the Hessian of log p(w) is at most Σ_i |g_i'| |∇² f_i|, so the
        proof of McDonald & Barron's Theorem 5, (56)-(58), goes through.
        """
        rows, flat = self.likelihood, scalars.reshape(-1, scalars.shape[-1])
        a0, _, a2 = self.activation_bounds(flat[:, 1])
        slopes = [
            np.max(
                rows.weights
                * rows.family.slope_bound(rows.y, rows.shift + self.trend(each) + reach)
            )
            for each, reach in zip(flat, a0 * flat[:, 0], strict=True)
        ]
        return (np.array(slopes) * flat[:, 0] / self.n_neurons * flat[:, 1] ** 2 * a2).reshape(
            scalars.shape[:-1]
        )

    def log_likelihood(self, weights: np.ndarray, scalars: np.ndarray) -> np.ndarray:
        given = {name: values[..., None] for name, values in self.given(scalars).items()}
        cuts = [slice(top, top + 256) for top in range(0, len(self.y), 256)]
        each = (
            self.likelihood.take(cut).each(self.latent(self.X[cut], weights, scalars), given)
            for cut in cuts
        )
        return np.sum([values.sum(axis=-1) for values in each], axis=0)

    def log_scalar_prior(self, scalars: np.ndarray) -> np.ndarray:
        positive, line = self.split(scalars)
        gains = np.square(self.gain_penalty * positive[..., 1 : 2 * self.outputs : 2]).sum(axis=-1)
        return (
            self.scalars.log_prior(positive)
            - gains
            - np.square(line / self.line_sds.T).sum(axis=(-2, -1)) / 2
        )
