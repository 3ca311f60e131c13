"""Draws of the coefficients, and of the function that they and the omitted terms make."""

from dataclasses import dataclass

import numpy as np

from pystan_mix.gp.basis import Basis, omitted_share
from pystan_mix.gp.closed_form import Conditionals
from pystan_mix.gp.statistics import Spectrum

_BLOCK_NUMBERS = 2**20  # in a temporary array: 8 MB


def from_directions(
    rng: np.random.Generator, spectrum: Spectrum, along: np.ndarray, amplitudes: np.ndarray
) -> np.ndarray:
    """Turn (draw, direction) values into (draw, term), with the prior across the directions."""
    directions = spectrum.directions
    if len(directions) == directions.shape[1]:
        return along @ directions
    prior = amplitudes[:, None] * rng.standard_normal((len(along), directions.shape[1]))
    return prior + (along - prior @ directions.T) @ directions


def draw_coefficients(
    rng: np.random.Generator, spectrum: Spectrum, scalars: np.ndarray, count: int
) -> np.ndarray:
    """Return (draw, term) independent draws from the closed form."""
    given = Conditionals(spectrum, scalars[None])
    along = rng.normal(given.means.T, np.sqrt(given.variances.T), (count, len(given.means)))
    return from_directions(rng, spectrum, along, np.full(count, scalars[0]))


def draw_remainder(rng: np.random.Generator, count: int, n_inputs: int) -> np.ndarray:
    """Return each draw's (u, v, ω), for the wave u cos(ω·x/ℓ) + v sin(ω·x/ℓ).

    With all of them standard normal, the wave is exactly standard normal at each x, and has the
    kernel as its covariance. Scaled by the omitted sd, it stands in for the omitted terms.
    """
    return rng.standard_normal((count, 2 + n_inputs))


@dataclass(frozen=True, eq=False)
class Functions:
    """Draws of f. The first axis of each array is the draw."""

    basis: Basis
    coefficients: np.ndarray
    amplitudes: np.ndarray
    remainder: np.ndarray
    length_scales: np.ndarray | None  # None if the draws share those of the basis

    def moments(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sum of the kept terms and the variance of the rest, as (draw, row)."""
        count, k = self.coefficients.shape
        kept, lost = np.empty((2, count, len(inputs)))
        size = max(1, _BLOCK_NUMBERS // (k if self.length_scales is None else k * count))
        for first in range(0, len(inputs), size):
            rows = slice(first, first + size)
            block = inputs[rows]
            if self.length_scales is None:
                terms = self.basis.terms(block)
                kept[:, rows], lost[:, rows] = self.coefficients @ terms, omitted_share(terms)
            else:
                lengths = self.length_scales.repeat(len(block), axis=0)
                terms = self.basis.terms(np.tile(block, (count, 1)), lengths)
                by_draw = terms.reshape(k, count, -1)
                kept[:, rows] = np.einsum("sj,jsn->sn", self.coefficients, by_draw)
                lost[:, rows] = omitted_share(terms).reshape(count, -1)
        lost *= self.amplitudes[:, None] ** 2
        return kept, lost

    def at(self, inputs: np.ndarray) -> np.ndarray:
        """Return f, as (draw, row)."""
        lengths = self.basis.length_scales if self.length_scales is None else self.length_scales
        u, v = self.remainder[:, :1], self.remainder[:, 1:2]
        frequencies = self.remainder[:, 2:] * self.basis.widths / lengths
        height, phase = np.hypot(u, v), np.arctan2(v, u)
        f = np.empty((len(u), len(inputs)))
        size = max(1, _BLOCK_NUMBERS // len(u))
        for first in range(0, len(inputs), size):
            block = inputs[first : first + size]
            kept, lost = self.moments(block)
            wave = height * np.cos(frequencies @ self.basis.standardise(block).T - phase)
            f[:, first : first + size] = kept + np.sqrt(lost) * wave
        return f
