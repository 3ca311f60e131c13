"""What a network learns besides its weights."""

from typing import NamedTuple

import numpy as np


class Split(NamedTuple):
    """The parts of an array of `scalars`."""

    positive: np.ndarray  # in the order of the network's priors
    line: np.ndarray  # (..., output, input). Under the relevance prior a slope is this times that
    coefficients: np.ndarray  # of the model's terms
