"""Linear models of a network's rows, which guide its samplers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.model import Design
from pystan_mix.core.priors import Parameter
from pystan_mix.core.rows import Rows
from pystan_mix.core.term import Term
from pystan_mix.solvers.laplace import Laplace
from pystan_mix.solvers.positive import Constraint
from pystan_mix.solvers.tuning import tuned
from pystan_mix.terms.curves import Curves, bumps_at_quantiles
from pystan_mix.terms.line import Line, line_sds

_CURVES_SCALE = Parameter("stand_in", 0.3)
_MOST_BUMPS = 200  # more would cost more than they save


def with_lines(design: Design, X: np.ndarray, sds: np.ndarray) -> Design:
    """Return the design in which each function starts with its line, in units of its prior sds."""
    if not len(sds):
        return design
    n_inputs = X.shape[1] - 1
    lines = [Line(np.zeros(n_inputs), np.ones(n_inputs), own) for own in sds.T]
    return _starting_with(design, lines, X)


def linear_fit(likelihood: Likelihood, design: Design) -> Laplace:
    """Fit the scalars and the coefficients, with those of monotone curves kept positive."""
    fit = tuned(Laplace.start(likelihood, design, design.model.priors.centre))
    if not len(design.model.positive_places):
        return fit
    return replace(fit, coefficients=Constraint(fit.coefficients, fit.factor).mode)


def stand_in(likelihood: Likelihood, X: np.ndarray, design: Design, trend: bool) -> np.ndarray:
    """Guess what the networks will add to any `trend`, (output, row), by a curve for each input.

    Terms that were fitted without it would take the networks' work for their own, or for noise.
    """
    inputs = X[:, 1:]
    functions = likelihood.family.functions
    bumps = bumps_at_quantiles(inputs)[:_MOST_BUMPS]
    if trend and not len(bumps):
        return np.zeros_like(likelihood.shift)
    if len(bumps):
        n_inputs = inputs.shape[1]
        curves = Curves(np.zeros(n_inputs), np.ones(n_inputs), bumps, scale=_CURVES_SCALE)
        design = _starting_with(design, [curves] * len(functions), X)
    sds = np.column_stack([line_sds(inputs, function) for function in functions])
    design = with_lines(design, X, sds)
    fit = tuned(Laplace.start(likelihood, design, design.model.priors.centre), roughly=True)

    width = len(sds) + len(bumps)
    pairs = zip(design.columns, design.model.spans, strict=True)
    f = np.array([columns[:, :width] @ fit.coefficients[span][:width] for columns, span in pairs])
    return f - (X @ np.linalg.lstsq(X, f.T)[0]).T if trend else f


def _starting_with(design: Design, firsts: Sequence[Term], X: np.ndarray) -> Design:
    """Put a term of the network's inputs before each function's own."""
    rows = Rows.of(X[:, 1:])
    terms = []
    columns = []
    for function, first in enumerate(firsts):
        terms.append((first, *design.model.terms[function]))
        columns.append(np.hstack([first.columns(rows), design.columns[function]]))
    model = replace(design.model, terms=tuple(terms))
    return replace(design, model=model, columns=tuple(columns))
