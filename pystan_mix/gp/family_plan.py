"""From a Gaussian process's arguments to the latent model that it learns, within its limits."""

import numpy as np

from pystan_mix.core.family import Family
from pystan_mix.core.job import Settings
from pystan_mix.gp.settings import MAX_TERMS, Model
from pystan_mix.latent.learning import Wanted
from pystan_mix.settings import check_size
from pystan_mix.tables import Encoder
from pystan_mix.theory.gp_rates import gp_rescaling

# Rows × coefficients. Every gradient visits them all.
MAX_CELLS = {"exact": 1e8, "stan": 2e7}
# n_terms="auto" keeps within so many cells, and these bounds on the terms of all the functions.
_AUTO_CELLS = {"exact": 1e7, "stan": 1.5e6}
_AUTO_TERMS = {"exact": (200, 1500), "stan": (100, 500)}
_AUTO_COEFFICIENTS = MAX_TERMS // 2  # whose covariance takes 130 MB
FEWEST_TERMS = 30  # of each function


def wanted_for(
    settings: Settings, family: Family, encoder: Encoder, n_rows: int, trend: bool
) -> Wanted:
    """Return the model for so many distinct rows."""
    model, linear = Model.of(settings), settings["covariance"] == "linear"
    lengths = model.given_lengths(encoder)
    if model.smoothness is not None:
        rate = gp_rescaling(n_rows, model.smoothness, n_inputs=max(encoder.width, 1))
        lengths = np.full(encoder.width, 1 / (np.sqrt(2) * rate))
    most = _most_terms(model, n_rows, family, (1 + encoder.width) * trend, linear)
    fixed = model.n_terms != "auto"
    scalars = model.amplitude, model.noise
    return Wanted(
        settings["covariance"],
        trend,
        model.scale,
        lengths,
        *scalars,
        most,
        fixed,
        model.method == "exact" and not fixed,
    )


def room_for_terms(functions: int, line: int) -> int:
    """Return how many terms each function can afford, beside its `line` of coefficients."""
    return _AUTO_COEFFICIENTS // functions - line


def _most_terms(model: Model, n_rows: int, family: Family, line: int, linear: bool) -> int:
    """Return how many terms each function may have, or refuse a fit that is too large."""
    functions, most = 1 if family.varying else family.outputs, model.n_terms
    if most == "auto":
        most = int(np.clip(_AUTO_CELLS[model.method] / n_rows, *_AUTO_TERMS[model.method]))
        room = room_for_terms(family.outputs, line)
        most = max(min(int(most / np.sqrt(functions)), room), FEWEST_TERMS)
    width = min(most, n_rows) * (not linear) + line
    cure = "Lower n_terms, fit a sample of the rows, or use the network."
    check_size(
        f"{n_rows:,} distinct rows of {width:,} terms",
        n_rows * width,
        MAX_CELLS[model.method],
        cure,
    )
    what = f"The covariance of {family.outputs * width:,} coefficients"
    check_size(
        what, (family.outputs * width) ** 2, MAX_TERMS**2, "Lower n_terms, or use the network."
    )
    return most
