"""NUTS on a model's scalars and coefficients, with one chain to a process."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from pystan_mix.core.model import Model
from pystan_mix.engine import stan
from pystan_mix.engine.build import Program, kernel_program
from pystan_mix.engine.chains import transition_statistics
from pystan_mix.engine.runner import Runner
from pystan_mix.engine.sampler import Draws, Sampler, State, WarmedUp
from pystan_mix.solvers.coordinates import Coordinates
from pystan_mix.solvers.laplace import Laplace

SHORTEST_WITH_METRIC = 150  # CmdStan's windows need this much warm-up
_TYPICAL_LEAPFROGS = 31


class Nuts(Sampler, ABC):
    """A subclass says how its program is called. A state's "position" lists Stan's parameters."""

    max_depth: ClassVar[int] = 10

    @property
    @abstractmethod
    def model(self) -> Model: ...

    @property
    @abstractmethod
    def program(self) -> Program: ...

    @property
    @abstractmethod
    def target_acceptance(self) -> float: ...

    @property
    def adapts_metric(self) -> bool:
        return True

    @abstractmethod
    def data(self, *, drawing: bool) -> stan.Data:
        """Return the program's data, for a run that is `drawing` or only warming up."""

    @abstractmethod
    def first_state(self, rng: np.random.Generator) -> State:
        """Return a chain's "position", "step_size" and "metric" before its warm-up."""

    @abstractmethod
    def parameters_at(self, position: np.ndarray) -> dict[str, np.ndarray]:
        """Split a position into the program's parameters."""

    @abstractmethod
    def draws_from(self, rng: np.random.Generator, output: np.ndarray) -> Draws:
        """Return the learned scalars and the "coefficients", from the lines of Stan's output."""

    def warm_up(
        self, runner: Runner, rng: np.random.Generator, chains: int, steps: int
    ) -> WarmedUp:
        state = self.first_state(rng)
        if steps:
            adapt_metric = self.adapts_metric and steps >= SHORTEST_WITH_METRIC
            state, _ = self._run(
                runner, rng, state, draws=0, warmup=steps, adapt_metric=adapt_metric
            )
        return WarmedUp(state, steps, steps * self.step_work(chains))

    def advance(
        self, runner: Runner, rng: np.random.Generator, state: State, steps: int
    ) -> tuple[State, Draws]:
        state, run = self._run(runner, rng, state, draws=steps)
        draws = self.draws_from(rng, run.values)
        draws["remainder"] = rng.standard_normal((steps, self.model.n_normals))
        draws |= transition_statistics(run)
        draws["lp"] = run.statistics["lp"]
        draws["energy"] = run.statistics["energy"]
        return state, {name: values[None] for name, values in draws.items()}

    def _run(
        self, runner: Runner, rng: np.random.Generator, state: State, **length: Any
    ) -> tuple[State, stan.Run]:
        position = state["position"][0]
        run = stan.sample(
            runner,
            self.program.executable(),
            self.data(drawing=length["draws"] > 0),
            self.parameters_at(position),
            stan.Tuning(state["step_size"][0], state["metric"][0], self.max_depth),
            rng,
            **length,
            target_acceptance=self.target_acceptance,
            progress=True,
        )
        moved = {
            "position": run.values[-1:, : len(position)],
            "step_size": np.array([run.tuning.step_size]),
        }
        if length.get("adapt_metric"):
            moved["metric"] = np.array([run.tuning.inverse_metric])
        return state | moved, run


@dataclass(frozen=True, eq=False)
class TermsNuts(Nuts):
    """For any family and any terms, through `gp_family.stan`, guided by Laplace's approximation."""

    max_depth = 8

    guide: Laplace
    kernel: str = "auto"

    @property
    def model(self) -> Model:
        return self.guide.model

    @property
    def program(self) -> Program:
        return kernel_program("gp_family", self.kernel)

    @property
    def target_acceptance(self) -> float:
        return 0.9  # the curvature changes with the scalars, more than the guide foresees

    def auto_warmup(self, affordable: float) -> int:
        return int(np.clip(affordable / 4, SHORTEST_WITH_METRIC, 2 * SHORTEST_WITH_METRIC))

    def step_work(
        self, batch_size: int, leapfrogs: float | None = None, state: State | None = None
    ) -> float:
        cells = self._coordinates.cells
        count = self.model.n_coefficients
        gradient = 5e-6 + 5e-10 * cells + 1e-7 * count + self.guide.likelihood.row_work()
        return float((leapfrogs or _TYPICAL_LEAPFROGS) * gradient + 2e-6 * count)

    def data(self, *, drawing: bool) -> stan.Data:
        return self._data

    def first_state(self, rng: np.random.Generator) -> State:
        logs = np.log(self.guide.values[self.model.priors.learned])
        scalar_sd = max(len(self.guide.likelihood.y) ** -0.5, 0.05)
        centre = np.r_[logs, np.zeros(self.model.n_coefficients)]
        spread = np.r_[np.full(len(logs), scalar_sd), np.ones(self.model.n_coefficients)]
        return {
            "position": rng.normal(centre, 1.5 * spread)[None],
            "step_size": np.array([0.2]),
            "metric": spread[None] ** 2,
        }

    def parameters_at(self, position: np.ndarray) -> dict[str, np.ndarray]:
        log_scalars, z = np.split(position, [self.model.priors.learned.sum()])
        return {"log_scalars": log_scalars, "z": z}

    def draws_from(self, rng: np.random.Generator, output: np.ndarray) -> Draws:
        learned = self.model.priors.learned_names
        draws = dict(zip(learned, np.exp(output[:, : len(learned)].T), strict=True))
        coefficients = output[:, len(learned) + self.model.n_coefficients :]
        draws["coefficients"] = self.model.folded(coefficients)
        return draws

    @cached_property
    def _coordinates(self) -> Coordinates:
        return Coordinates.of(self.guide)

    @cached_property
    def _data(self) -> stan.Data:
        guide = self.guide
        return guide.likelihood.data() | self.model.priors.data() | self._coordinates.data()
