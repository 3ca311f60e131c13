"""The coordinates z in which Stan samples a model's coefficients, from Laplace's approximation.

This is the twin of `coefficients_lp` in `stan/terms.stanfunctions`, which says how they work.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from pystan_mix.core.model import Design, Model
from pystan_mix.engine.stan import Data
from pystan_mix.solvers.frames import Frame, frame_of
from pystan_mix.solvers.laplace import Laplace
from pystan_mix.solvers.positive import Constraint


@dataclass(frozen=True, eq=False)
class Coordinates:
    """In its methods leading axes broadcast, and a `shift` moves the centre of each axis."""

    design: Design
    scale_guess: np.ndarray  # the terms' scalars
    noise_guess: float
    frames: tuple[Frame, ...]
    modes: np.ndarray  # the centre of each axis

    @classmethod
    def of(cls, fit: Laplace) -> Self:
        """Return the coordinates in which this approximation is standard normal."""
        model = fit.model
        mode = fit.coefficients
        if len(model.positive_places):
            mode = Constraint(mode, fit.factor).mode
        frames = tuple(frame_of(fit, function) for function in range(len(model.terms)))
        pairs = zip(frames, model.spans, strict=True)
        modes = np.concatenate([frame.centres_for(mode[span]) for frame, span in pairs])
        return cls(fit.design, fit.values[: model.n_term_scalars], fit.noise, frames, modes)

    @property
    def model(self) -> Model:
        return self.design.model

    @property
    def cells(self) -> int:
        """How many numbers a gradient visits. A sparse entry costs as much as many."""
        design = self.design
        entries = 0 if design.sparse is None else design.sparse.nnz * len(self.model.with_sparse)
        of_frames = sum(frame.axes.size + frame.follow.size for frame in self.frames)
        return sum(columns.size for columns in design.columns) + of_frames + 20 * entries

    def coefficients(self, z: np.ndarray, values: np.ndarray, shift: Any = 0.0) -> np.ndarray:
        """Return what z stands for, at values of the model's scalars."""
        parts = []
        for function, (frame, span) in enumerate(zip(self.frames, self.model.spans, strict=True)):
            kept, spread = self._at_scalars(function, values)
            along = kept * (self.modes + shift)[..., span] + spread * z[..., span]
            joint = along[..., : len(frame.axes)] @ frame.axes.T
            lone = along[..., len(frame.axes) :] + kept[..., len(frame.axes) :] * (
                joint @ frame.follow.T
            )
            parts += [joint, frame.lengths * lone]
        return np.concatenate(parts, axis=-1)

    def free(self, coefficients: np.ndarray, values: np.ndarray, shift: Any = 0.0) -> np.ndarray:
        """Undo `coefficients`."""
        parts = []
        for function, (frame, span) in enumerate(zip(self.frames, self.model.spans, strict=True)):
            kept, spread = self._at_scalars(function, values)
            own = coefficients[..., span]
            centres = (self.modes + shift)[..., span] + frame.followed(own)
            parts.append((frame.along_axes(own) - kept * centres) / spread)
        return np.concatenate(parts, axis=-1)

    def data(self) -> Data:
        """Return what `stan/terms.standata` declares."""
        model = self.model
        frames = self.frames
        widest = max(model.widths)
        most_joint = max(len(frame.axes) for frame in frames)
        most_lone = max(len(frame.lengths) for frame in frames)
        scale_shares = np.zeros((model.n_term_scalars, widest))
        scale_pulls = np.zeros_like(scale_shares)
        for frame in frames:
            for place, shares in frame.shares.items():
                scale_shares[place, : len(shares)] = shares
                scale_pulls[place, : len(shares)] = frame.pulls[place]
        return _terms_data(self.design) | Data.of(
            scale_guess=self.scale_guess,
            noise_guess=self.noise_guess,
            joint=[len(frame.axes) for frame in frames],
            axes=[_padded(frame.axes, most_joint, most_joint) for frame in frames],
            n_lone=most_lone,
            lone_length=[_padded(frame.lengths, most_lone) for frame in frames],
            follow=[_padded(frame.follow, most_lone, most_joint) for frame in frames],
            scale_function=[
                placed.function + 1 for placed in model.scaled for _ in placed.term.prior.parameters
            ],
            scale_share=scale_shares,
            scale_pull=scale_pulls,
            other_share=[_padded(self._other_shares(j), widest) for j in range(len(frames))],
            mode=[_padded(self.modes[span], widest) for span in model.spans],
        )

    def _other_shares(self, function: int) -> np.ndarray:
        """Return the share of each axis's precision that no scale gives. The rows give most."""
        shares = self.frames[function].shares.values()
        return np.maximum(np.ones(self.model.widths[function]) - sum(shares), 0)

    def _at_scalars(self, function: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return roughly the share of its centre that each axis keeps, and its sd."""
        model = self.model
        noise = np.asarray(model.family.noise_of(model.given(values)))[..., None]
        sharpening = np.square(self.noise_guess / noise) if function == 0 else 1.0
        precision = self._other_shares(function) * sharpening
        frame = self.frames[function]
        pull = sharpening
        for place, shares in frame.shares.items():
            change = values[..., place, None] / self.scale_guess[place]
            precision = precision + shares / np.square(change)
            pull = pull + frame.pulls[place] * (1 / np.square(change) - sharpening)
        return pull / precision, precision**-0.5


def _terms_data(design: Design) -> Data:
    """Return the part that defines the model."""
    model = design.model
    firsts = {}  # of each distinct sum of terms, among all the columns
    distinct_columns: list[np.ndarray] = []
    for terms, columns in zip(model.terms, design.columns, strict=True):
        if terms not in firsts:
            firsts[terms] = 1 + sum(each.shape[1] for each in distinct_columns)
            distinct_columns.append(columns)
    all_columns = np.hstack(distinct_columns)
    others = sparse.csr_array((len(design.rows), 0)) if design.sparse is None else design.sparse
    placed = [each for each in model.placed if each.term.width]
    priors = [each.term.prior for each in placed]
    return Data.of(
        k=all_columns.shape[1],
        columns=all_columns,
        first=[firsts[terms] for terms in model.terms],
        width=model.widths,
        dense=[columns.shape[1] for columns in design.columns],
        n_entries=others.nnz,
        sparse_value=others.data,
        sparse_column=others.indices + 1,
        sparse_start=others.indptr + 1,
        n_terms=len(placed),
        n_scales=model.n_term_scalars,
        term_width=[prior.width for prior in priors],
        term_prior=[prior.code for prior in priors],
        term_scale=[each.scalars.start + 1 if each in model.scaled else 0 for each in placed],
        term_block=[prior.block for prior in priors],
        gap=np.concatenate([[], *(prior.gaps for prior in priors)]),
    )


def _padded(values: np.ndarray, *shape: int) -> np.ndarray:
    return np.pad(values, [(0, size - own) for size, own in zip(shape, values.shape, strict=True)])
