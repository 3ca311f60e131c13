"""A Gaussian process that has been fitted on its rows, and the laws that it gives other rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pystan_mix.core.family import Values
from pystan_mix.core.model import Design, Model
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.engine.parallel import cached_property
from pystan_mix.solvers.laplace import Laplace
from pystan_mix.solvers.quadrature import law_of_normal_f
from pystan_mix.terms.smooth import Smooth

NEIGHBOURS = 30  # what the leading terms omit is short-ranged, so further rows add little


class Corrected(NamedTuple):
    """At some rows, f is what this design gives, and in the first function a further `offset`."""

    design: Design
    offset: np.ndarray


@dataclass(frozen=True, eq=False)
class Process:
    """Laplace's approximation, with any `Smooth` as the first term of its model.

    If it `uses_neighbours`, the fit has counted the omitted eigenfunctions as noise, and a
    prediction recovers them from its nearest rows: the full-scale approximation of Sang & Huang
    (2012), with neighbours in place of their taper.
    """

    fit: Laplace
    uses_neighbours: bool = False

    @property
    def model(self) -> Model:
        return self.fit.model

    @property
    def smooth(self) -> Smooth | None:
        """None in the linear model."""
        return next((term for term in self.model.terms[0] if isinstance(term, Smooth)), None)

    @property
    def length_scales(self) -> np.ndarray:
        """(part, input), in the units of the standardised inputs."""
        return self._smooth.length_scales

    @property
    def amplitude(self) -> float:
        return self.fit.values[self.model.priors.place("amplitude")]

    @cached_property
    def noise(self) -> float:
        """The family's, free of any omitted eigenfunctions."""
        if not self.uses_neighbours:
            return self.fit.noise
        omitted = self.amplitude**2 * self.fit.design.unseen[self._smooth].mean()
        return float(np.sqrt(max(self.fit.noise**2 - omitted, 1e-4 * omitted)))

    @property
    def given(self) -> Values:
        """The family's parameters, with that noise."""
        if not self.uses_neighbours:
            return self.fit.given
        return self.model.family.with_noise(self.fit.given, self.noise)

    def new_rows(self, rows: Rows) -> Predictive:
        """Return the law of y at some encoded rows."""
        corrected = self.corrected(rows)
        design = corrected.design
        return self._law(corrected, self.fit.means(design), self.fit.variances(design))

    def left_out(self, rows: Rows) -> Predictive:
        """Return the law of some training rows, each with one observation left out."""
        own = self.model.likelihood(replace(rows, weights=rows.weights_of_one))
        corrected = self.corrected(rows, own.y)
        design = corrected.design
        if self.uses_neighbours:  # their columns all but cancel the row's own pull on the fit
            return self._law(corrected, self.fit.means(design), self.fit.variances(design))
        return self._law(corrected, *self.fit.left_out(design, own))

    def corrected(self, rows: Rows, own_y: np.ndarray | None = None) -> Corrected:
        """Return the terms at some rows. Training rows, given their `own_y`, skip themselves."""
        design = self.model.design(rows)
        offset = np.zeros(len(rows))
        if not self.uses_neighbours:
            return Corrected(design, offset)
        smooth = self._smooth
        training = self.fit.design
        columns = design.columns[0]
        x = smooth.standardised(rows.inputs)
        nuggets = np.square(self.noise / self.amplitude) / self.fit.likelihood.weights
        count = min(NEIGHBOURS + 1, len(training.rows))
        for row, near in enumerate(self._tree.query(x / smooth.roughest_lengths, count)[1]):
            if own_y is not None:
                other_y = self.fit.likelihood.y[near] != own_y[row]
                other_inputs = (training.rows.inputs[near] != rows.inputs[row]).any(axis=1)
                near = near[other_y | other_inputs]
            # Kriging under the omitted part's covariance, in which the row itself comes first.
            points = np.vstack([x[row], smooth.standardised(training.rows.inputs[near])])
            their_columns = training.columns[0][near]
            kept = np.vstack([columns[row, : smooth.width], their_columns[:, : smooth.width]])
            omitted = smooth.kernel(points, points) - kept @ kept.T
            shares = np.linalg.solve(
                omitted[1:, 1:] + np.diag(nuggets[near] + 1e-10), omitted[0, 1:]
            )
            columns[row] -= shares @ their_columns
            offset[row] = shares @ self._measured[near]
            design.unseen[smooth][row] = max(omitted[0, 0] - shares @ omitted[0, 1:], 0)
        return Corrected(design, offset)

    @property
    def _smooth(self) -> Smooth:
        assert self.smooth is not None
        return self.smooth

    @cached_property
    def _tree(self) -> KDTree:
        x = self._smooth.standardised(self.fit.design.rows.inputs)
        return KDTree(x / self._smooth.roughest_lengths)

    @cached_property
    def _measured(self) -> np.ndarray:
        """Each training row's measurement of f."""
        likelihood = self.fit.likelihood
        return likelihood.family.linked(likelihood.y) - likelihood.shift[0]

    def _law(self, corrected: Corrected, means: np.ndarray, variances: np.ndarray) -> Predictive:
        """Take the mean (output, row) and covariance (output, output, row) of the columns' part."""
        means[0] += corrected.offset
        design = corrected.design
        unseen = design.unseen_moments(self.fit.coefficients, self.fit.values)
        for function, variance in enumerate(unseen.variance):
            variances[function, function] += variance
        return law_of_normal_f(self.model, design.rows, means + unseen.mean, variances, self.given)
