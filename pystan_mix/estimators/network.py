"""The one-hidden-layer network of McDonald & Barron as a scikit-learn regressor."""

import warnings
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from pystan_mix.core.predictive import Mixture
from pystan_mix.diagnostics.convergence import Cures, Diagnosis
from pystan_mix.engine.chains import Draws, Plan, Record, Sampler
from pystan_mix.engine.journal import journal_beside
from pystan_mix.engine.runner import Runner
from pystan_mix.estimators.base import all_or_nothing
from pystan_mix.estimators.chained import ChainedRegressor, Checkpoint, draws_dataset
from pystan_mix.network.audit.measure import AuditedFit, run_audit
from pystan_mix.network.audit.results import Audit, audit_from_dict
from pystan_mix.network.coupling.reverse import INNER_DEPTH
from pystan_mix.network.limits import check_inputs, check_network_size, low_rho_warning, short_reach
from pystan_mix.network.model import PRIOR_LOG_SD, SCALARS, Network, activate, evaluate
from pystan_mix.network.programs import network_program
from pystan_mix.network.samplers.choice import choose_sampler
from pystan_mix.network.samplers.direct import Direct, affordable_depth
from pystan_mix.network.samplers.gibbs import Gibbs
from pystan_mix.network.samplers.mala import Mala
from pystan_mix.network.settings import check_settings, resolve_settings
from pystan_mix.settings import check_count, check_positive, check_size, resolve_seed, stream
from pystan_mix.tables.repeats import first_of_each, notes_on_repeats
from pystan_mix.tables.rows import spread_rows

if TYPE_CHECKING:
    from pystan_mix.report.page import Section

# Predictions use every draw up to this many draws x neurons, and an even thinning beyond.
_PREDICTION_NEURONS = 2**17
_THINNED_DRAWS = 1500
_CHOICE_STREAM = 2**31
_MOST_LOO = 5e7
_WARMUP_SHARE = 0.35  # of the budget, for the direct sampler
_NETWORK_SETTINGS = ("activation", *SCALARS, "rho", "restrict", "kernel", "prior_log_sd")


class NetworkRegressor(ChainedRegressor):
    """Bayesian regression by f(x) = sum_k c_k activation(gain * w_k . x), with ||w_k||_1 <= 1.

    The outer weights are fixed at |c_k| = variation / n_neurons, and each w_k is uniform on the
    ball. `docs/api.md` describes every argument.
    """

    _style = "box"
    _title = "Bayesian neural network"
    _saved = (
        "n_neurons_",
        "prior_medians_",
        "gain_ceiling_",
        "repeats_",
        "rho_",
        "sampler_",
        "sampler_reason_",
    )

    def __init__(
        self,
        n_neurons: int | str = "auto",
        activation: str = "tanh",
        variation: float | str = "learn",
        gain: float | str = "learn",
        noise: float | str = "learn",
        sampler: str = "auto",
        rho: float | str = "certified",
        replicate: int = 1,
        restrict: float | None = None,
        *,
        prior_medians: Any = "auto",
        prior_log_sd: float = PRIOR_LOG_SD,
        gain_ceiling: float | str | None = "auto",
        repeats: str = "auto",
        scale: bool = True,
        chains: int = 4,
        warmup: int | str = "auto",
        draws: int | str = "auto",
        max_time: float | str = "auto",
        effort: float = 1.0,
        kernel: str = "auto",
        trajectory: str = "auto",
        max_depth: int | str = "auto",
        target_acceptance: float = 0.8,
        overrelaxation: float = 0.9,
        inner_draws: int = 32,
        random_state: Any = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self.n_neurons = n_neurons
        self.activation = activation
        self.variation = variation
        self.gain = gain
        self.noise = noise
        self.sampler = sampler
        self.rho = rho
        self.replicate = replicate
        self.restrict = restrict
        self.prior_medians = prior_medians
        self.prior_log_sd = prior_log_sd
        self.gain_ceiling = gain_ceiling
        self.repeats = repeats
        self.scale = scale
        self.chains = chains
        self.warmup = warmup
        self.draws = draws
        self.max_time = max_time
        self.effort = effort
        self.kernel = kernel
        self.trajectory = trajectory
        self.max_depth = max_depth
        self.target_acceptance = target_acceptance
        self.overrelaxation = overrelaxation
        self.inner_draws = inner_draws
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    @all_or_nothing
    def fit(self, X: Any, y: Any, *, checkpoint: Checkpoint = None) -> Self:
        """Sample the posterior. A `checkpoint` file is kept up to date, for `load` and `extend`."""
        plan = self._plan()
        self._check_settings()
        inputs, y = self._learn_scaling(X, y)
        check_inputs(inputs, self._encoder.output_names, ", or use scale=True")
        resolved = resolve_settings(self._fitted_settings, inputs, y)
        self.n_neurons_, self.prior_medians_, self.gain_ceiling_, self.repeats_ = resolved
        n_draws = plan.chains * (10 if plan.draws == "auto" else plan.draws)
        check_network_size(len(y), self.n_neurons_, self.replicate * (inputs.shape[1] + 1), n_draws)
        self._network = self._build_network(inputs, y)

        with journal_beside(checkpoint), Runner(self.n_jobs, progress=self.progress) as runner:
            self.sampler_, self.sampler_reason_ = self.sampler, "Set by the sampler argument."
            if self.sampler == "auto":
                self.sampler_, self.sampler_reason_ = choose_sampler(
                    runner,
                    stream(self.seed_, _CHOICE_STREAM),
                    self._sampler("gibbs"),
                    self._sampler("direct"),
                    plan.chains,
                )
            program = "direct" if self.sampler_ == "direct" else "conditional"
            self._compile(network_program(program, self.kernel))
            self._start(runner, plan, self._training_groups(inputs, y), checkpoint)
        if message := low_rho_warning(self._network, self._scalars):
            warnings.warn(message, UserWarning, stacklevel=3)
        self._warn_unless_converged()
        return self

    def diagnose(self) -> Diagnosis:
        """Judge the predictions, the log density and the learned scalars by R-hat and ESS."""
        diagnosis = super().diagnose()
        if not self._n_draws:
            return diagnosis
        problems, notes = list(diagnosis.problems), list(diagnosis.notes)
        converged = diagnosis.converged
        if message := low_rho_warning(self._network, self._scalars):
            problems.append(message)
        problems += self._reach_problems()
        inputs, y = self._training_rows
        left_out = len(y) - len(self._network.y)
        notes += notes_on_repeats(inputs, y, left_out, learns_noise=self._network.learned[2])
        if self.sampler_ == "mala":
            notes.append("mala is approximate: its error falls as inner_draws grows.")
            if (evenness := float(self.datatree_["sample_stats"]["weight_ess"].mean())) < 0.3:
                converged = False
                problems.append(
                    f"The importance weights behind mala's acceptance ratio keep {evenness:.0%} of "
                    "their draws, so it may be biased. Give it a longer warmup, or use gibbs."
                )
        return replace(diagnosis, converged=converged, problems=tuple(problems), notes=tuple(notes))

    def audit(
        self,
        *,
        points: int = 4,
        draws: int | str = "auto",
        max_time: float | str = "auto",
        random_state: Any = None,
    ) -> Audit:
        """Test the paper's log-concavity claims at `points` values of xi drawn from the fit.

        Each takes 4 inner chains of `draws` draws. What does not fit in `max_time` is left
        undecided. The result is kept in `audit_`, and is saved and reported with the fit.
        """
        self._check_has_draws()
        check_count("points", points)
        check_count("draws", draws, "auto", least=50)
        check_positive("max_time", max_time, "auto")
        seed = self.seed_ if random_state is None else resolve_seed(random_state)
        with Runner(self.n_jobs, progress=self.progress) as runner:
            self.audit_ = run_audit(runner, self._audited_fit(), points, draws, max_time, seed)
        return self.audit_

    def loo(self) -> Any:
        """Return ArviZ's PSIS-LOO over all the training rows, in the units of y."""
        import arviz_stats

        self._check_has_draws()
        cure = "The report has PSIS-LOO for a sample of the rows."
        check_size("The pointwise log-likelihood", self._rows_used * self._n_draws, _MOST_LOO, cure)
        return arviz_stats.loo(self._pointwise(slice(None), every=1), pointwise=True)

    def _check_settings(self) -> None:
        check_settings(self)

    def _check_size(self, n_rows: int, n_inputs: int) -> None:
        check_network_size(n_rows, 1, n_inputs + 1, n_draws=1)

    def _reach_problems(self) -> list[str]:
        network = self._network
        if network.learned[0]:
            return []
        rows, every = spread_rows(len(network.y), 500), -(-self._weights.shape[1] // 25)
        weights, (variation, gain, _) = self._weights[:, ::every], self._scalars[:, ::every].T
        f = evaluate(network.activation, network.X[rows], weights, variation.T, gain.T)
        reach = network.variation * activate(network.activation, gain.max())
        return short_reach(network, float(reach), f.mean(axis=(0, 1)), network.y[rows])

    def _plan(self) -> Plan:
        return Plan(self.chains, self.warmup, self.draws, self.max_time, self.effort)

    def _design(self, inputs: np.ndarray) -> np.ndarray:
        """Return the paper's X: the intercept first, and the whole repeated (Remark 2)."""
        design = np.column_stack([np.ones(len(inputs)), inputs])
        return np.tile(design, self._fitted_settings["replicate"])

    def _build_network(self, inputs: np.ndarray, y: np.ndarray) -> Network:
        settings = {name: self._fitted_settings[name] for name in _NETWORK_SETTINGS}
        rows = first_of_each(inputs, y) if self.repeats_ == "once" else slice(None)
        design, scaled = self._design(np.clip(inputs[rows], -1, 1)), self._target.apply(y[rows])
        return Network(
            design,
            scaled,
            self.n_neurons_,
            gain_ceiling=self.gain_ceiling_,
            prior_medians=self.prior_medians_,
            **settings,
        )

    def _sampler(self, name: str | None = None) -> Any:
        name, network, settings = name or self.sampler_, self._network, self._fitted_settings
        depth, acceptance = settings["max_depth"], settings["target_acceptance"]
        if depth == "auto":
            depth = affordable_depth(network) if name == "direct" else INNER_DEPTH
        plan, trajectory = self._plan(), settings["trajectory"]
        warmup_work = _WARMUP_SHARE * plan.budget / plan.chains if plan.warmup == "auto" else np.inf
        samplers: dict[str, Sampler] = {
            "direct": Direct(network, depth, acceptance, trajectory, warmup_work),
            "gibbs": Gibbs(network, depth, acceptance, settings["overrelaxation"], trajectory),
            "mala": Mala(network, depth, acceptance, settings["inner_draws"]),
        }
        return samplers[name]

    def _draw_groups(self, draws: Draws) -> dict[str, xr.Dataset]:
        posterior = {"weights": (("neuron", "input"), draws["weights"])} | {
            name: ((), draws["scalars"][..., index])
            for index, name in enumerate(SCALARS)
            if self._network.learned[index]
        }
        statistics = {
            name: (("neuron",) if name == "xi_leading" else (), values)
            for name, values in draws.items()
            if name not in ("weights", "scalars")
        }
        names = ["intercept", *self._encoder.output_names]
        copies = range(2, self._fitted_settings["replicate"] + 1)
        labels = names + [f"{name} (copy {copy})" for copy in copies for name in names]
        return {
            "posterior": draws_dataset(posterior).assign_coords(
                neuron=np.arange(self.n_neurons_), input=np.array(labels, dtype=object)
            ),
            "sample_stats": draws_dataset(statistics),
        }

    def _no_draws(self, chains: int) -> Draws:
        shapes = {"weights": self._network.shape, "scalars": (len(SCALARS),)}
        return {name: np.empty((chains, 0, *shape)) for name, shape in shapes.items()}

    def _stored_draws(self) -> Draws:
        statistics = {
            str(name): part.to_numpy() for name, part in self.datatree_["sample_stats"].items()
        }
        return {"weights": self._weights, "scalars": self._scalars, **statistics}

    def _adopt(self, tree: xr.DataTree, record: Record) -> None:
        super()._adopt(tree, record)
        self.rho_ = float(self._network.rho_at(self._scalars).max(initial=0))
        if hasattr(self, "audit_"):  # it was about fewer draws
            del self.audit_

    @property
    def _weights(self) -> np.ndarray:
        return self.datatree_["posterior"]["weights"].to_numpy()

    @property
    def _scalars(self) -> np.ndarray:
        scalars = np.tile(self._network.centre, (*self._weights.shape[:2], 1))
        for name, values in self._learned_scalars().items():
            scalars[..., SCALARS.index(name)] = values
        return scalars

    def _learned_scalars(self) -> dict[str, np.ndarray]:
        posterior = self.datatree_["posterior"]
        return {name: posterior[name].to_numpy() for name in SCALARS if name in posterior}

    def _function_draws(self, inputs: np.ndarray, every: int = 1) -> np.ndarray:
        variation, gain, _ = np.moveaxis(self._scalars[:, ::every], -1, 0)
        weights = self._weights[:, ::every]
        return evaluate(self._network.activation, self._design(inputs), weights, variation, gain)

    def _predictor(self) -> Callable[[np.ndarray], Mixture]:
        affordable = self._n_draws * self.n_neurons_ <= _PREDICTION_NEURONS
        every = 1 if affordable else -(-self._n_draws // _THINNED_DRAWS)
        weights = self._weights[:, ::every].reshape(-1, *self._network.shape)
        variation, gain, noise = self._scalars[:, ::every].reshape(-1, 3).T

        def predictor(inputs: np.ndarray) -> Mixture:
            f = evaluate(self._network.activation, self._design(inputs), weights, variation, gain)
            return Mixture(np.ascontiguousarray(f.T), noise)

        return predictor

    def _cures(self) -> Cures:
        if self.sampler_ == "direct":
            stuck = (
                "They have found different networks. A larger n_neurons mixes better, and so does "
                "a fixed, smaller gain. Pooled, such chains often still predict well, but they are "
                "an ensemble and not the posterior: rely on held-out checks."
            )
            short = Cures.short
        else:
            stuck = "The coupled samplers slow down as ρ grows: use sampler='direct'."
            short = f"{Cures.short} Or use sampler='direct'."
        return Cures(short, stuck, "Raise target_acceptance, to 0.95 say, or lengthen the warmup.")

    def _audited_fit(self) -> AuditedFit:
        settings = self._fitted_settings
        reflected = self.sampler_ == "gibbs" and settings["restrict"] is None
        return AuditedFit(
            self._network,
            self.sampler_,
            settings["overrelaxation"] if reflected else 0.0,
            self._stored_draws(),
        )

    def _noise_draws(self) -> np.ndarray:
        return self._scalars[..., 2]

    def _summary(self) -> dict[str, Any]:
        return {
            "sampler": self.sampler_,
            "sampler_reason": self.sampler_reason_,
            "n_neurons": self.n_neurons_,
            "rho": self.rho_,
            "draws": self._record.draws,
        } | ({"audit": self.audit_.verdict} if hasattr(self, "audit_") else {})

    def _sections(self) -> list["Section"]:
        from pystan_mix.estimators.network_findings import network_sections

        return network_sections(self)

    def _header(self) -> dict[str, Any]:
        audit = asdict(self.audit_) if hasattr(self, "audit_") else None
        return super()._header() | {"audit": audit}

    def _restore(self, tree: xr.DataTree, header: dict[str, Any]) -> None:
        super()._restore(tree, header)
        self._network = self._build_network(*self._training_rows)
        if header["audit"]:
            self.audit_ = audit_from_dict(header["audit"])
