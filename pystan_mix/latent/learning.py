"""Learn a latent Gaussian model: its length scales, its terms, its scalars and its mode."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from pystan_mix.core.family import Family
from pystan_mix.core.likelihood import Likelihood, Scalars
from pystan_mix.engine.parallel import one_blas_thread
from pystan_mix.latent.features import Features
from pystan_mix.latent.forecasts import Process
from pystan_mix.latent.laplace import Laplace
from pystan_mix.latent.search import LEARNING_ROWS, Search
from pystan_mix.latent.tuning import tuned

# Omitted variance, beside the noise's, at which the terms stop, and at which neighbours help.
_NEGLIGIBLE, _NOTABLE = 0.002, 0.05
_REFIT_STEPS = 11
AUTOMATIC = ("squared_exponential", "matern32", "mixed")  # what covariance="auto" compares


@dataclass(frozen=True)
class Wanted:
    """The model to learn. The covariance "linear" means the line alone."""

    covariance: str = "squared_exponential"
    trend: bool = True
    scale: bool = True
    length_scales: np.ndarray | None = None
    amplitude: Any = "learn"
    noise: Any = "learn"
    most_terms: int = 500
    all_terms: bool = False  # take `most_terms`, however little the last ones carry
    neighbours: bool = False  # whether they may recover what the terms omit
    learning_rows: int = LEARNING_ROWS


def is_gaussian(rows: Likelihood) -> bool:
    """Tell whether the posterior is normal, given the scalars."""
    return rows.family.absorbs_variance and not (rows.family.varying or rows.censored.any())


# NumPy and SciPy each have a BLAS, and their threads spin against each other.
@one_blas_thread()
def learn(rows: Likelihood, inputs: np.ndarray, wanted: Wanted) -> Process:
    """Take rows in an order that has nothing to do with their values."""
    family, size = rows.family, _size(rows)
    if wanted.covariance == "auto":
        some = slice(wanted.learning_rows)
        tries = [
            learn(rows.take(some), inputs[some], replace(wanted, covariance=c)) for c in AUTOMATIC
        ]
        # Each length scale that is learned gains about half a nat by chance.
        best = max(
            tries, key=lambda each: each.fit.log_evidence() - each.features.length_scales.size / 2
        )
        return (
            best
            if len(inputs) <= wanted.learning_rows
            else learn(rows, inputs, replace(wanted, covariance=best.features.covariance))
        )
    scalars = _scalars(family, wanted, size)
    features = Features.of_line(inputs, family, size, wanted.scale, wanted.trend)
    if wanted.covariance == "linear":
        features = replace(features, covariance="linear", bumps=features.bumps[:0])
    unexplained = scalars.learned & (np.array(scalars.names) == "noise")
    values = np.where(unexplained, size, scalars.centre)
    found = Process(
        features,
        tuned(Laplace.start(rows, features.blocks(inputs, family), scalars, values)),
        inputs,
    )
    rounds = 1 if is_gaussian(rows) else 2 + bool(family.varying or rows.censored.any())
    for left in reversed(range(rounds * (wanted.covariance != "linear"))):
        found = _improved(found, wanted, roughly=bool(left))
    return found


@one_blas_thread()
def relearned(process: Process, rows: Likelihood, inputs: np.ndarray, wanted: Wanted) -> Process:
    """Return the model of other rows, with all that is tuned moved from `process` to suit them."""
    features, earlier = process.features, process.fit
    fit = replace(earlier, likelihood=rows, blocks=features.blocks(inputs, rows.family))
    if features.covariance == "linear":
        return Process(features, tuned(fit), inputs)
    if process.local:
        fit = replace(fit, values=np.r_[fit.values[0], process.given["noise"]])
    fit = fit if is_gaussian(rows) else fit.at_mode(_REFIT_STEPS, fit.leverages[0])
    wanted = replace(wanted, covariance=features.covariance)
    return _improved(Process(features, fit, inputs), wanted, roughly=True)


@one_blas_thread()
def refitted(process: Process, rows: Likelihood, inputs: np.ndarray) -> Process:
    """Return the model of other rows, with the same terms and scalars."""
    fit = replace(process.fit, likelihood=rows, blocks=process.features.blocks(inputs, rows.family))
    spent = fit.leverages[0] if rows.family.varying else None
    return replace(process, fit=fit.at_mode(_REFIT_STEPS, spent), inputs=inputs)


def _improved(process: Process, wanted: Wanted, *, roughly: bool) -> Process:
    """Choose the length scales as the present fit sees the rows, and fit their terms."""
    earlier, features, rows = process.fit, process.features, process.fit.likelihood
    x, information = features.standardised(process.inputs), earlier.derivatives[1]
    search = Search(
        wanted.covariance, earlier, features, x, wanted.length_scales, wanted.learning_rows
    )
    kernel, values = search.best(features.kernel if features.n_terms else None)
    sharper = (
        earlier.given.get("noise", 1) / replace(earlier, values=values).given.get("noise", 1)
    ) ** 2
    signal = values[0] ** 2 * information[0, 0].mean() * sharper + 1e-300
    negligible = _NEGLIGIBLE / signal * (not wanted.all_terms)
    features = features.with_terms(
        kernel, x, wanted.most_terms, negligible, fewest=not wanted.neighbours
    )
    fit = Laplace.start(rows, features.blocks(process.inputs, rows.family), earlier.scalars, values)
    omitted = features.omitted(fit.blocks[0]).mean()
    if is_gaussian(rows):
        if wanted.neighbours and fit.scalars.learned[1] and omitted * signal > _NOTABLE:
            values = np.array([values[0], np.hypot(values[1], values[0] * np.sqrt(omitted))])
            return Process(
                features, replace(fit, values=values).at_mode(), process.inputs, local=True
            )
        # The search has found the scalars, unless it saw only some rows or all the terms.
        whole = len(x) <= wanted.learning_rows and omitted * signal <= _NOTABLE
        return Process(
            features, fit.at_mode() if whole else tuned(fit, roughly=roughly), process.inputs
        )
    pairs = zip(fit.blocks, np.einsum("jkn,kn->jn", information, earlier.f), strict=True)
    pulls = np.concatenate([pull @ block.terms for block, pull in pairs])
    start = linalg.cho_solve((fit.factor_for(information), True), pulls, check_finite=False)
    return Process(
        features, tuned(replace(fit, coefficients=start), roughly=roughly), process.inputs
    )


def _scalars(family: Family, wanted: Wanted, size: float) -> Scalars:
    """Return the priors of each function's amplitude, and then the family's."""
    names = ["amplitude", *(f"amplitude_{j}" for j in range(1, family.outputs))]
    priors = dict.fromkeys(names, (size, 1.5)) | family.priors()
    fixed = dict.fromkeys(names, wanted.amplitude) | {"noise": wanted.noise}
    if family.kind == "measurement":
        priors["noise"] = (0.3 * size, 1.5)
    if family.varying:  # shrunk towards a constant noise, which needs no evidence
        priors["amplitude_1"], fixed["amplitude_1"] = (0.2, 1.0), "learn"
    return Scalars.of(priors, fixed)


def _size(rows: Likelihood) -> float:
    """Return a measurement's root mean square on the latent scale: near 1, unless scale=False."""
    if rows.family.kind != "measurement":
        return 1.0
    squares = np.square(np.log(rows.y) if rows.family.positive else rows.y)
    return (
        float(np.sqrt(np.minimum(squares, 25 * np.quantile(squares, 0.9) or np.inf).mean())) or 1.0
    )
