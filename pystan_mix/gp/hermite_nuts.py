"""NUTS on the Hermite terms under normal noise, through `gp.stan`, which needs only their sums."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pystan_mix.core.model import Model
from pystan_mix.core.priors import LOG_SD
from pystan_mix.core.rows import Rows
from pystan_mix.engine import stan
from pystan_mix.engine.build import Program
from pystan_mix.engine.sampler import Draws, State
from pystan_mix.gp.length_prior import typical_length
from pystan_mix.solvers.closed_form import Conditionals, from_directions
from pystan_mix.solvers.nuts import Nuts
from pystan_mix.solvers.sums import Spectrum
from pystan_mix.terms.hermite import Hermite

PROGRAM = Program("gp", ("gp.stanfunctions",))
_FEW_ROWS = 200  # below which the curvature varies much across the posterior of the scales
_TYPICAL_LEAPFROGS = 15
_LOG_LENGTH_SD = 0.25  # a guess at the posterior's, from which the metric is adapted


@dataclass(frozen=True, eq=False)
class HermiteNuts(Nuts):
    """A position has the learned log scalars, and any log length scales in widths.

    If there are none of those it has beta, the coefficients along the spectrum's directions.
    """

    hermite_model: Model
    basis: Hermite
    spectrum: Spectrum
    estimates: np.ndarray  # of the amplitude and the noise
    rows: Rows | None = None  # all of them, if the length scales are sampled

    @property
    def model(self) -> Model:
        return self.hermite_model

    @property
    def program(self) -> Program:
        return PROGRAM

    @property
    def target_acceptance(self) -> float:
        return 0.95 if self._n_scales and self.spectrum.rows < _FEW_ROWS else 0.8

    @property
    def adapts_metric(self) -> bool:
        # CmdStan shrinks a metric towards 1e-3, which is far too wide for the noise of many rows.
        return self.rows is not None

    def step_work(
        self, batch_size: int, leapfrogs: float | None = None, state: State | None = None
    ) -> float:
        width = self.basis.width
        rank = len(self.spectrum.singular_values)
        if self.rows is None:
            gradient = 3e-6 + 6e-8 * rank
        else:
            each_cell = 3e-8 * self.basis.n_inputs + 4e-10 * rank
            gradient = 2e-5 + self.spectrum.rows * width * each_cell
        if leapfrogs is None:
            leapfrogs = _TYPICAL_LEAPFROGS
        return float(leapfrogs * gradient + 1e-6 * width)

    def data(self, *, drawing: bool) -> stan.Data:
        return self._data | stan.Data.of(draw_coefficients=int(drawing))

    def first_state(self, rng: np.random.Generator) -> State:
        centre, spread = self._guess()
        # Stan has already put beta on the scale of its posterior.
        metric = spread**2 if self._n_scales else np.ones(len(spread))
        return {
            "position": rng.normal(centre, 2 * spread)[None],
            "step_size": np.array([0.5]),
            "metric": metric[None],
        }

    def parameters_at(self, position: np.ndarray) -> dict[str, np.ndarray]:
        parts = np.split(position, [self.model.priors.learned.sum(), self._n_scales])
        return dict(zip(("log_scalars", "log_length_scales", "beta"), parts, strict=True))

    def draws_from(self, rng: np.random.Generator, output: np.ndarray) -> Draws:
        priors = self.model.priors
        scales = np.exp(output[:, : self._n_scales])
        coefficients = output[:, self._n_scales :]
        draws = dict(zip(priors.learned_names, scales.T, strict=False))
        if self.rows is None:
            amplitudes = draws.get("amplitude", np.full(len(output), priors["amplitude"].centre))
            coefficients = from_directions(rng, self.spectrum, coefficients, amplitudes)
        else:
            draws["length_scale"] = scales[:, len(priors.learned_names) :] * self.basis.widths
        return draws | {"coefficients": coefficients}

    @cached_property
    def _data(self) -> stan.Data:
        basis = self.basis
        priors = self.model.priors
        shared = stan.Data.of(
            n=float(self.spectrum.rows),
            learn=priors.learned.astype(int),
            centre=priors.centre,
            prior_log_sd=LOG_SD,
            design_precision=basis.design_precision,
            length_centre=typical_length(basis.n_inputs),
        )
        if self.rows is None:
            no_rows = stan.Data.of(d=0, m=0, k=0, X=[], y=[], degrees=[])
            return shared | _spectrum_data(self.spectrum) | no_rows
        rows = stan.Data.of(
            d=basis.n_inputs,
            m=len(self.rows),
            k=basis.width,
            X=basis.standardised(self.rows.inputs),
            y=self.model.target.apply(self.rows.y),
            degrees=basis.degrees,
        )
        return shared | _spectrum_data(Spectrum.empty(0)) | rows

    @property
    def _n_scales(self) -> int:
        n_lengths = 0 if self.rows is None else self.basis.n_inputs
        return int(self.model.priors.learned.sum()) + n_lengths

    def _guess(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a rough posterior mean and sd of the position."""
        if not self._n_scales:
            given = Conditionals(self.basis, self.spectrum, self.estimates[None])
            return given.means[:, 0], np.sqrt(given.variances[:, 0])
        # From the Fisher information of the log scalars.
        amplitude, noise = self.estimates
        signal = np.square(amplitude * self.spectrum.singular_values)
        shares = signal / (signal + noise**2)
        counts = np.array([shares @ shares, self.spectrum.rows - shares @ (2 - shares)])
        learned = self.model.priors.learned
        centre = np.log(self.estimates[learned])
        spread = (2 * counts + LOG_SD**-2)[learned] ** -0.5
        if self.rows is None:
            return centre, spread
        log_lengths = np.log(self.basis.length_scales / self.basis.widths)
        return np.r_[centre, log_lengths], np.r_[spread, np.full(len(log_lengths), _LOG_LENGTH_SD)]


def _spectrum_data(spectrum: Spectrum) -> stan.Data:
    return stan.Data.of(
        r=len(spectrum.singular_values),
        singular_values=spectrum.singular_values,
        projections=spectrum.projections,
        residual=spectrum.residual,
    )
