"""How Stan should move what stands beside a network, from the linear model of the same rows.

The data fix the linear part of network plus trend far better than either's, so that is what Stan
samples, in units of its own posterior sd. None of this changes the posterior: see
`stan/latent.stanfunctions`.
"""

from dataclasses import dataclass, replace

import numpy as np

from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.model import Design
from pystan_mix.core.rows import Rows
from pystan_mix.solvers.coordinates import Coordinates
from pystan_mix.solvers.laplace import Laplace
from pystan_mix.solvers.tuning import tuned
from pystan_mix.terms.line import Line


@dataclass(frozen=True, eq=False)
class Guide:
    """Of a line's p coefficients, the first q move together, and each of the others alone."""

    line: np.ndarray  # (output, p), at the linear model's mode
    noise: float  # a typical row's there, or 1
    information: np.ndarray  # (row, output)
    roots: np.ndarray  # (output, q, q)
    scales: np.ndarray  # (p - q, output)
    projections: np.ndarray  # (output, q, q)
    terms: Coordinates

    @property
    def q(self) -> int:
        return self.roots.shape[1]

    def line_of(self, free: np.ndarray) -> np.ndarray:
        """Return the lines (draw, output, p) that Stan's `free_line` stands for."""
        together = np.einsum("jab,sjb->sja", self.roots, free[..., : self.q])
        return np.concatenate([together, free[..., self.q :] * self.scales.T], axis=-1)

    def free_of(self, line: np.ndarray) -> np.ndarray:
        """Undo `line_of`, for any leading axes."""
        together = np.einsum("jab,...jb->...ja", np.linalg.inv(self.roots), line[..., : self.q])
        return np.concatenate([together, line[..., self.q :] / self.scales.T], axis=-1)


def guide_for(
    likelihood: Likelihood, X: np.ndarray, sds: np.ndarray, design: Design, dense: bool
) -> Guide:
    """Take the lines' prior `sds`, (p, output). Unless `dense`, q is just the intercept."""
    p, outputs = sds.shape
    q = p if dense else min(p, 1)
    fit = _linear_fit(likelihood, X, sds, design)
    information = np.einsum("jjn->nj", fit.derivatives[1]).copy()
    grams = np.array([X[:, :q].T * own @ X[:, :q] for own in information.T])
    covariances = np.linalg.inv(grams + np.eye(q) / np.square(sds[:q].T)[:, None])
    noise = fit.noise * np.exp(fit.f[1].mean()) if likelihood.family.varying else fit.noise
    return Guide(
        line=fit.coefficients.reshape(outputs, p) * sds.T,
        noise=float(noise),
        information=information,
        roots=np.linalg.cholesky((covariances + covariances.mT) / 2),
        scales=(np.square(X[:, q:p]).T @ information + sds[q:] ** -2) ** -0.5,
        projections=covariances,
        terms=_terms_coordinates(fit, design),
    )


def _linear_fit(likelihood: Likelihood, X: np.ndarray, sds: np.ndarray, design: Design) -> Laplace:
    """Fit the lines alone, or just the family's parameters if there are no lines."""
    n_inputs = X.shape[1] - 1
    terms = tuple(
        (Line(np.zeros(n_inputs), np.ones(n_inputs), own),) if len(own) else () for own in sds.T
    )
    model = replace(design.model, terms=terms)
    return tuned(Laplace.start(likelihood, model.design(Rows.of(X[:, 1:])), model.priors.centre))


def _terms_coordinates(linear: Laplace, design: Design) -> Coordinates:
    """Fit the terms to what the lines leave."""
    scales = design.model.priors.centre[: design.model.n_term_scalars]
    fit = Laplace.start(linear.likelihood.shifted(linear.f), design, np.r_[scales, linear.values])
    return Coordinates.of(tuned(fit) if design.model.n_coefficients else fit)
