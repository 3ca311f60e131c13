"""Learn a Gaussian process on the rows: its length scales, its terms, its scalars and its mode."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.model import Model
from pystan_mix.core.rows import Rows
from pystan_mix.engine.parallel import one_blas_thread
from pystan_mix.gp.prior import Specification, with_process
from pystan_mix.gp.process import Process
from pystan_mix.gp.search import Response, Scales, Search
from pystan_mix.solvers.laplace import Laplace
from pystan_mix.solvers.tuning import tuned
from pystan_mix.terms.covariance import bands

AUTOMATIC = ("squared_exponential", "matern32", "mixed")  # what covariance="auto" compares
# The omitted variance, beside the noise's, at which the terms stop, and at which it matters.
_NEGLIGIBLE = 0.002
NOTABLE = 0.05
_REFIT_STEPS = 11  # of Newton's method, from the mode of nearly the same rows


# NumPy and SciPy each have a BLAS, and their threads spin against each other.
@one_blas_thread()
def learn(stated: Model, rows: Rows, asked: Specification) -> Process:
    """Add a process to the stated terms, and fit it. The rows' order must be arbitrary."""
    if asked.covariance == "auto":
        return _with_best_covariance(stated, rows, asked)
    family = stated.family
    likelihood = stated.likelihood(rows)
    size = stated.size(rows)
    model = with_process(stated, rows.inputs, size, asked)
    start = Laplace.start(likelihood, model.design(rows), model.priors.centre)
    if model.learns_noise:  # nothing is explained yet
        start = start.with_noise(size)
    # A formula's scalars cost far more to tune, so they get no more care than they need.
    ends_roughly = asked.is_trial and stated.has_stated_terms
    if asked.is_linear:
        return Process(tuned(start, roughly=ends_roughly))
    # At first the noise must also hold every curve that the line misses, so it has no ceiling.
    process = Process(tuned(start.with_ceiling(None), roughly=stated.has_stated_terms))
    # The search sees the rows through the present fit, so the two are improved in turn.
    if not likelihood.is_gaussian:
        process = _improved(process, asked, roughly=True)
        process = Process(process.fit.with_ceiling(family.most_noise))
    if family.varying or _hides_noise(likelihood) or (stated.scaled and likelihood.is_gaussian):
        process = _improved(process, asked, roughly=True)
    return _improved(process, asked, roughly=ends_roughly)


@one_blas_thread()
def relearned(process: Process, rows: Rows, asked: Specification) -> Process:
    """Return the model of other rows, with all that is tuned moved from `process` to suit them."""
    fit = process.fit.on_rows(rows)
    if process.smooth is None:
        return Process(tuned(fit, roughly=fit.model.has_stated_terms))
    if process.uses_neighbours:
        fit = fit.with_noise(process.noise)
    asked = replace(asked, covariance=process.smooth.covariance)
    return _improved(Process(fit), asked, roughly=True)


@one_blas_thread()
def refitted(process: Process, rows: Rows) -> Process:
    """Return the model of other rows, with the same terms and scalars."""
    fit = process.fit.on_rows(rows)
    leverages = fit.leverages[0] if fit.model.family.varying else None
    return replace(process, fit=fit.at_mode(_REFIT_STEPS, leverages))


def _with_best_covariance(stated: Model, rows: Rows, asked: Specification) -> Process:
    """Compare the covariances by their evidence on as many rows as the search uses."""
    first_rows = rows.take(slice(asked.learning_rows))
    tried = {
        covariance: learn(stated, first_rows, replace(asked, covariance=covariance))
        for covariance in AUTOMATIC
    }

    def merit(covariance: str) -> float:
        # Each length scale that is learned gains about half a nat by chance.
        process = tried[covariance]
        return process.fit.log_evidence() - process.length_scales.size / 2

    best = max(tried, key=merit)
    if len(first_rows) == len(rows):
        return tried[best]
    return learn(stated, rows, replace(asked, covariance=best))


def _improved(process: Process, asked: Specification, *, roughly: bool) -> Process:
    """Choose the length scales as the present fit sees the rows, and fit their eigenfunctions."""
    earlier = process.fit
    smooth = process.smooth
    assert smooth is not None
    rows = earlier.design.rows
    x = smooth.standardised(rows.inputs)
    scales = _searched(process, x, asked)

    values = earlier.values.copy()
    for placed in earlier.model.scaled:
        if placed.term is smooth:
            values[placed.scalars] = scales.amplitude
    rescaled = replace(earlier, values=values).with_noise(earlier.noise * scales.noise_factor)
    information = earlier.derivatives[1]
    sharpening = (earlier.noise / rescaled.noise) ** 2
    # The prior's variance, over that of a typical row's noise.
    signal = scales.amplitude**2 * information[0, 0].mean() * sharpening + 1e-300

    negligible = 0.0 if asked.all_terms else _NEGLIGIBLE / signal
    expanded = smooth.expanded(
        scales.kernel, x, asked.most_terms, negligible, fewest=not asked.neighbours
    )
    model = earlier.model.with_term(smooth, expanded)
    fit = Laplace.start(earlier.likelihood, model.design(rows), rescaled.values)
    if smooth.width:  # or else the amplitude had nothing to scale
        fit = replace(fit, curvatures=earlier.curvatures)
    if not fit.likelihood.is_gaussian:
        return Process(tuned(fit.near(earlier.f, information), roughly=roughly))

    omitted = fit.design.unseen[expanded].mean()
    omits_much = omitted * signal > NOTABLE
    if omits_much and asked.neighbours and model.learns_noise:
        noise = np.hypot(fit.noise, scales.amplitude * np.sqrt(omitted))
        return Process(fit.with_noise(noise).at_mode(), uses_neighbours=True)
    # The search has found the scalars, unless its model or its rows were not quite this fit's.
    if (
        omits_much
        or len(rows) > asked.learning_rows
        or len(model.scaled) > 1
        or model.has_stated_terms
    ):
        return Process(tuned(fit, roughly=roughly))
    return Process(fit.at_mode())


def _searched(process: Process, x: np.ndarray, asked: Specification) -> Scales:
    fit = process.fit
    smooth = process.smooth
    assert smooth is not None
    spreads = x.std(axis=0)
    search = Search(
        asked.covariance,
        _working_response(process, x, asked.learning_rows),
        spreads=np.where(spreads > 0, spreads, 1),
        amplitude=fit.model.priors["amplitude"],
        learns_noise=fit.model.learns_noise and not _hides_noise(fit.likelihood),
        given_lengths=asked.length_scales,
        most_rows=asked.learning_rows,
    )
    return search.best(Scales(smooth.kernel, process.amplitude) if smooth.width else None)


def _hides_noise(likelihood: Likelihood) -> bool:
    """Tell whether some rows are bounds, or a beta's ends.

    Their working response does not scatter with the noise, and a search would take it to be none.
    """
    return bool(likelihood.censored.any()) or 1 in likelihood.family.support.atoms


def _working_response(process: Process, x: np.ndarray, most_rows: int) -> Response:
    """Return what the rows say of the functions that have the smooth term, less any other terms.

    A line is not taken out but integrated over, since it and the smooth term explain alike. So
    are a formula's terms, or f would take a group's effect for its own.
    """
    fit = process.fit
    family = fit.model.family
    slopes, information = fit.derivatives
    precisions = np.einsum("jjn->jn", information)
    precisions = np.maximum(precisions, 1e-4 * precisions.mean(axis=1, keepdims=True) + 1e-300)
    values = fit.f + slopes / precisions
    line = np.zeros((len(x), 0))
    functions = []
    for placed in fit.model.placed:
        if placed.term.is_stated:
            continue
        columns = fit.design.columns_of(placed)
        if placed.term is process.smooth:
            functions.append(placed.function)
        elif placed.term.scale is not None:
            values[placed.function] -= columns @ fit.coefficients[placed.coefficients]
        elif placed.function == 0:
            line = np.hstack([line, columns])
    told = np.arange(len(x))
    if family.zeros and not family.support.discrete:  # a hurdle's zeros tell nothing of the amounts
        told = np.flatnonzero(fit.likelihood.y)
    response = Response(
        x[told],
        values[functions][:, told],
        precisions[functions][:, told],
        fit.likelihood.weights[told],
        line[told],
        copies_mislead=not family.support.has_ties,
        counts_rows_once=family.varying,  # as in `Laplace.counted`
    )
    if not fit.model.has_stated_terms:
        return response
    return response.beside(_stated_covariance(fit, told[:most_rows]))


def _stated_covariance(fit: Laplace, rows: np.ndarray) -> np.ndarray:
    """Return the prior covariance of the first function's stated terms, at some rows."""
    covariance = np.zeros((len(rows), len(rows)))
    for placed in fit.model.placed:
        if placed.function or not (placed.term.is_stated and placed.term.width):
            continue
        columns = sparse.csr_array(fit.design.columns_of(placed)[rows])
        entries = placed.term.prior.precision(fit.values[placed.scalars])
        precision = splu(sparse.csc_array((entries.values, (entries.rows, entries.columns))))
        for band in bands(len(covariance)):  # a term may be far wider than the rows are many
            covariance[:, band] += columns @ precision.solve(columns[band].toarray().T)
    return covariance
