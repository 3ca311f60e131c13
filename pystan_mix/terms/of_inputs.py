"""What the terms that are functions of the encoded inputs share."""

from dataclasses import dataclass

import numpy as np

from pystan_mix.core.rows import Rows
from pystan_mix.core.term import Term

_FARTHEST = 1e60  # in widths, so that a square is finite
WAVE_NORMALS = 3  # the random numbers that a wave in one input takes
# As its input, whole numbers below LABELS with this length scale give uncorrelated values.
LABELS = 2**20
LABEL_LENGTH = np.array([0.1])


@dataclass(frozen=True, eq=False)
class OfInputs(Term):
    """Its x is the encoded inputs less their `centres`, over their `widths`."""

    centres: np.ndarray  # (input,)
    widths: np.ndarray  # (input,)

    @property
    def n_inputs(self) -> int:
        return len(self.centres)

    def standardised(self, inputs: np.ndarray) -> np.ndarray:
        """Return x."""
        with np.errstate(over="ignore"):
            return np.clip((inputs - self.centres) / self.widths, -_FARTHEST, _FARTHEST)


@dataclass(frozen=True, eq=False)
class Expansion(OfInputs):
    """A Gaussian process of variance 1, cut to its leading eigenfunctions. The rest is unseen."""

    @property
    def n_normals(self) -> int:
        return 2 + self.n_inputs

    @property
    def roughest_lengths(self) -> np.ndarray:
        """The length scales, in units of x, of the part that the truncation cuts most."""
        raise NotImplementedError

    def stand_in(self, rows: Rows, normals: np.ndarray) -> np.ndarray:
        return random_wave(self.standardised(rows.inputs), self.roughest_lengths, normals)


def random_wave(x: np.ndarray, length_scales: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Return u cos(ω·x/ℓ) + v sin(ω·x/ℓ) as (..., row), where `normals` ends in (u, v, ω).

    That is exactly standard normal at each x, and has the squared exponential as its covariance.
    """
    u = normals[..., :1]
    v = normals[..., 1:2]
    frequencies = normals[..., 2:] / length_scales
    return np.hypot(u, v) * np.cos(frequencies @ x.T - np.arctan2(v, u))
