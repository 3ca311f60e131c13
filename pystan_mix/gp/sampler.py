"""NUTS on the coefficient model, through `gp.stan`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pystan_mix.engine import stan
from pystan_mix.engine.build import Program
from pystan_mix.engine.chains import Draws, Sampler, State, WarmedUp, transition_statistics
from pystan_mix.engine.runner import Runner
from pystan_mix.gp.basis import Basis
from pystan_mix.gp.closed_form import PRIOR_LOG_SD, SCALARS, Conditionals, ScalarPrior
from pystan_mix.gp.design import length_prior_median
from pystan_mix.gp.draws import draw_remainder, from_directions
from pystan_mix.gp.statistics import Spectrum

PROGRAM = Program("gp", ("gp.stanfunctions",))
_SHORTEST_WITH_METRIC = 150  # CmdStan's windows need this much warm-up
_FEW_ROWS = 200  # below which the scales need shorter steps


@dataclass(frozen=True, eq=False)
class Nuts(Sampler):
    """A `Sampler` with one chain to a process.

    A state's position lists Stan's parameters: the learned log scalars, then the log length
    scales in widths if they are sampled; or, if there are none of those, beta.
    """

    basis: Basis
    spectrum: Spectrum
    prior: ScalarPrior
    scalars: np.ndarray  # the point estimates
    rows: tuple[np.ndarray, np.ndarray] | None = None  # inputs and y, to sample the length scales

    def step_work(
        self, batch_size: int, leapfrogs: float | None = None, state: State | None = None
    ) -> float:
        k, r = self.basis.n_terms, len(self.spectrum.singular_values)
        gradient = 3e-6 + 6e-8 * r
        if self.rows is not None:
            gradient = 2e-5 + self.spectrum.rows * k * (3e-8 * self.basis.n_inputs + 4e-10 * r)
        return float((15 if leapfrogs is None else leapfrogs) * gradient + 1e-6 * k)

    def warm_up(
        self, runner: Runner, rng: np.random.Generator, chains: int, steps: int
    ) -> WarmedUp:
        centre, spread = self._guess()
        state = {
            "position": rng.normal(centre, 2 * spread)[None],
            "step_size": np.array([0.5]),
            # Stan has already put beta on the scale of its posterior.
            "metric": (spread**2 if self._n_scales else np.ones(len(spread)))[None],
        }
        # CmdStan shrinks a metric towards 1e-3, which is far too wide for the noise of many rows.
        adapt = self.rows is not None and steps >= _SHORTEST_WITH_METRIC
        if steps:
            state = self._run(runner, rng, state, draws=0, warmup=steps, adapt_metric=adapt)[0]
        return WarmedUp(state, steps, steps * self.step_work(chains))

    def advance(
        self, runner: Runner, rng: np.random.Generator, state: State, steps: int
    ) -> tuple[State, Draws]:
        state, run = self._run(runner, rng, state, draws=steps)
        learned = [name for name, flag in zip(SCALARS, self.prior.learned, strict=True) if flag]
        scales, coefficients = (
            np.exp(run.values[:, : self._n_scales]),
            run.values[:, self._n_scales :],
        )
        draws = dict(zip(learned, scales.T, strict=False))
        if self.rows is None:
            amplitudes = draws.get("amplitude", np.full(steps, self.prior.centre[0]))
            coefficients = from_directions(rng, self.spectrum, coefficients, amplitudes)
        else:
            draws["length_scale"] = scales[:, len(learned) :] * self.basis.widths
        draws["coefficients"] = coefficients
        draws["remainder"] = draw_remainder(rng, steps, self.basis.n_inputs)
        draws |= transition_statistics(run) | {key: run.statistics[key] for key in ("lp", "energy")}
        return state, {name: values[None] for name, values in draws.items()}

    @cached_property
    def data(self) -> stan.Data:
        """All the program's data but `draw_coefficients`."""
        basis, sampled = self.basis, self.rows is not None
        spectrum = Spectrum.empty(0) if sampled else self.spectrum
        inputs, y = self.rows or (np.zeros((0, basis.n_inputs)), np.zeros(0))
        return stan.Data.of(
            n=float(self.spectrum.rows),
            r=len(spectrum.singular_values),
            singular_values=spectrum.singular_values,
            projections=spectrum.projections,
            residual=spectrum.residual,
            learn=self.prior.learned.astype(int),
            centre=self.prior.centre,
            prior_log_sd=PRIOR_LOG_SD,
            d=basis.n_inputs * sampled,
            m=len(y),
            k=basis.n_terms * sampled,
            X=basis.standardise(inputs),
            y=y,
            degrees=basis.degrees if sampled else [],
            design_precision=basis.design_precision,
            length_centre=length_prior_median(basis.n_inputs),
        )

    @property
    def _n_scales(self) -> int:
        return int(self.prior.learned.sum()) + self.basis.n_inputs * (self.rows is not None)

    def _guess(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a rough posterior mean and sd of the position."""
        if not self._n_scales:
            given = Conditionals(self.spectrum, self.scalars[None])
            return given.means[:, 0], np.sqrt(given.variances[:, 0])
        # From the Fisher information of the log scalars.
        signal = np.square(self.scalars[0] * self.spectrum.singular_values)
        shares = signal / (signal + self.scalars[1] ** 2)
        counts = np.array([shares @ shares, self.spectrum.rows - shares @ (2 - shares)])
        spread = (2 * counts + PRIOR_LOG_SD**-2)[self.prior.learned] ** -0.5
        centre = np.log(self.scalars[self.prior.learned])
        if self.rows is None:
            return centre, spread
        lengths = np.log(self.basis.length_scales / self.basis.widths)
        return np.r_[centre, lengths], np.r_[spread, np.full(len(lengths), 0.25)]

    def _run(
        self, runner: Runner, rng: np.random.Generator, state: State, **length: Any
    ) -> tuple[State, stan.Run]:
        position = state["position"][0]
        parts = np.split(position, [self.prior.learned.sum(), self._n_scales])
        run = stan.sample(
            runner,
            PROGRAM.executable(),
            self.data | stan.Data.of(draw_coefficients=int(length["draws"] > 0)),
            dict(zip(("log_scalars", "log_length_scales", "beta"), parts, strict=True)),
            stan.Tuning(state["step_size"][0], state["metric"][0]),
            rng,
            **length,
            # With few rows, the curvature varies much across the posterior of the scales.
            target_acceptance=0.95 if self._n_scales and self.spectrum.rows < _FEW_ROWS else 0.8,
            progress=True,
        )
        moved = {
            "position": run.values[-1:, : len(position)],
            "step_size": np.array([run.tuning.step_size]),
        }
        if length.get("adapt_metric"):
            moved["metric"] = np.array([run.tuning.inverse_metric])
        return state | moved, run
