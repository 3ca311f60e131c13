"""The coordinates z in which Stan samples a model's coefficients, from Laplace's approximation.

This is the twin of `coefficients_lp` in `stan/terms.stanfunctions`, which says how they work.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from pystan_mix.core.model import Design, Model
from pystan_mix.engine.stan import Data
from pystan_mix.solvers.laplace import Laplace


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Its arrays are padded with zeros to the width of the widest function."""

    design: Design
    scale_guess: np.ndarray
    noise_guess: float
    axes: np.ndarray  # (function, coefficient, axis)
    scale_shares: np.ndarray  # (scale, axis)
    other_shares: np.ndarray  # (function, axis)
    modes: np.ndarray  # (function, axis)

    @classmethod
    def of(cls, fit: Laplace) -> Self:
        """Return the coordinates in which this approximation is standard normal."""
        model = fit.model
        widest = max(model.widths)
        axes = np.zeros((len(model.widths), widest, widest))
        scale_shares = np.zeros((len(model.scaled), widest))
        other_shares = np.ones((len(model.widths), widest))
        modes = np.zeros((len(model.widths), widest))
        precision = fit.precision(fit.derivatives[1]) if widest else np.zeros((0, 0))
        for function, (span, width) in enumerate(zip(model.spans, model.widths, strict=True)):
            if not width:
                continue
            whole = precision[span, span]
            own = _diagonalised(whole, _scales_precisions(fit, function))
            axes[function, :width, :width] = own.axes
            padded = axes[function, :width, :width]
            modes[function, :width] = padded.T @ whole @ fit.coefficients[span]
            for place, shares in own.shares.items():
                scale_shares[place, :width] = shares
                other_shares[function, :width] -= shares
        scales = fit.values[: len(model.scaled)]
        other_shares = np.maximum(other_shares, 0)
        return cls(fit.design, scales, fit.noise, axes, scale_shares, other_shares, modes)

    @property
    def model(self) -> Model:
        return self.design.model

    def coefficients(self, z: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return what z stands for, at values of the model's scalars. Leading axes broadcast."""
        parts = []
        for function, span in enumerate(self.model.spans):
            centre, spread = self._along_axes(function, values)
            parts.append((centre + spread * z[..., span]) @ self.axes_of(function).T)
        return np.concatenate(parts, axis=-1)

    def free(self, coefficients: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Undo `coefficients`."""
        parts = []
        for function, span in enumerate(self.model.spans):
            centre, spread = self._along_axes(function, values)
            along = coefficients[..., span] @ np.linalg.inv(self.axes_of(function)).T
            parts.append((along - centre) / spread)
        return np.concatenate(parts, axis=-1)

    def axes_of(self, function: int) -> np.ndarray:
        """Return one function's, as (coefficient, axis). Each is about a posterior sd long."""
        width = self.model.widths[function]
        return self.axes[function, :width, :width]

    def data(self) -> Data:
        """Return what `stan/terms.standata` declares."""
        model = self.model
        firsts = {}  # of each distinct sum of terms, among all the columns
        distinct_columns: list[np.ndarray] = []
        for terms, columns in zip(model.terms, self.design.columns, strict=True):
            if terms not in firsts:
                firsts[terms] = 1 + sum(each.shape[1] for each in distinct_columns)
                distinct_columns.append(columns)
        all_columns = np.hstack(distinct_columns)
        with_coefficients = [placed for placed in model.placed if placed.term.width]
        return Data.of(
            k=all_columns.shape[1],
            columns=all_columns,
            first=[firsts[terms] for terms in model.terms],
            width=model.widths,
            n_terms=len(with_coefficients),
            n_scales=len(model.scaled),
            term_width=[placed.term.width for placed in with_coefficients],
            term_scale=[0 if each.scale is None else each.scale + 1 for each in with_coefficients],
            scale_guess=self.scale_guess,
            noise_guess=self.noise_guess,
            axes=self.axes,
            scale_function=[placed.function + 1 for placed in model.scaled],
            scale_share=self.scale_shares,
            other_share=self.other_shares,
            mode=self.modes,
        )

    def _along_axes(self, function: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return roughly the mean and the sd of one function's coefficients along its axes."""
        model = self.model
        width = model.widths[function]
        noise = np.asarray(model.family.noise_of(model.given(values)))[..., None]
        sharpening = np.square(self.noise_guess / noise) if function == 0 else 1.0
        precision = self.other_shares[function, :width] * sharpening
        for place, placed in enumerate(model.scaled):
            if placed.function == function:
                change = values[..., place, None] / self.scale_guess[place]
                precision = precision + self.scale_shares[place, :width] / np.square(change)
        return self.modes[function, :width] * sharpening / precision, precision**-0.5


class _Axes(NamedTuple):
    """Directions of unit precision, and the share of that which is due to each scale's prior."""

    axes: np.ndarray
    shares: dict[int, np.ndarray]


def _scales_precisions(fit: Laplace, function: int) -> dict[int, np.ndarray]:
    """Return the prior precision that each of a function's scales gives its coefficients."""
    precisions = {}
    for place, placed in enumerate(fit.model.scaled):
        if placed.function == function:
            precisions[place] = np.zeros(fit.model.widths[function])
            precisions[place][placed.columns] = 1 / fit.values[place] ** 2
    return precisions


def _diagonalised(whole: np.ndarray, priors: dict[int, np.ndarray]) -> _Axes:
    """Find axes that diagonalise the whole precision, and as nearly as may be each scale's part.

    For one scale that is exact. Several are given unequal weights, which keeps their axes apart.
    """
    weights = {place: 1 / rank for rank, place in enumerate(priors, 1)}
    blend = sum((weights[place] * priors[place] for place in priors), np.zeros(len(whole)))
    left, axes = linalg.eigh(np.diag(blend), whole + 1e-12 * np.diag(whole.diagonal()))
    shares = {}
    for place in reversed(priors):  # the eigenvalues are the weighted sum of the shares
        shares[place] = left if weights[place] == 1 else priors[place] @ np.square(axes)
        left = left - weights[place] * shares[place]
    return _Axes(axes, {place: np.clip(share, 0, 1) for place, share in shares.items()})
