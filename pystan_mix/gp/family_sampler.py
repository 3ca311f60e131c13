"""NUTS on the coefficients of any family, through `gp_family.stan`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from pystan_mix.engine import stan
from pystan_mix.engine.build import kernel_program
from pystan_mix.engine.chains import Draws, Sampler, State, WarmedUp, transition_statistics
from pystan_mix.engine.runner import Runner
from pystan_mix.gp.draws import draw_remainder
from pystan_mix.latent.laplace import Laplace

_TARGET_ACCEPTANCE = 0.9  # the curvature changes with the scalars, more than the guide foresees
_TYPICAL_LEAPFROGS = 31


@dataclass(frozen=True, eq=False)
class FamilyNuts(Sampler):
    """A `Sampler` with one chain to a process, guided by the Laplace approximation."""

    guide: Laplace
    n_inputs: int
    kernel: str = "auto"

    def auto_warmup(self, affordable: float) -> int:
        return int(np.clip(affordable / 4, 150, 300))  # CmdStan's windows need 150

    def step_work(
        self, batch_size: int, leapfrogs: float | None = None, state: State | None = None
    ) -> float:
        cells = sum(b.terms.size + b.terms.shape[1] ** 2 for b in self.guide.blocks)
        count = len(self.guide.coefficients)
        gradient = 5e-6 + 5e-10 * cells + 1e-7 * count + self.guide.likelihood.row_work()
        return float((leapfrogs or _TYPICAL_LEAPFROGS) * gradient + 2e-6 * count)

    def warm_up(
        self, runner: Runner, rng: np.random.Generator, chains: int, steps: int
    ) -> WarmedUp:
        guide = self.guide
        logs, count = np.log(guide.values[guide.scalars.learned]), len(guide.coefficients)
        spread = np.r_[
            np.full(len(logs), max(len(guide.likelihood.y) ** -0.5, 0.05)), np.ones(count)
        ]
        position = rng.normal(np.r_[logs, np.zeros(count)], 1.5 * spread)
        state = {
            "position": position[None],
            "step_size": np.array([0.2]),
            "metric": spread[None] ** 2,
        }
        if steps:
            state = self._run(runner, rng, state, draws=0, warmup=steps, adapt_metric=steps >= 150)[
                0
            ]
        return WarmedUp(state, steps, steps * self.step_work(chains))

    def advance(
        self, runner: Runner, rng: np.random.Generator, state: State, steps: int
    ) -> tuple[State, Draws]:
        (state, run), scalars = self._run(runner, rng, state, draws=steps), self.guide.scalars
        learned = [name for name, flag in zip(scalars.names, scalars.learned, strict=True) if flag]
        draws = dict(zip(learned, np.exp(run.values[:, : len(learned)].T), strict=True))
        draws["coefficients"] = run.values[:, state["position"].shape[1] :]
        draws["remainder"] = remainders(rng, steps, len(self.guide.blocks), self.n_inputs)
        draws |= transition_statistics(run) | {key: run.statistics[key] for key in ("lp", "energy")}
        return state, {name: values[None] for name, values in draws.items()}

    @cached_property
    def data(self) -> stan.Data:
        """All the program's data."""
        guide, precision = self.guide, self.guide.precision(self.guide.derivatives[1])
        widths, shared = (
            [b.terms.shape[1] for b in guide.blocks],
            not guide.likelihood.family.varying,
        )
        axes, (shares, modes) = (
            np.zeros((len(widths), max(widths), max(widths))),
            np.zeros((2, len(widths), max(widths))),
        )
        for j, (block, span, m) in enumerate(zip(guide.blocks, guide.spans, widths, strict=True)):
            if m:  # these axes diagonalise the amplitude's part of the precision, and the whole
                own, whole = (
                    np.diag((np.arange(m) < block.scaled) / guide.values[j] ** 2),
                    precision[span, span],
                )
                shares[j, :m], axes[j, :m, :m] = linalg.eigh(
                    own, whole + 1e-12 * np.diag(whole.diagonal())
                )
                modes[j, :m] = axes[j, :m, :m].T @ whole @ guide.coefficients[span]
        terms = np.hstack([block.terms for block in guide.blocks[: 1 if shared else None]])
        return (
            guide.likelihood.data()
            | guide.scalars.data()
            | stan.Data.of(
                k=terms.shape[1],
                terms=terms,
                first=[1 if shared else 1 + span.start for span in guide.spans],
                width=widths,
                n_scaled=[block.scaled for block in guide.blocks],
                guess=guide.values,
                axes=axes,
                prior_share=np.clip(shares, 0, 1),
                mode=modes,
            )
        )

    def _run(
        self, runner: Runner, rng: np.random.Generator, state: State, **length: Any
    ) -> tuple[State, stan.Run]:
        position = state["position"][0]
        parts = np.split(position, [self.guide.scalars.learned.sum()])
        run = stan.sample(
            runner,
            kernel_program("gp_family", self.kernel).executable(),
            self.data,
            dict(zip(("log_scalars", "z"), parts, strict=True)),
            stan.Tuning(state["step_size"][0], state["metric"][0], max_depth=8),
            rng,
            **length,
            target_acceptance=_TARGET_ACCEPTANCE,
            progress=True,
        )
        moved = {
            "position": run.values[-1:, : len(position)],
            "step_size": np.array([run.tuning.step_size]),
        }
        if length.get("adapt_metric"):
            moved["metric"] = np.array([run.tuning.inverse_metric])
        return state | moved, run


def remainders(rng: np.random.Generator, count: int, outputs: int, n_inputs: int) -> np.ndarray:
    """Return the waves that stand in for each function's omitted terms, (draw, output, wave)."""
    return draw_remainder(rng, count * outputs, n_inputs).reshape(count, outputs, 2 + n_inputs)
