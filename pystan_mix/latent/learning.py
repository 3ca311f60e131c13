"""Learn a latent Gaussian model: its length scales, its terms, its scalars and its mode.

The length scales maximise the evidence of the working response f + slope / information, which is
how Laplace's approximation sees the rows (Breslow & Clayton 1993). Under normal noise that is y.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from pystan_mix.core.family import Family
from pystan_mix.core.likelihood import Likelihood, Scalars
from pystan_mix.latent.climbing import climb
from pystan_mix.latent.covariance import PARTS, Covariance, log_evidence
from pystan_mix.latent.features import Features
from pystan_mix.latent.laplace import Laplace
from pystan_mix.latent.tuning import tuned

LEARNING_ROWS = 1200  # a gradient costs their cube
_SCOUT_ROWS = 250  # on which several starts are climbed
_LENGTH_LOG_SD = 1.5  # about the root of the number of inputs
_LEVEL = 0.05  # nats: the working response is only a guide
_NEGLIGIBLE = 0.002  # omitted variance times a row's information


@dataclass(frozen=True)
class Wanted:
    """The model to learn. No covariance means the line alone."""

    covariance: str | None = "squared_exponential"
    trend: bool = True
    scale: bool = True
    length_scales: np.ndarray | None = None
    amplitude: Any = "learn"
    noise: Any = "learn"
    most_terms: int = 500
    all_terms: bool = False  # take `most_terms`, however little the last ones carry
    learning_rows: int = LEARNING_ROWS


def scalars_of(family: Family, wanted: Wanted, size: float) -> Scalars:
    """Return the priors of each function's amplitude, and then the family's."""
    names = ["amplitude", *(f"amplitude_{j}" for j in range(1, family.outputs))]
    priors = dict.fromkeys(names, (size, 1.5)) | family.priors()
    fixed = dict.fromkeys(names, wanted.amplitude) | {"noise": wanted.noise}
    if family.kind == "measurement":
        priors["noise"] = (0.3 * size, 1.5)
    if family.varying:  # shrunk towards a constant noise, which needs no evidence
        priors["amplitude_1"], fixed["amplitude_1"] = (0.2, 1.0), "learn"
    return Scalars.of(priors, fixed)


def size_of(likelihood: Likelihood) -> float:
    """Return a measurement's root mean square on the latent scale: near 1, unless scale=False."""
    if likelihood.family.kind != "measurement":
        return 1.0
    y = np.log(likelihood.y) if likelihood.family.of_logarithm else likelihood.y
    return float(np.sqrt(np.mean(np.minimum(y**2, 25 * np.quantile(y**2, 0.9) or np.inf)))) or 1.0


def learn(likelihood: Likelihood, inputs: np.ndarray, wanted: Wanted) -> tuple[Features, Laplace]:
    """Take rows in an order that has nothing to do with their values."""
    family, size = likelihood.family, size_of(likelihood)
    scalars = scalars_of(family, wanted, size)
    features = Features.of_line(inputs, family, size, wanted.scale, wanted.trend)
    if wanted.covariance is None:
        features = replace(features, bumps=features.bumps[:0])
    values = np.where(np.array(scalars.names) == "noise", size, scalars.centre)
    values = np.where(scalars.learned, values, scalars.centre)
    fit = tuned(Laplace.start(likelihood, features.blocks(inputs, family), scalars, values))
    if wanted.covariance is None:
        return features, fit
    x, point = features.standardised(inputs), None
    censored = bool(likelihood.censored.any())
    gaussian = family.absorbs_variance and not (family.varying or censored)
    for _ in range(1 if gaussian else 2 + (family.varying or censored)):
        point, values = _search(fit, features, x, wanted, point)
        parts = np.exp(point[:-1].reshape(len(PARTS[wanted.covariance]), -1))
        kernel = Covariance(wanted.covariance, parts[:, :-1], parts[:, -1] ** 2 / values[0] ** 2)
        information = fit.derivatives[1][0, 0].mean() * np.exp(-2 * point[-1])
        negligible = (
            0 if wanted.all_terms else _NEGLIGIBLE / (values[0] ** 2 * information + 1e-300)
        )
        features = features.with_terms(kernel, x, wanted.most_terms, negligible)
        fit = _moved(
            fit, Laplace.start(likelihood, features.blocks(inputs, family), scalars, values)
        )
    return features, fit


def _moved(earlier: Laplace, fresh: Laplace) -> Laplace:
    """Return the new model at its mode, having started from the earlier one's latent values."""
    information = earlier.derivatives[1]
    pairs = zip(fresh.blocks, np.einsum("jkn,kn->jn", information, earlier.f), strict=True)
    pulls = np.concatenate([pull @ block.terms for block, pull in pairs])
    start = linalg.cho_solve((fresh.factor_for(information), True), pulls, check_finite=False)
    return tuned(replace(fresh, coefficients=start))


def _search(
    fit: Laplace, features: Features, x: np.ndarray, wanted: Wanted, start: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best point for `log_evidence`, and the scalars that go with it."""
    family, scalars, d, name = (
        fit.likelihood.family,
        fit.scalars,
        x.shape[1],
        str(wanted.covariance),
    )
    outputs, count = range(1 if family.varying else family.outputs), len(PARTS[name])
    slopes, information = fit.derivatives[0], np.einsum("jjn->jn", fit.derivatives[1])
    information = np.maximum(information, 1e-4 * information.mean(axis=1, keepdims=True) + 1e-300)
    spreads = np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
    lengths = np.sqrt(max(d, 1)) * spreads if wanted.length_scales is None else wanted.length_scales
    noise = scalars.names.index("noise") if "noise" in scalars.names else None
    medians = np.log([*[*lengths, scalars.centre[0] / np.sqrt(count)] * count, 1.0])
    sds = np.array([*[*[_LENGTH_LOG_SD] * d, scalars.log_sd[0]] * count, 3.0])
    own = [*[wanted.length_scales is None] * d, scalars.learned[0]]
    # A bound's working response varies less than its variance says, and would drive the noise to 0.
    rescaled = noise is not None and scalars.learned[noise] and not fit.likelihood.censored.any()
    free = np.array([*own * count, rescaled])
    bounds = medians[:, None] + np.outer(free, [-7, 7])

    def loss_on(size: int) -> Any:
        rows = slice(size)
        targets = [
            ((fit.f[j] + slopes[j] / information[j])[rows], 1 / information[j, rows])
            for j in outputs
        ]
        line = features.line_terms(x[rows], 0)
        evidence = partial(log_evidence, name, x[rows], line @ line.T, targets)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            (value, gradient), z = evidence(point), (point - medians) / sds
            return float(z @ z) / 2 - value, z / sds - gradient

        return loss

    whole, point = loss_on(int(wanted.learning_rows / len(outputs) ** (1 / 3))), medians
    if free.any() and start is None:
        # The evidence has maxima at long and at short scales; the latter need rows close together.
        is_length = np.array([*[*[True] * d, False] * count, False])
        factors = (1.0, 0.3, 0.08)[: 3 if d <= 2 else 2]
        starts = [medians + free * np.r_[is_length[:-1] * np.log(f), np.log(0.5)] for f in factors]
        ends = [climb(loss_on(_SCOUT_ROWS), each, bounds, 60, _LEVEL) for each in starts]
        point = climb(whole, min(ends, key=lambda end: whole(end)[0]), bounds, 60, _LEVEL)
    elif free.any() and start is not None:
        point = climb(whole, np.r_[start[:-1], 0], bounds, 15, _LEVEL)
    values = fit.values.copy()
    values[outputs] = np.linalg.norm(np.exp(point[:-1].reshape(count, -1)[:, -1]))
    if noise is not None:
        values[noise] *= np.exp(point[-1])
    return point, values
