"""The whole sequence of network posteriors of McDonald & Barron, as an online forecaster."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.utils.validation import check_is_fitted

from pystan_mix.core.predictive import Mixture
from pystan_mix.diagnostics.convergence import Diagnosis
from pystan_mix.engine.runner import Runner
from pystan_mix.estimators.base import all_or_nothing
from pystan_mix.estimators.chained import Checkpoint, draws_dataset
from pystan_mix.network.limits import check_network_size
from pystan_mix.network.model import SCALARS, Network, evaluate
from pystan_mix.network.programs import network_program
from pystan_mix.online import forecasts, plan
from pystan_mix.online import regret as online_regret
from pystan_mix.online.cloud import Cloud, PosteriorSequence, State, systematic
from pystan_mix.online.diagnosis import diagnose_sequence
from pystan_mix.online.regret import Regret
from pystan_mix.online.rows import WindowedRegressor
from pystan_mix.settings import stream
from pystan_mix.storage.files import Throttle, as_json
from pystan_mix.tables.target_scale import TargetScale, read_target, target_name
from pystan_mix.theory import Bound

if TYPE_CHECKING:
    from pystan_mix.diagnostics.calibration import Calibration
    from pystan_mix.report.page import Section

_FEWEST_IN_BLOCK = 64
_PREDICTED_NUMBERS = 2**19  # rows x networks in one block
# Predictions use every particle up to this many particles x neurons, and a thinning beyond.
_PREDICTION_NEURONS = 2**17
_FEWEST_PREDICTORS = 1024
_DRAWS_STREAM = 2**31


class OnlineNetworkRegressor(WindowedRegressor):
    """The network of `NetworkRegressor`, updated row by row, with a forecast before each row.

    `docs/online.md` describes every argument and attribute.
    """

    _title = "Online Bayesian neural network"
    _saved = ("n_neurons_", "sampler_", "particles_", "draws_")
    n_neurons_: int
    sampler_: str
    particles_: int | None
    draws_: int

    def __init__(
        self,
        n_neurons: int | str = "auto",
        activation: str = "tanh",
        gain: float | str = "learn",
        noise: float | str = "learn",
        variation: Any = "learn",
        prior: str = "uniform",
        resolution: int = 8,
        particles: int | str = "auto",
        average: str = "cesaro",
        *,
        scale: bool = True,
        window: int | str = "auto",
        ranges: Any = None,
        target_range: Any = None,
        sampler: str = "auto",
        chains: int = 8,
        draws: int | str = "auto",
        moves: int = 1,
        max_depth: int = 8,
        kernel: str = "auto",
        random_state: Any = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self.n_neurons = n_neurons
        self.activation = activation
        self.gain = gain
        self.noise = noise
        self.variation = variation
        self.prior = prior
        self.resolution = resolution
        self.particles = particles
        self.average = average
        self.scale = scale
        self.window = window
        self.ranges = ranges
        self.target_range = target_range
        self.sampler = sampler
        self.chains = chains
        self.draws = draws
        self.moves = moves
        self.max_depth = max_depth
        self.kernel = kernel
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    @all_or_nothing
    def fit(self, X: Any, y: Any, *, checkpoint: Checkpoint = None) -> Self:
        """Start from the prior and take the rows in order. `extend` finishes a `checkpoint`."""
        inputs, y = self._begin(X, y)
        if self.scale and self.target_range is None:
            TargetScale.fit(y, self._target.name)  # refuses a target that never varies
        self._run(inputs, y, checkpoint, anew=True)
        self._warn_unless_converged()
        return self

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any, *, checkpoint: Checkpoint = None) -> Self:
        """Take further rows. The result is that of one `fit` to all the rows so far."""
        if anew := not self.__sklearn_is_fitted__():
            inputs, all_y = self._begin(X, y)
        else:
            table = self._as_table(X, reset=False)
            if np.isnan(read_target(y, len(table), missing_allowed=self.scale)).all():
                self._rows_dropped += len(table)  # in a stream, such a piece is no error
                return self.extend(checkpoint=checkpoint)
            table, y, dropped = self._labelled_rows(table, y)
            earlier, earlier_y = super()._training_rows
            all_y, self._rows_dropped = np.r_[earlier_y, y], self._rows_dropped + dropped
            if anew := self._window.open_rows is not None:
                inputs = self._reopened_rows(table, all_y)
            else:
                inputs = self._later_rows(earlier, table, y)
        self._run(inputs, all_y, checkpoint, anew=anew)
        self._warn_unless_converged()
        return self

    @all_or_nothing
    def extend(self, *, checkpoint: Checkpoint = None) -> Self:
        """Take the rows that an interrupted run, loaded from its checkpoint, had not reached."""
        check_is_fitted(self)
        self._run(*super()._training_rows, checkpoint, anew=False)
        self._warn_unless_converged()
        return self

    def regret(self, competitor_values: Any) -> Regret:
        """Set the forecasts against a competitor's values at the same rows, in the units of y."""
        check_is_fitted(self)
        return online_regret.measure_regret(self, competitor_values)

    def risk_bounds(self, noise: float | None = None) -> dict[str, Bound]:
        """Return Corollary 6 and Theorems 11 and 12 for this fit, if the truth is in its hull.

        `noise` is the true noise's standard deviation in the units of y; by default the model's.
        """
        check_is_fitted(self)
        return online_regret.risk_bounds(self, noise)

    def diagnose(self) -> Diagnosis:
        """Judge the particles by how well their independent groups agree."""
        check_is_fitted(self)
        return diagnose_sequence(self)

    def _check_settings(self) -> None:
        plan.check_settings(as_json(self.get_params()))

    def _check_size(self, n_rows: int, n_inputs: int) -> None:
        check_network_size(n_rows, 1, n_inputs + 1, n_draws=1)

    def _begin(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        self._forget()
        self._check_settings()
        name = target_name(y)
        table, y, self._rows_dropped = self._labelled_rows(*self._training_table(X, y))
        return self._first_rows(table, y, name, isinstance(table, pd.DataFrame)), y

    def _run(self, inputs: np.ndarray, y: np.ndarray, checkpoint: Checkpoint, anew: bool) -> None:
        settings, n_inputs = self._fitted_settings, self._design(inputs[:0]).shape[1]
        if anew:
            self.__dict__ |= plan.choose_sizes(settings, n_inputs)
        plan.check_limits(settings, vars(self), len(y), n_inputs)
        sequence = self._sequence(inputs, y)
        if anew:
            state, history = sequence.start(), forecasts.start_history(len(self._variations))
        else:
            state, history = self._state, self._history
        if settings["prior"] == "uniform":
            self._compile(network_program("direct", settings["kernel"]))

        def save(path: str | os.PathLike[str]) -> None:
            self._adopt(sequence, state, history, inputs, y)
            self.save(path)

        done, throttle = len(history["mean"]), Throttle()
        with Runner(self.n_jobs, progress=self.progress) as runner:
            with runner.bar("Taking rows", len(y) - done if len(y) - done > 1 else 0):
                while done < len(y):
                    last = min(len(y), done + max(_FEWEST_IN_BLOCK, done // 32))
                    state, *records = sequence.advance(runner, state, done, last)
                    history = forecasts.extend_history(history, *records)
                    runner.advance(last - done)
                    done = last
                    if checkpoint and done < len(y):
                        throttle(save, checkpoint)
            self._adopt(sequence, state, history, inputs, y)
            if checkpoint:
                self.save(checkpoint)

    def _adopt(
        self,
        sequence: PosteriorSequence,
        state: State,
        history: dict[str, np.ndarray],
        inputs: np.ndarray,
        y: np.ndarray,
    ) -> None:
        shares = forecasts.variation_shares(history)
        cloud = sequence.cloud(state, shares, self._fitted_settings["average"])
        dims = {"log_evidence": ("step", "variation"), "standard_error": ("step",)}
        groups = self._training_groups(inputs, y) | {
            "posterior": self._equal_draws(cloud),
            "forecasts": xr.Dataset(
                {name: (dims.get(name, ("row",)), part) for name, part in history.items()}
            ),
            "sampler_state": xr.Dataset(
                {
                    name: (("variation", *(f"{name}_{i}" for i in range(1, part.ndim))), part)
                    for name, part in state.items()
                }
            ),
        }
        self.datatree_ = xr.DataTree.from_dict(groups)
        self._publish()

    def _equal_draws(self, cloud: Cloud) -> xr.Dataset:
        settings, rng = self._fitted_settings, stream(self.seed_, _DRAWS_STREAM)
        chosen = rng.permutation(systematic(cloud.shares, self.draws_, rng.random()))
        weights = cloud.weights(chosen)
        # Enumeration lists the neurons of one sign in a single order, which stands for all.
        signs = np.arange(self.n_neurons_).reshape(1 if settings["activation"] == "tanh" else 2, -1)
        order = rng.permuted(np.tile(signs, (len(chosen), 1, 1)), axis=2).reshape(len(chosen), -1)
        weights = np.take_along_axis(weights, order[..., None], axis=1)
        variables = {"weights": (("neuron", "input"), weights[None])} | {
            name: ((), cloud.scalars[None, chosen, index])
            for index, name in enumerate(SCALARS)
            if isinstance(settings[name], str | list)
        }
        names = np.array(["intercept", *self._window.input_names(self._encoder)], dtype=object)
        return draws_dataset(variables).assign_coords(neuron=signs.ravel(), input=names)

    def _publish(self) -> None:
        """Set the public attributes that follow from `datatree_`."""
        history, noise = self._history, self._fitted_settings["noise"]
        evidence = forecasts.total_evidence(history)
        steps = np.arange(len(evidence))
        self.window_ = min(self._window.size, len(evidence) - 1)
        self.forecasts_ = self._target.restore(history["mean"])
        self.forecast_log_densities_ = np.diff(evidence) - np.log(self._target.spread)
        self.forecasts_[: self.window_] = self.forecast_log_densities_[: self.window_] = np.nan
        unit = np.sqrt(2 * np.pi) * (1 if noise == "learn" else noise)
        self.log_normalisers_ = evidence + steps * np.log(unit)
        self.log_normaliser_errors_ = history["standard_error"].copy()
        self.log_evidence_ = float(evidence[-1] - steps[-1] * np.log(self._target.spread))
        self.variation_weights_ = forecasts.variation_shares(history)[-1]

    def _arrays(self, group: str) -> dict[str, np.ndarray]:
        return {str(name): part.to_numpy() for name, part in self.datatree_[group].items()}

    @property
    def _finished(self) -> bool:
        return len(self.forecasts_) == len(super()._training_rows[1])

    @property
    def _state(self) -> State:
        return self._arrays("sampler_state")

    @property
    def _history(self) -> dict[str, np.ndarray]:
        return self._arrays("forecasts")

    @property
    def _variations(self) -> list[Any]:
        return plan.variations(self._fitted_settings)

    @property
    def _training_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows taken so far. A checkpoint also holds those that are still to come."""
        check_is_fitted(self)
        (inputs, y), done = super()._training_rows, len(self.forecasts_)
        return inputs[:done], y[:done]

    def _networks(self, inputs: np.ndarray, y: np.ndarray) -> list[Network]:
        design, scaled = np.clip(self._design(inputs), -1, 1), self._target.apply(y)
        return plan.build_networks(self._fitted_settings, self.n_neurons_, design, scaled)

    def _sequence(self, inputs: np.ndarray, y: np.ndarray) -> PosteriorSequence:
        networks = self._networks(inputs, y)
        return plan.build_sequence(self._fitted_settings, vars(self), networks, self.seed_)

    def _cloud(self, average: str | None = None, most: int | None = None) -> Cloud:
        inputs, y = self._training_rows
        shares = forecasts.variation_shares(self._history)
        average = average or self._fitted_settings["average"]
        return self._sequence(inputs[:1], y[:1]).cloud(self._state, shares, average, most)

    def _predictor(self) -> Callable[[np.ndarray], Mixture]:
        cloud = self._cloud(most=max(_FEWEST_PREDICTORS, _PREDICTION_NEURONS // self.n_neurons_))
        noise = np.ascontiguousarray(cloud.scalars[:, 2])

        def predictor(inputs: np.ndarray) -> Mixture:
            f = np.ascontiguousarray(cloud.values(self._design(inputs)))
            return Mixture(f, noise, weights=cloud.shares)

        return predictor

    @property
    def _block_rows(self) -> int:
        networks = max(self._state["log_weights"].size, self.draws_)
        return int(np.clip(_PREDICTED_NUMBERS // networks, 1, super()._block_rows))

    def _scalar_draws(self, name: str) -> np.ndarray:
        posterior = self.datatree_["posterior"]
        if name in posterior:
            return posterior[name].to_numpy()
        return np.full((1, self.draws_), float(self._fitted_settings[name]))

    def _function_draws(self, inputs: np.ndarray, every: int = 1) -> np.ndarray:
        weights = self.datatree_["posterior"]["weights"].to_numpy()[:, ::every]
        variation, gain = (self._scalar_draws(name)[:, ::every] for name in SCALARS[:2])
        activation = self._fitted_settings["activation"]
        return evaluate(activation, self._design(inputs), weights, variation, gain)

    def _noise_draws(self) -> np.ndarray:
        return self._scalar_draws("noise")

    def _calibration(self) -> "Calibration":
        from pystan_mix.estimators.online_findings import forecast_calibration

        return forecast_calibration(self)

    def _summary(self) -> dict[str, Any]:
        from pystan_mix.estimators.online_findings import online_summary

        return online_summary(self)

    def _sections(self) -> list["Section"]:
        from pystan_mix.estimators.online_findings import online_sections

        return online_sections(self)

    def _restore(self, tree: xr.DataTree, header: dict[str, Any]) -> None:
        super()._restore(tree, header)
        self._publish()
