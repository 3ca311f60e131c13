"""From the normal law of each row's latent values to the law of its y."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri
from scipy.stats import qmc

from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.observations import Observations
from pystan_mix.core.posterior import mixture
from pystan_mix.core.predictive import Predictive
from pystan_mix.latent.features import Features
from pystan_mix.latent.laplace import Block, Laplace
from pystan_mix.tables.target_scale import TargetScale

_NODES, _FEW_NODES = 128, 32  # the second serves a measurement, whose nodes overlap
_SMOOTHED = 0.06  # the share of f's variance that widens each node
NEIGHBOURS = 30  # what the leading terms omit is short-ranged, so further rows add little


@cache
def _nodes(outputs: int, count: int = _NODES) -> np.ndarray:
    """Return evenly spread standard normal points, (output, node), with exact first two moments."""
    if outputs == 1:
        points = ndtri((np.arange(count) + 0.5) / count)[None]
    else:
        half = ndtri(qmc.Sobol(outputs, rng=0).random(count)).T
        points = np.hstack([half, -half])
    return np.linalg.solve(np.linalg.cholesky(points @ points.T / points.shape[1]), points)


class Terms(NamedTuple):
    """At some rows, f is offset + terms · coefficients, and an omitted part."""

    blocks: list[Block]
    offset: np.ndarray  # of the first function
    omitted: np.ndarray  # its share of the prior's variance


@dataclass(frozen=True, eq=False)
class Process:
    """A fitted latent Gaussian model.

    If it is `local`, the fit has counted the omitted terms as noise, and a prediction recovers
    them from its nearest rows: the full-scale approximation of Sang & Huang (2012), with
    neighbours in place of their taper.
    """

    features: Features
    fit: Laplace
    inputs: np.ndarray  # of the rows that were fitted
    local: bool = False
    capped: bool = True  # whether a log-normal's varying noise has a ceiling

    @cached_property
    def given(self) -> dict[str, float]:
        """The family's parameters, with the noise free of any omitted terms."""
        given = self.fit.given
        if not self.local:
            return given
        omitted = self.fit.values[0] ** 2 * self.features.omitted(self.fit.blocks[0]).mean()
        return {"noise": float(np.sqrt(max(given["noise"] ** 2 - omitted, 1e-4 * omitted)))}

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.features.standardised(self.inputs) / self.features.length_scales[-1])

    def terms(self, inputs: np.ndarray, own: Likelihood | None = None) -> Terms:
        """Return those of some encoded rows. Training rows, with their `own` y, skip themselves."""
        features, rows = self.features, self.fit.likelihood
        blocks = features.blocks(inputs, rows.family)
        offset, omitted = np.zeros(len(inputs)), features.omitted(blocks[0])
        if not self.local:
            return Terms(blocks, offset, omitted)
        x, fitted, (terms, k) = features.standardised(inputs), self.fit.blocks[0].terms, blocks[0]
        nuggets = np.square(self.given["noise"] / self.fit.values[0]) / rows.weights
        nearest = self._tree.query(
            x / features.length_scales[-1], min(NEIGHBOURS + 1, len(fitted))
        )[1]
        for row, near in enumerate(nearest):
            if own is not None:
                near = near[
                    (rows.y[near] != own.y[row]) | (self.inputs[near] != inputs[row]).any(axis=1)
                ]
            points = np.vstack([x[row], features.standardised(self.inputs[near])])
            kept = np.vstack([terms[row, :k], (theirs := fitted[near])[:, :k]])
            rest = features.kernel(points, points) - kept @ kept.T
            shares = np.linalg.solve(rest[1:, 1:] + np.diag(nuggets[near] + 1e-10), rest[0, 1:])
            terms[row] -= shares @ theirs
            offset[row], omitted[row] = (
                shares @ self._measured[near],
                max(rest[0, 0] - shares @ rest[0, 1:], 0),
            )
        return Terms(blocks, offset, omitted)

    @cached_property
    def _measured(self) -> np.ndarray:
        rows = self.fit.likelihood
        return np.log(rows.y) if rows.family.of_logarithm else rows.y

    def new_rows(self, target: TargetScale, inputs: np.ndarray) -> Predictive:
        """Return the law of y at some encoded rows, for an exposure of 1."""
        terms = self.terms(inputs)
        return self._law(
            target, terms, self.fit.means(terms.blocks), self.fit.variances(terms.blocks)
        )

    def left_out(self, target: TargetScale, rows: Observations) -> Predictive:
        """Return the law of some training rows, each with one observation left out."""
        own = Likelihood.of(self.fit.likelihood.family, target, rows)
        terms = self.terms(rows.inputs, own)
        if self.local:  # the neighbours' terms all but cancel the row's own pull on the fit
            moments = self.fit.means(terms.blocks), self.fit.variances(terms.blocks)
        else:
            moments = self.fit.left_out(terms.blocks, replace(own, weights=rows.weights_of_one))
        return self._law(target, terms, *moments).exposed(rows.exposure)

    def _law(
        self, target: TargetScale, terms: Terms, means: np.ndarray, variances: np.ndarray
    ) -> Predictive:
        """Take f's mean (output, row) and covariance (output, output, row), of the terms alone."""
        family = self.fit.likelihood.family
        means[0] += terms.offset
        for j in range(1 if family.varying else family.outputs):
            variances[j, j] += self.fit.values[j] ** 2 * terms.omitted
        if not family.absorbs_variance:
            # Where the noise is far less than the doubt about f, bare nodes would make a comb.
            smoothed, count = None, _NODES
            if family.kind == "measurement":
                smoothed, count = _SMOOTHED * variances[0, 0][:, None], _FEW_NODES
                variances[0, 0] *= 1 - _SMOOTHED
            values, axes = np.linalg.eigh(variances.T)
            roots = axes * np.sqrt(np.maximum(values, 0))[:, None] @ axes.mT
            f = means[..., None] + (roots @ _nodes(len(means), count)).swapaxes(0, 1)
            return mixture(family, target, f, self.given, variance=smoothed)
        f = means[..., None].repeat(_FEW_NODES if family.varying else 1, axis=-1)
        if family.varying:  # the noise's own function is independent of the mean
            f[1] += np.sqrt(variances[1, 1])[:, None] * _nodes(1, _FEW_NODES)
            if family.of_logarithm and self.capped:  # or exp(noise² / 2) in the mean overflows
                most = max(self._measured.std(), 1 / target.spread)  # a noise of 1 does no harm
                whole = np.log(most / self.given["noise"])
                f[1] = np.minimum(f[1], min(self.fit.f[1].max(), whole))
        return mixture(family, target, f, self.given, variance=variances[0, 0][:, None])
