"""How Stan should move what stands beside a network, from the linear model of the same rows.

The data fix the linear part of network plus trend far better than either's, so that is what Stan
samples, in units of its own posterior sd. The terms' coefficients follow it, as groups' effects
must fall when the intercept rises. None of this changes the posterior: see
`stan/latent.stanfunctions`.
"""

from dataclasses import dataclass, replace

import numpy as np

from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.model import Design
from pystan_mix.solvers.coordinates import Coordinates
from pystan_mix.solvers.laplace import Laplace
from pystan_mix.solvers.positive import Constraint
from pystan_mix.solvers.precision import Blocks, Factor
from pystan_mix.solvers.tuning import tuned
from pystan_mix.terms.line import Line


@dataclass(frozen=True, eq=False)
class Guide:
    """Of a line's p coefficients, the first q move together, and each of the others alone."""

    line: np.ndarray  # (output, p), at the linear model's mode
    coefficients: np.ndarray  # the terms', at that mode
    noise: float  # a typical row's there, or 1
    information: np.ndarray  # (row, output)
    roots: np.ndarray  # (output, q, q)
    scales: np.ndarray  # (p - q, output)
    projections: np.ndarray  # (output, q, q)
    terms: Coordinates  # given lines whose first q places are zero
    follows: tuple[np.ndarray, ...]  # each function's (axis, q): how those places move the centres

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

    def shift(self, line: np.ndarray) -> np.ndarray:
        """Return how far some lines, (..., output, p), move the centres of the terms' axes."""
        return _shift(self.follows, line[..., : self.q])

    def padded_follows(self) -> np.ndarray:
        """Return Stan's `line_follow`."""
        widest = max(len(follow) for follow in self.follows)
        padded = np.zeros((len(self.follows), widest, self.q))
        for function, follow in enumerate(self.follows):
            padded[function, : len(follow)] = follow
        return padded


def guide_for(
    likelihood: Likelihood, X: np.ndarray, sds: np.ndarray, design: Design, dense: bool
) -> Guide:
    """Take the lines' prior `sds`, (p, output). Unless `dense`, q is just the intercept."""
    p = len(sds)
    q = p if dense else min(p, 1)
    fit = _linear_fit(likelihood, with_lines(design, X, sds))
    by_function = [fit.coefficients[span] for span in fit.model.spans]
    line = np.array([own[:p] for own in by_function]) * sds.T
    coefficients = np.concatenate([own[p:] for own in by_function])
    information = np.einsum("jjn->nj", fit.derivatives[1]).copy()
    grams = np.array([X[:, :q].T * own @ X[:, :q] for own in information.T])
    precisions = grams + np.eye(q) / np.square(sds[:q].T)[:, None]

    given_lines = Laplace(likelihood.shifted(line @ X[:, :p].T), design, fit.values, coefficients)
    terms = Coordinates.of(given_lines)
    crosses, regressions = _regression_on_lines(given_lines, X[:, :q], information)
    spans = design.model.spans
    follows = tuple(
        frame.centres_for(regressions[span].T).T
        for frame, span in zip(terms.frames, spans, strict=True)
    )
    # The lines move with the terms in tow, so they have their marginal covariance.
    explained = np.array([-crosses[span].T @ regressions[span] for span in spans])
    covariances = np.linalg.inv(precisions - explained)
    noise = fit.noise * np.exp(fit.f[1].mean()) if likelihood.family.varying else fit.noise
    return Guide(
        line=line,
        coefficients=coefficients,
        noise=float(noise),
        information=information,
        roots=np.linalg.cholesky((covariances + covariances.mT) / 2),
        scales=(np.square(X[:, q:p]).T @ information + sds[q:] ** -2) ** -0.5,
        projections=np.linalg.inv(precisions),
        terms=replace(terms, modes=terms.modes - _shift(follows, line[:, :q])),
        follows=follows,
    )


def with_lines(design: Design, X: np.ndarray, sds: np.ndarray) -> Design:
    """Return the design in which each function starts with its line, in units of its prior sds."""
    if not len(sds):
        return design
    n_inputs = X.shape[1] - 1
    terms = []
    columns = []
    for function, own_sds in enumerate(sds.T):
        line = Line(np.zeros(n_inputs), np.ones(n_inputs), own_sds)
        terms.append((line, *design.model.terms[function]))
        columns.append(np.hstack([X * own_sds, design.columns[function]]))
    model = replace(design.model, terms=tuple(terms))
    return replace(design, model=model, columns=tuple(columns))


def _linear_fit(likelihood: Likelihood, design: Design) -> Laplace:
    """Fit the lines and the terms together, or just the family's parameters if there are none."""
    fit = tuned(Laplace.start(likelihood, design, design.model.priors.centre))
    if not len(design.model.positive_places):
        return fit
    return replace(fit, coefficients=Constraint(fit.coefficients, fit.factor).mode)


def _regression_on_lines(
    fit: Laplace, X: np.ndarray, information: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the precision between the terms and the lines, and the first's slopes on the second.

    Both are (coefficient, column of X). Each function is taken as if the others were known.
    """
    design = fit.design
    crosses = np.zeros((design.model.n_coefficients, X.shape[1]))
    if not crosses.size:
        return crosses, crosses
    for place, column in enumerate(X.T):
        crosses[:, place] = design.pulled_back(information.T * column)
    uncoupled = np.eye(information.shape[1])[:, :, None] * information.T
    factor = Factor.of(Blocks.gram(design, uncoupled).plus(fit.prior_precision))
    return crosses, -factor.solve(crosses)


def _shift(follows: tuple[np.ndarray, ...], line: np.ndarray) -> np.ndarray:
    shifts = [line[..., function, :] @ follow.T for function, follow in enumerate(follows)]
    return np.concatenate(shifts, axis=-1)
