"""The network under any family, in NumPy: what the Stan programs are checked against."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pystan_mix import theory
from pystan_mix.core.family import Family, Values
from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.model import Design, Model
from pystan_mix.core.priors import LOG_SD, Parameter, Priors
from pystan_mix.core.rows import Rows
from pystan_mix.families import normal
from pystan_mix.network.bound import steepest_slope
from pystan_mix.network.guide import Guide, guide_for, with_lines
from pystan_mix.network.neurons import evaluate, outer_signs, root_of
from pystan_mix.network.priors import LaplacePrior, UniformPrior, size_priors
from pystan_mix.network.relevance import relevance_priors, screened
from pystan_mix.network.settings import PRIOR_MEDIANS, check_model
from pystan_mix.network.split import Split
from pystan_mix.tables.target_scale import TargetScale
from pystan_mix.terms.line import line_sds

_BLOCK_ROWS = 256  # at which many draws are evaluated at once


@dataclass(frozen=True, eq=False)
class Network:
    """A posterior to sample: a network for each latent function, beside a line and any terms.

    The networks' neurons lie one after another in the weights. All else that may be learned is in
    an array of `scalars`, which `split` takes apart. In the paper's model that is just `SCALARS`.
    """

    X: np.ndarray  # (n, d), with the intercept
    likelihood: Likelihood
    design: Design  # the terms beside it, at the same rows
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
    prior_log_sd: float = LOG_SD
    laplace: bool = False
    relevance: bool = False
    trend: bool = False
    bent: bool = False  # how it is sampled, and not its law: see squeeze.py

    def __post_init__(self) -> None:
        check_model(vars(self))

    # The model.

    @property
    def family(self) -> Family:
        return self.likelihood.family

    @property
    def y(self) -> np.ndarray:
        return self.likelihood.y

    @cached_property
    def is_paper_model(self) -> bool:
        """Whether it is a network alone, under normal noise, with rows that all count alike."""
        has_additions = self.trend or self.relevance or self.design.model.placed
        has_extras = self.design.rows.extras or self.likelihood.shift.any()
        return self.family == normal.NORMAL and not (has_additions or has_extras)

    @property
    def shape(self) -> tuple[int, int]:
        """That of one draw of the weights: (K, d), with K neurons for each function."""
        return self.family.outputs * self.n_neurons, self.X.shape[1]

    @cached_property
    def signs(self) -> np.ndarray:
        """The signs of the outer weights."""
        return outer_signs(self.activation, self.n_neurons)

    @cached_property
    def y_max(self) -> float:
        """The largest absolute target."""
        return float(np.abs(self.y).max())

    def first_rows(self, count: int) -> Self:
        """Return the model of only its first so many rows."""
        rows = slice(count)
        design = self.design.model.design(self.design.rows.take(rows))
        return replace(self, X=self.X[rows], likelihood=self.likelihood.take(rows), design=design)

    def fixed_at(self, scalars: np.ndarray) -> Self:
        """Return the model in which nothing but the weights is learned, for the coupling."""
        variation, gain = scalars[:2].tolist()
        return replace(
            self,
            likelihood=self.likelihood.shifted(self.beside(scalars)),
            design=Model.of(self.family, self.model.target).design(self.design.rows),
            variation=variation,
            gain=gain,
            noise=float(self.family.noise_of(self.given(scalars))),
            trend=False,
        )

    # The priors.

    @cached_property
    def prior(self) -> UniformPrior:
        """That of each neuron's weights."""
        kind = LaplacePrior if self.laplace else UniformPrior
        return kind(self.X.shape[1], self.bent)

    @cached_property
    def model(self) -> Model:
        """The family and the terms, with this network's prior for the noise."""
        noise = Parameter("noise", self.prior_medians[2], self.prior_log_sd).given(self.noise)
        if self.family.varying and self.trend:  # the second line's intercept does its work
            noise = noise.given(noise.centre)
        return self.design.model.with_noise_prior(noise)

    @property
    def n_relevances(self) -> int:
        return self.X.shape[1] - 1 if self.relevance else 0

    @cached_property
    def priors(self) -> Priors:
        """Each function's variation and gain, then the model's scalars, and any relevances."""
        relevances = relevance_priors(self.n_relevances)
        # A gain makes up for small relevances, but for the intercept's, which stays 1.
        gain_median = self.prior_medians[1] / (relevances[0].centre if relevances else 1)
        variation = Parameter("variation", self.prior_medians[0], self.prior_log_sd)
        gain = Parameter("gain", gain_median, self.prior_log_sd)
        of_networks = size_priors(
            self.family, variation.given(self.variation), gain.given(self.gain)
        )
        return Priors((*of_networks, *self.model.priors, *relevances))

    @cached_property
    def line_sds(self) -> np.ndarray:
        """The prior sds of the lines' coefficients, (input, output). It is empty without them."""
        if not self.trend:
            return np.zeros((0, self.family.outputs))
        return np.column_stack([line_sds(self.X[:, 1:], each) for each in self.family.functions])

    @property
    def gain_penalty(self) -> float:
        """One over the ceiling of a learned gain, or 0 if there is none."""
        return 1 / self.gain_ceiling if self.gain_ceiling and self.learned[1] else 0.0

    def log_scalar_prior(self, scalars: np.ndarray) -> np.ndarray:
        """Return the log prior of the coefficients and the log scalars, up to a constant."""
        if self.is_paper_model:
            return self.priors.log_density(scalars) - np.square(self.gain_penalty * scalars[..., 1])
        positive, line, coefficients = self.split(scalars)
        gains = positive[..., 1 : 2 * self.family.outputs : 2]
        of_ceiling = np.square(self.gain_penalty * gains).sum(axis=-1)
        total = self.priors.log_density(positive) - of_ceiling
        total = total - np.square(line / self.line_sds.T).sum(axis=(-2, -1)) / 2
        return total + self.model.log_prior(coefficients, self.model_values(scalars))

    # The scalars.

    @cached_property
    def n_coefficients(self) -> int:
        """How many scalars are not positive: those of the lines and the terms."""
        return self.line_sds.size + self.model.n_coefficients

    @cached_property
    def learned(self) -> np.ndarray:
        """Which of the scalars are learned."""
        return np.r_[self.priors.learned, np.ones(self.n_coefficients, bool)]

    @cached_property
    def centre(self) -> np.ndarray:
        """Each scalar's value if it is fixed, and its prior median if it is learned."""
        return np.r_[self.priors.centre, np.zeros(self.n_coefficients)]

    def split(self, scalars: np.ndarray) -> Split:
        first = len(self.priors)
        last = first + self.line_sds.size
        line = scalars[..., first:last].reshape(*scalars.shape[:-1], *self.line_sds.T.shape)
        return Split(scalars[..., :first], line, scalars[..., last:])

    def joined(self, split: Split) -> np.ndarray:
        """Undo `split`."""
        line = split.line.reshape(*split.positive.shape[:-1], self.line_sds.size)
        return np.concatenate([split.positive, line, split.coefficients], axis=-1)

    def with_line(self, scalars: np.ndarray, line: np.ndarray) -> np.ndarray:
        """Return the scalars with other lines."""
        positive, _, coefficients = self.split(scalars)
        return self.joined(Split(positive, line, coefficients))

    def model_values(self, scalars: np.ndarray) -> np.ndarray:
        """Return the terms' scales and the family's parameters."""
        first = 2 * self.family.outputs
        return scalars[..., first : first + len(self.model.priors)]

    def given(self, scalars: np.ndarray) -> Values:
        """Return the family's parameters."""
        return self.model.given(self.model_values(scalars))

    def relevances(self, scalars: np.ndarray) -> np.ndarray:
        """Return each input's, under the relevance prior. The intercept's is 1."""
        last = len(self.priors)
        return np.insert(scalars[..., last - self.n_relevances : last], 0, 1, axis=-1)

    # Its values and its likelihood.

    def values(
        self, X: np.ndarray, weights: np.ndarray, scalars: np.ndarray, precision: type = float
    ) -> np.ndarray:
        """Return each network plus its line, (output, ..., row), for weights (..., neuron, d)."""
        positive, line, _ = self.split(scalars)
        if self.relevance:
            relevances = self.relevances(scalars)[..., None, :]
            weights = weights * relevances
            line = line * relevances[..., : line.shape[-1]]
        functions = []
        for j, own in enumerate(np.split(weights, self.family.outputs, axis=-2)):
            variation = positive[..., 2 * j]
            gain = positive[..., 2 * j + 1]
            f = evaluate(self.activation, X, own, variation, gain, precision)
            functions.append(f + line[..., j, :] @ X.T if self.trend else f)
        return np.stack(functions) if len(functions) > 1 else functions[0][None]

    def terms_at(self, rows: Rows, scalars: np.ndarray, normals: np.ndarray) -> np.ndarray | float:
        """Return the rest of f, less its known part. `normals` draw what the terms leave unseen."""
        if not (self.model.n_coefficients or self.model.n_normals):
            return 0.0
        design = self.model.design(rows)
        coefficients = self.split(scalars).coefficients
        unseen = design.unseen_values(coefficients, self.model_values(scalars), normals)
        return design.values(coefficients) + unseen

    def beside(self, scalars: np.ndarray) -> np.ndarray:
        """Return the lines plus the terms at the training rows, (output, row), for one draw."""
        split = self.split(scalars)
        lines = np.array([line @ self.X[:, : len(line)].T for line in split.line])
        return lines + self.design.values(split.coefficients)

    def log_likelihood(self, weights: np.ndarray, scalars: np.ndarray) -> np.ndarray:
        """Return that of each draw of the weights (..., neuron, d) and the scalars."""
        given = {name: values[..., None] for name, values in self.given(scalars).items()}
        coefficients = self.split(scalars).coefficients
        total = np.zeros(weights.shape[:-2])
        for block in self.design.rows.blocks(_BLOCK_ROWS):
            f = self.values(self.X[block], weights, scalars)
            if self.model.n_coefficients:
                f = f + self.model.design(self.design.rows.take(block)).values(coefficients)
            total += self.likelihood.take(block).each(f, given).sum(axis=-1)
        return total

    def log_posterior(self, weights: np.ndarray, scalars: np.ndarray) -> np.ndarray:
        """Return the log density of the weights and the scalars, up to a constant."""
        priors = self.prior.log_density(weights) + self.log_scalar_prior(scalars)
        return self.log_likelihood(weights, scalars) + priors

    def log_fit(self, g: np.ndarray, scalars: np.ndarray) -> float:
        """Return the log-likelihood when the only network's values at the rows are `g`."""
        if self.is_paper_model:  # an outer step asks for it dozens of times
            residual = self.y - g
            return normal.log_likelihood(residual @ residual / scalars[2] ** 2, len(g), scalars[2])
        return float(self.likelihood.each(g + self.beside(scalars), self.given(scalars)).sum())

    def row_derivatives(self, g: np.ndarray, scalars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return its slope in each of those values, and minus its second derivative."""
        if self.is_paper_model:
            return (self.y - g) / scalars[2] ** 2, np.full(len(g), scalars[2] ** -2)
        f = g + self.beside(scalars)
        slopes, information = self.likelihood.derivatives(f, self.given(scalars))
        return slopes[0], information[0, 0]

    # What guides its samplers.

    @cached_property
    def likely_relevances(self) -> np.ndarray:
        """Where each input's starts, the intercept first."""
        if not self.n_relevances:
            return np.ones(self.X.shape[1])
        return np.r_[1, screened(self.design.model, self.design.rows.with_inputs(self.X[:, 1:]))]

    @cached_property
    def root(self) -> np.ndarray:
        """A = U'X, of shape (rank, d), where U is an orthonormal basis of the columns of X.

        The reduced state U'xi_k is Normal(A w_k, 1 / rho), and X'xi_k = A'(U'xi_k). The rest of
        xi is noise that the weights never see. The first row is the leading direction.
        """
        return root_of(self.X * self.likely_relevances)

    @cached_property
    def gram_max(self) -> float:
        """The largest eigenvalue of X'X."""
        return float(self.root[0] @ self.root[0])

    @cached_property
    def inner_variance(self) -> float:
        """The prior variance of w · x at a typical row."""
        n, d = self.X.shape
        return theory.ball_variance(d) * float(np.square(self.X).sum()) / n

    @cached_property
    def guide(self) -> Guide:
        # A dense map would cost more than the networks on a wide table; relevance would undo it.
        n, d = self.X.shape
        dense = not self.relevance and 8 * d <= n * self.n_neurons
        X = self.X * self.likely_relevances
        design = replace(self.design, model=self.model)
        return guide_for(self.likelihood, X, self.line_sds, design, dense)

    @cached_property
    def linear_design(self) -> Design:
        """The lines and the terms as one design."""
        return with_lines(replace(self.design, model=self.model), self.X, self.line_sds)

    # Its coupling.

    @cached_property
    def couples(self) -> bool:
        """Whether some rho is proved to make w | xi log-concave, which takes a bound on f."""
        f_is_bounded = not self.laplace or self.activation == "tanh"
        if self.is_paper_model:
            return f_is_bounded
        return f_is_bounded and not self.relevance and self._slope_within(0.0) is not None

    @cached_property
    def trend_moves_with_weights(self) -> bool:
        """Whether it has a trend on which rho does not depend, and no terms for that to join."""
        is_alone = self.trend and not self.model.n_coefficients
        return is_alone and self._slope_within(0.0) == self._slope_within(100.0)

    def rho_at(self, scalars: np.ndarray) -> np.ndarray:
        """Return the precision of xi given w."""
        if self.rho == "certified":
            return self.certified_rho(scalars)
        return np.full(scalars.shape[:-1], float(self.rho))

    def certified_rho(self, scalars: np.ndarray) -> np.ndarray:
        """Return the least rho that is proved to make w | xi log-concave.

        That is McDonald & Barron's Theorem 5. If each row's log density g_i is concave in f, the
        Hessian of log p(w) is at most Σ_i |g_i'| |∇² f_i|, so their proof (56)-(58) goes through
        for other models too, with max_i weight_i |g_i'| in place of β C.
        """
        variation = scalars[..., 0]
        gain = scalars[..., 1]
        if self.is_paper_model and not self.laplace:
            rho = theory.certified_rho(
                y_max=self.y_max,
                n_neurons=self.n_neurons,
                variation=variation,
                gain=gain,
                noise=scalars[..., 2],
                activation=self.activation,
            )
            return np.asarray(rho) * (theory.restriction_f2(self.restrict) if self.restrict else 1)
        # The Laplace prior lets psi's argument reach the whole line, and tanh is 1 at 1,000.
        reach = np.full_like(gain, 1e3) if self.laplace else gain
        a0, _, a2 = theory.activation_bounds(self.activation, reach)
        slopes = self._steepest_slopes(scalars, a0 * variation)
        return np.asarray(slopes * variation / self.n_neurons * gain**2 * a2)

    def relaxation_steps(self, rho: float) -> float:
        """Return the predicted plain Gibbs steps for one neuron to forget its state."""
        d = self.shape[1]
        return float(theory.relaxation_steps(rho=rho, gram_max=self.gram_max, n_inputs=d))

    def _steepest_slopes(self, scalars: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Return max_i weight_i |g_i'| at each draw, where the network cannot leave ±reach."""
        if self.is_paper_model:
            return (self.y_max + reach) / scalars[..., 2] ** 2
        draws = zip(scalars.reshape(-1, scalars.shape[-1]), np.ravel(reach), strict=True)
        slopes = [
            steepest_slope(self.likelihood, self.given(draw), self.beside(draw)[0], own_reach)
            for draw, own_reach in draws
        ]
        return np.reshape(np.array(slopes, float), scalars.shape[:-1])

    def _slope_within(self, reach: float) -> float | None:
        return steepest_slope(self.likelihood, self.given(self.centre), 0.0, reach)


def paper_network(X: np.ndarray, y: np.ndarray, *settings: Any, **named: Any) -> Network:
    """Return McDonald & Barron's own model. The settings are `Network`'s, from `n_neurons` on."""
    model = Model.of(normal.NORMAL, TargetScale("y"))
    rows = Rows(X, y)
    return Network(X, model.likelihood(rows), model.design(rows), *settings, **named)
