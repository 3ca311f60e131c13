"""From a Gaussian process's arguments to what it learns on its rows, within its limits."""

import numpy as np

from pystan_mix.core.family import Family
from pystan_mix.core.model import Model
from pystan_mix.gp.prior import Specification
from pystan_mix.gp.settings import MAX_TERMS, Arguments
from pystan_mix.settings import check_size
from pystan_mix.tables import Encoder

# Rows × coefficients. Every gradient visits them all.
MAX_CELLS = {"exact": 1e8, "stan": 2e7}
# n_terms="auto" keeps within so many cells, and these bounds on the terms of all the functions.
_AUTO_CELLS = {"exact": 1e7, "stan": 1.5e6}
_AUTO_TERMS = {"exact": (200, 1500), "stan": (100, 500)}
_AUTO_COEFFICIENTS = MAX_TERMS // 2  # whose covariance takes 130 MB
_BESIDE_STATED = 500  # a formula's scalars take hundreds of factorisations, and not a dozen
FEWEST_TERMS = 30  # of each function


def specification(
    arguments: Arguments, model: Model, encoder: Encoder, trend: bool, n_rows: int
) -> Specification:
    """Return the process for so many distinct rows, beside the terms that `model` states."""
    family = model.family
    is_stated = model.has_stated_terms
    # A formula may leave f no inputs, and then it is only the intercept.
    covariance = "linear" if is_stated and not encoder.width else arguments.covariance
    line_width = 1 + encoder.width if trend else 0
    most_terms = _most_terms(arguments, family, n_rows, line_width)
    if is_stated and arguments.n_terms == "auto":
        most_terms = min(most_terms, _BESIDE_STATED)
    smooth_width = 0 if covariance == "linear" else min(most_terms, n_rows)
    _check_size(arguments, family, n_rows, smooth_width + line_width)
    terms_are_stated = arguments.n_terms != "auto"
    return Specification(
        covariance=covariance,
        trend=trend,
        scale=arguments.scale,
        length_scales=arguments.given_lengths(encoder, n_rows),
        amplitude=arguments.amplitude,
        noise=arguments.noise,
        most_terms=most_terms,
        all_terms=terms_are_stated,
        neighbours=arguments.method == "exact" and not (terms_are_stated or is_stated),
    )


def room_for_terms(functions: int, line_width: int) -> int:
    """Return how many terms each function can afford, beside the coefficients of its line."""
    return _AUTO_COEFFICIENTS // functions - line_width


def affordable_terms(method: str, n_rows: int) -> int:
    """Return how many n_terms="auto" allows a single function."""
    return int(np.clip(_AUTO_CELLS[method] / n_rows, *_AUTO_TERMS[method]))


def _most_terms(arguments: Arguments, family: Family, n_rows: int, line_width: int) -> int:
    """Return how many terms each function may have."""
    if arguments.n_terms != "auto":
        return arguments.n_terms
    in_all = affordable_terms(arguments.method, n_rows)
    n_processes = sum(function.is_main for function in family.functions)
    each = min(int(in_all / np.sqrt(n_processes)), room_for_terms(family.outputs, line_width))
    return max(each, FEWEST_TERMS)


def _check_size(arguments: Arguments, family: Family, n_rows: int, width: int) -> None:
    """Refuse a fit that is too large, given the coefficients of each function."""
    check_size(
        f"{n_rows:,} distinct rows of {width:,} terms",
        n_rows * width,
        MAX_CELLS[arguments.method],
        "Lower n_terms, fit a sample of the rows, or use the network.",
    )
    count = family.outputs * width
    what = f"The covariance of {count:,} coefficients"
    check_size(what, count**2, MAX_TERMS**2, "Lower n_terms, or use the network.")
