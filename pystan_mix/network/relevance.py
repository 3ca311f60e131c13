"""The prior of each input's relevance, and where its chains start."""

import numpy as np

from pystan_mix.core.likelihood import Likelihood
from pystan_mix.latent.learning import Wanted, learn

# The ball spreads a neuron's weight over all the inputs, so those that matter must stand about as
# many times above the rest as there are inputs.
_LOG_SD = 2.5
_SCREEN = Wanted(trend=False, most_terms=100, learning_rows=600)


def relevance_prior(n_inputs: int) -> tuple[float, float]:
    """Return the median and the log sd."""
    return 1 / max(n_inputs, 1), _LOG_SD


def screened(rows: Likelihood, inputs: np.ndarray) -> np.ndarray:
    """Return a quick Gaussian process's inverse length scales, with the largest at 1.

    From equal relevances a chain finds the inputs with a slope, and misses those with only a curve.
    """
    some = slice(_SCREEN.learning_rows)
    features = learn(rows.take(some), inputs[some], _SCREEN).features
    lengths = features.length_scales[0] * features.widths
    return lengths.min() / lengths
