"""The evidence of some rows under the Hermite terms alone, which is cheap on many rows.

With G the eigenfunctions, as (eigenfunction, row), the rows' covariance is amplitude² C, where
C = G'G + ridge I. The work is done on the shorter side of G.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from pystan_mix.core import triangles
from pystan_mix.gp.evidence import JITTER
from pystan_mix.solvers.climbing import Curved
from pystan_mix.terms.hermite import Hermite


class _Inverse(NamedTuple):
    """What is needed of C⁻¹."""

    solve: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # gives C⁻¹ v and G C⁻¹ v
    after_g: np.ndarray  # G C⁻¹
    trace: float
    log_determinant: float  # of C itself


def truncated_evidence(
    basis: Hermite, inputs: np.ndarray, y: np.ndarray, point: np.ndarray
) -> Curved:
    """Return its logarithm for the degrees of `basis`, with its gradient and its information.

    The point holds the logarithms of the length scales, then of the amplitude and the noise.
    """
    basis = replace(basis, length_scales=np.exp(point[:-2]))
    amplitude2, noise2 = np.exp(2 * point[-2:])
    noise_share = noise2 / amplitude2
    ridge = noise_share + JITTER
    g = basis.eigenfunctions(inputs)
    inverse = _by_rows(g, ridge) if len(y) <= basis.width else _by_coefficients(g, ridge)
    weights, mean = inverse.solve(y)
    misfit = (ridge * weights @ weights + mean @ mean) / amplitude2
    height = -(len(y) * np.log(2 * np.pi * amplitude2) + inverse.log_determinant + misfit) / 2

    # Rasmussen & Williams (2006), (5.9). Each change is a derivative of C, times the weights.
    slopes = []
    changes = []
    for g_slope in basis.length_slopes(inputs, g):
        f_slope = mean @ g_slope
        slopes.append(f_slope @ weights / amplitude2 - np.vdot(inverse.after_g, g_slope))
        changes.append(f_slope + (g_slope @ weights) @ g)
    by_noise = noise_share * (weights @ weights / amplitude2 - inverse.trace)
    slopes += [misfit - len(y) - by_noise, by_noise]
    changes += [2 * mean @ g, 2 * noise_share * weights]

    # The average information of Gilmour, Thompson & Cullis (1995), as for the whole process.
    solved, coefficients = inverse.solve(np.column_stack(changes))
    information = (ridge * solved.T @ solved + coefficients.T @ coefficients) / (2 * amplitude2)
    return Curved(float(height), np.array(slopes), information)


def _by_rows(g: np.ndarray, ridge: float) -> _Inverse:
    """Work on the rows' covariance."""
    factor, inverse, log_determinant = _inverted(g.T @ g, ridge)

    def solve(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        solved = linalg.cho_solve((factor.T, False), values, check_finite=False)
        return solved, g @ solved

    return _Inverse(solve, g @ inverse, inverse.trace(), log_determinant)


def _by_coefficients(g: np.ndarray, ridge: float) -> _Inverse:
    """Work on the coefficients' precision, by Woodbury's identity."""
    factor, inverse, log_determinant = _inverted(g @ g.T, ridge)
    spare_rows = g.shape[1] - len(g)

    def solve(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        coefficients = linalg.cho_solve((factor.T, False), g @ values, check_finite=False)
        return (values - g.T @ coefficients) / ridge, coefficients

    trace = inverse.trace() + spare_rows / ridge
    return _Inverse(solve, inverse @ g, trace, log_determinant + spare_rows * np.log(ridge))


def _inverted(matrix: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the factor, inverse and log determinant of matrix + ridge I, spoiling `matrix`."""
    matrix.flat[:: len(matrix) + 1] += ridge
    factor = triangles.factor(matrix)
    lower = triangles.invert_product(factor.copy())
    inverse = lower + lower.T
    inverse.flat[:: len(matrix) + 1] /= 2
    return factor, inverse, 2 * np.log(factor.diagonal()).sum()
