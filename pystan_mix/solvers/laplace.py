"""Laplace's approximation to a model's coefficients (Rasmussen & Williams 2006, section 3.4).

Under normal noise it is exact. Where the log density is not concave, Fisher's information stands
in for the curvature.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pystan_mix.core.family import Values
from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.model import Design, Model
from pystan_mix.core.rows import Rows
from pystan_mix.engine.parallel import cached_property
from pystan_mix.solvers.precision import Blocks, Factor, PriorPrecision

_MOST_STEPS = 120  # from any start, a dozen usually do
_STEPS_PER_FACTOR = 4
_FLAT = 1e-6  # nats that a Newton step must promise
_MOST_HALVINGS = 30  # of a step
_ENOUGH_GAIN = 0.2  # of what a step promised
# Past so many operations the leverages come from draws. It is their sums that matter.
_MOST_SOLVING = 2e8
_LEVERAGE_DRAWS = 64


@dataclass(frozen=True, eq=False)
class Laplace:
    """The normal law about `coefficients`, at given values of the scalars."""

    likelihood: Likelihood
    design: Design  # at the same rows
    values: np.ndarray  # in the order of the model's priors
    coefficients: np.ndarray
    # How far the step that the last climb left untaken would move any quantity, in its own sds.
    sds_from_mode: float = 0.0
    curvatures: np.ndarray | None = None  # of the log scalars' posterior, if a climb has met them

    @classmethod
    def start(cls, likelihood: Likelihood, design: Design, values: np.ndarray) -> Self:
        """Return it about the prior's mean."""
        return cls(likelihood, design, values, np.zeros(design.model.n_coefficients))

    @property
    def model(self) -> Model:
        return self.design.model

    @property
    def given(self) -> Values:
        """The family's parameters."""
        return self.model.given(self.values)

    @property
    def noise(self) -> float:
        return self.model.family.noise_of(self.given)

    def with_noise(self, noise: float) -> Self:
        """Return it at another noise, if the family has one."""
        priors = self.model.priors
        named = self.model.family.with_noise(priors.named(self.values), noise)
        return replace(self, values=np.array([named[name] for name in priors.names], float))

    def with_ceiling(self, most_noise: float | None) -> Self:
        """Return it with another ceiling on a noise that varies."""
        if most_noise == self.model.family.most_noise:
            return self
        family = replace(self.model.family, most_noise=most_noise)
        return replace(
            self,
            likelihood=replace(self.likelihood, family=family),
            design=replace(self.design, model=replace(self.model, family=family)),
        )

    def on_rows(self, rows: Rows) -> Self:
        """Return it with other training rows, from whose mode it may now be far."""
        return replace(self, likelihood=self.model.likelihood(rows), design=self.model.design(rows))

    def near(self, f: np.ndarray, information: np.ndarray) -> Self:
        """Return it about the coefficients that best match an f which is known this well."""
        pulls = self.design.pulled_back(np.einsum("jkn,kn->jn", information, f))
        return replace(self, coefficients=self._factor_for(information).solve(pulls))

    # The normal law.

    @cached_property
    def prior_precision(self) -> PriorPrecision:
        return PriorPrecision.of(self.model, self.values)

    @cached_property
    def f(self) -> np.ndarray:
        return self.means(self.design)

    @cached_property
    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """The log-likelihood's slopes and information, at `f`."""
        return self.likelihood.derivatives(self.f, self.given)

    @cached_property
    def gram(self) -> Blocks:
        """The rows' part of the precision."""
        return Blocks.gram(self.design, self.derivatives[1])

    @cached_property
    def factor(self) -> Factor:
        """That of the posterior's precision."""
        if self.model.has_stated_terms:  # their tuning needs the rows' part again
            return Factor.of(self.gram.plus(self.prior_precision))
        return self._factor_for(self.derivatives[1])

    def _factor_for(self, information: np.ndarray) -> Factor:
        return Factor.of(Blocks.gram(self.design, information).plus(self.prior_precision))

    def draws(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return independent draws of the coefficients, as (draw, coefficient)."""
        return self.coefficients + self.factor.offsets(rng, count)

    def log_joint(self) -> float:
        prior = self.coefficients @ self.prior_precision.times(self.coefficients) / 2
        return float(self.likelihood.each(self.f, self.given).sum() - prior)

    def log_evidence(self) -> float:
        """Return log p(y | scalars) on the model's scale: their (3.32)."""
        widths = (self.prior_precision.log_determinant - self.factor.log_determinant) / 2
        return self.log_joint() + float(widths)

    # What it says of f.

    def means(self, design: Design) -> np.ndarray:
        """Return f at the rows of a design, (output, row)."""
        return design.products(self.coefficients)

    def variances(self, design: Design, *, jointly: bool = True) -> np.ndarray:
        """Return f's covariance at each of those rows, (output, output, row)."""
        return self.factor.variances(design, jointly=jointly)

    def left_out(self, design: Design, own: Likelihood) -> tuple[np.ndarray, np.ndarray]:
        """Return f's mean and covariance at some training rows, each without its `own` likelihood.

        These are the cavity laws of Vehtari et al. (2016, JMLR 17), section 3.3.
        """
        f = self.means(design)
        variances = self.variances(design).T
        slopes, information = own.derivatives(f, self.given)
        kept = (1 + 1e-9) * np.eye(len(f)) - variances @ information.T
        cavity_variances = np.linalg.solve(kept, variances)
        return f - np.einsum("njk,kn->jn", cavity_variances, slopes), cavity_variances.T

    @cached_property
    def leverages(self) -> np.ndarray:
        """How far each row fixes each of its own latent values, (output, row)."""
        information = np.einsum("jjn->jn", self.derivatives[1])
        if self.factor.sparse_work * len(self.design.rows) <= _MOST_SOLVING:
            return information * np.einsum("jjn->jn", self.variances(self.design, jointly=False))
        offsets = self.factor.offsets(np.random.default_rng(0), _LEVERAGE_DRAWS)
        return np.minimum(information * np.square(self.design.products(offsets)).mean(axis=1), 1)

    def counted(self, leverages: np.ndarray) -> np.ndarray:
        """Return them once for each copy of a row, lest copies drive a varying noise to zero."""
        if not self.model.family.varying:
            return leverages
        return leverages * np.maximum(self.likelihood.weights, 1)

    # Finding the mode.

    def at_mode(
        self, steps: int = _MOST_STEPS, leverages: np.ndarray | None = None, *, refresh: bool = True
    ) -> Self:
        """Climb by Newton's method. A factor costs many steps, so each serves several, or all.

        The mean follows each row by its leverage, so a noise that varies must explain the mean's
        variance there too, as in EM. Or it would vanish wherever the mean interpolates.
        """

        def mean_variance(at: Laplace) -> np.ndarray:
            """Return that variance over the noise's, in the place of the noise's function."""
            ratios = np.zeros_like(self.f)
            if leverages is not None and self.model.family.varying:
                growth = np.exp(np.minimum(2 * (self.f[1] - at.f[1]), 100))
                ratios[1] = self.counted(leverages) * growth
            return ratios

        def height(at: Laplace) -> float:
            return at.log_joint() - float(mean_variance(at).sum()) / 2

        fit = self
        factor = fit.factor
        for taken in range(steps):
            if refresh and (taken + 1) % _STEPS_PER_FACTOR == 0:
                factor = fit.factor
            slope = fit.design.pulled_back(fit.derivatives[0] + mean_variance(fit))
            slope -= fit.prior_precision.times(fit.coefficients)
            step = factor.solve(slope)
            promised = slope @ step
            if promised < _FLAT:
                break
            higher = fit.stepped(step, promised, height)
            if higher is None:
                break
            fit = higher
        fit = copy(fit)  # which keeps all that it has worked out
        if self.likelihood.is_gaussian:  # the precision is the same everywhere
            vars(fit)["factor"] = factor
        vars(fit)["sds_from_mode"] = float(np.sqrt(abs(promised)))
        return fit

    def stepped(
        self, step: np.ndarray, promised: float, height: Callable[["Laplace"], float]
    ) -> Self | None:
        """Halve a step until it gains enough of what it promised. Return None if it never does."""
        before = height(self)
        for halvings in range(_MOST_HALVINGS):
            moved = replace(self, coefficients=self.coefficients + step / 2**halvings)
            if height(moved) > before + _ENOUGH_GAIN * promised / 2**halvings:
                return moved
        return None
