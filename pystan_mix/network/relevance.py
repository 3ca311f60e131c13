"""The prior of each input's relevance, and where its chains start."""

import numpy as np

from pystan_mix.core.model import Model
from pystan_mix.core.priors import Parameter
from pystan_mix.core.rows import Rows
from pystan_mix.gp.learning import learn
from pystan_mix.gp.prior import Specification

# The ball spreads a neuron's weight over all the inputs, so those that matter must stand about as
# many times above the rest as there are inputs.
_LOG_SD = 2.5
_SCREEN = Specification(trend=False, most_terms=100, learning_rows=600)


def relevance_priors(n_inputs: int) -> list[Parameter]:
    return [Parameter(f"relevance_{index}", 1 / n_inputs, _LOG_SD) for index in range(n_inputs)]


def screened(stated: Model, rows: Rows) -> np.ndarray:
    """Return a quick Gaussian process's inverse length scales, with the largest at 1.

    From equal relevances a chain finds the inputs with a slope, and misses those with only a curve.
    """
    smooth = learn(stated, rows.take(slice(_SCREEN.learning_rows)), _SCREEN).smooth
    assert smooth is not None
    lengths = smooth.length_scales[0] * smooth.widths
    return lengths.min() / lengths
