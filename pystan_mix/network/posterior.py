"""A fitted network: its draws, and what they predict."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from pystan_mix.chains.posterior import ChainedPosterior, plan_of
from pystan_mix.core.findings import Diagnosis, Finding, added
from pystan_mix.core.held_out import Folds
from pystan_mix.core.job import Settings
from pystan_mix.core.observations import Observations
from pystan_mix.core.parameters import Parameters, arrays, draws_dataset
from pystan_mix.core.posterior import Predictor
from pystan_mix.core.predictive import Predictive
from pystan_mix.diagnostics.convergence import Cures
from pystan_mix.diagnostics.leave_one_out import fold_forecasts
from pystan_mix.engine.chains import Draws, Plan, Record
from pystan_mix.families.catalogue import family_named
from pystan_mix.network.audit.measure import AuditedFit
from pystan_mix.network.audit.results import Audit, audit_from_dict
from pystan_mix.network.coupling.reverse import INNER_DEPTH
from pystan_mix.network.folds import short_chains
from pystan_mix.network.limits import check_coupled, low_rho, short_reach
from pystan_mix.network.model import SCALARS, Network, activate, evaluate
from pystan_mix.network.samplers.direct import Direct, affordable_depth
from pystan_mix.network.samplers.gibbs import Gibbs
from pystan_mix.network.samplers.mala import Mala
from pystan_mix.tables.repeats import first_of_each, notes_on_repeats
from pystan_mix.tables.rows import spread_rows
from pystan_mix.words import counted

# Predictions use every draw up to this many draws x neurons, and an even thinning beyond.
_PREDICTION_NEURONS = 2**17
_THINNED_DRAWS = 1500
_SINGLE_SIGNAL = 1e4  # V over the noise, up to which rounding is a thousandth of the noise
# A network of automatic width may take so many budgets, and widen by this factor up to these.
_PATIENCE, _WIDENING = 6, 4
_ENOUGH_SPARE = 0.75  # of the rows
WIDEST, _MOST_WEIGHTS = 256, 20_000
_SHARP = 0.1  # with less noise, over the sd of y, a wider network mixes no better and fits worse
_WARMUP_SHARE = 0.35  # of the budget, for the direct sampler
_NETWORK_SETTINGS = ("activation", *SCALARS, "rho", "restrict", "kernel", "prior_log_sd")


@dataclass(frozen=True, eq=False)
class NetworkPosterior(ChainedPosterior):
    """McDonald & Barron's network under normal noise."""

    title = "Bayesian neural network"

    audit: Audit | None = None

    @property
    def nickname(self) -> str:
        return f"network of {self.chosen['n_neurons']}"

    @cached_property
    def network(self) -> Network:
        """The model that the chains sample."""
        return self.network_on(self.observations)

    def network_on(self, rows: Observations) -> Network:
        """Return the model with other rows."""
        chosen = self.chosen
        if chosen["repeats"] == "once":
            rows = rows.take(first_of_each(rows.inputs, rows.y))
        network = Network(
            self.design(np.clip(rows.inputs, -1, 1)),
            self.target.apply(rows.y),
            **{name: chosen[name] for name in ("n_neurons", "gain_ceiling", "prior_medians")},
            **{name: self.job.settings[name] for name in _NETWORK_SETTINGS},
            laplace=self.job.settings.get("prior") == "laplace",
            bent=chosen.get("bent", False),  # an older fit goes on as its steps were tuned
        )
        check_coupled(network, self.job.settings["sampler"])
        return network

    def design(self, inputs: np.ndarray) -> np.ndarray:
        """Return the paper's X: the intercept first, and the whole repeated (Remark 2)."""
        design = np.column_stack([np.ones(len(inputs)), inputs])
        return np.tile(design, self.job.settings["replicate"])

    def sampler(self, name: str | None = None) -> Any:
        name, network, settings = name or self.chosen["sampler"], self.network, self.job.settings
        depth, acceptance = settings["max_depth"], settings["target_acceptance"]
        if depth == "auto":
            depth = affordable_depth(network) if name == "direct" else INNER_DEPTH
        plan, trajectory = plan_of(self.job.current), settings["trajectory"]
        work = _WARMUP_SHARE * plan.budget / plan.chains if plan.warmup == "auto" else math.inf
        rounds = plan.draws == "auto"
        return {
            "direct": Direct(network, depth, acceptance, trajectory, work, rounds=rounds),
            "gibbs": Gibbs(network, depth, acceptance, settings["overrelaxation"], trajectory),
            "mala": Mala(network, depth, acceptance, settings["inner_draws"]),
        }[name]

    @property
    def _is_automatic(self) -> bool:
        given = self.job.settings
        return given["n_neurons"] == given["max_time"] == self.job.current["max_time"] == "auto"

    def plan(self) -> Plan:
        return replace(super().plan(), patience=_PATIENCE if self._is_automatic else 1)

    def remedied(self) -> Self | None:
        """Widen. The more neurons there are, the less it matters where any one of them is."""
        width, noise = self.chosen["n_neurons"], self.parameters.values.get("noise")
        sharp = noise is not None and np.median(noise) < _SHARP * self.network.y.std()
        wider = min(_WIDENING * width, WIDEST)
        if sharp or not self._is_automatic or self.chosen["sampler"] != "direct":
            return None
        if wider <= width or np.prod(self.network.shape) * wider / width > _MOST_WEIGHTS:
            return None
        chosen = {"widened_from": width, **self.chosen, "n_neurons": wider}
        return replace(self, chosen=chosen, record=Record(self.job.seed, 0, 0))

    def learned_variables(self, scalars: np.ndarray) -> dict[str, Any]:
        """Return the dims and the draws of each learned scalar."""
        places = np.flatnonzero(self.network.learned)
        return {SCALARS[index]: ((), scalars[..., index]) for index in places}

    def draw_groups(self, draws: Draws) -> dict[str, xr.Dataset]:
        posterior = {"weights": (("neuron", "input"), draws["weights"])}
        posterior |= self.learned_variables(draws["scalars"])
        names = ["intercept", *self.encoder.output_names]
        copies = range(2, self.job.settings["replicate"] + 1)
        labels = names + [f"{name} (copy {copy})" for copy in copies for name in names]
        statistics = {
            name: (("neuron",) if name == "xi_leading" else (), values)
            for name, values in draws.items()
            if name not in ("weights", "scalars")
        }
        groups = {
            "posterior": draws_dataset(posterior).assign_coords(
                neuron=np.arange(draws["weights"].shape[2]), input=np.array(labels, dtype=object)
            ),
            "sample_stats": draws_dataset(statistics),
        }
        if draws["weights"].size:  # `Direct` rounds these two, so that they pack well
            for group, name in (("posterior", "weights"), ("sample_stats", "xi_leading")):
                if name in groups[group]:
                    groups[group][name].encoding.update(zlib=True, complevel=1, shuffle=True)
        return groups

    def no_draws(self, chains: int) -> Draws:
        shapes = {"weights": self.network.shape, "scalars": self.network.centre.shape}
        return {name: np.empty((chains, 0, *shape)) for name, shape in shapes.items()}

    def stored_draws(self) -> Draws:
        scalars = np.stack([self.parameters[name] for name in SCALARS], axis=-1)
        statistics = arrays(self.tree, "sample_stats")
        return {"weights": self.parameters["weights"], "scalars": scalars, **statistics}

    def with_groups(self, groups: dict[str, xr.Dataset], record: Record) -> Self:
        fit = super().with_groups(groups, record)
        vars(fit)["network"], rho = self.network, None  # the rows are the same, and so is the model
        if self.network.couples:
            rho = float(self.network.rho_at(fit.stored_draws()["scalars"]).max(initial=0))
        fit = replace(fit, chosen={**fit.chosen, "rho": rho}, audit=None)  # it had fewer draws
        vars(fit)["network"] = self.network
        return fit

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters.from_tree(self.tree, dict(zip(SCALARS, self.network.centre, strict=True)))

    def identified(self) -> dict[str, np.ndarray]:
        return {name: self.parameters[name] for name in SCALARS if name in self.parameters.learned}

    def latent(self, inputs: np.ndarray, every: int = 1) -> np.ndarray:
        drawn = self.parameters.thinned(every)
        networks = drawn["weights"], drawn["variation"], drawn["gain"]
        return evaluate(self.network.activation, self.design(inputs), *networks)[None]

    def predictor(self) -> Predictor:
        affordable = self.n_draws * self.chosen["n_neurons"] <= _PREDICTION_NEURONS
        most = self.chosen.get("prediction_draws", _THINNED_DRAWS)  # formats 1 to 4 lack it
        drawn = self.parameters.thinned(1 if affordable else self.every(most))
        weights, variation, gain, noise = map(drawn.pooled, ("weights", *SCALARS))
        # Single precision is quicker, and among thinned draws its error is lost.
        coarse = not affordable and "prediction_draws" in self.chosen
        precision = np.float32 if coarse and (variation < _SINGLE_SIGNAL * noise).all() else float

        def predictor(inputs: np.ndarray) -> Predictive:
            X = self.design(inputs)
            f = evaluate(self.network.activation, X, weights, variation, gain, precision)
            return self.mixture(np.ascontiguousarray(f.T)[None], {"noise": noise})

        return predictor

    def held_out(self, rows: Observations, folds: Folds) -> tuple[Predictive, str] | None:
        if found := fold_forecasts(self, folds, counted_once=self.chosen["repeats"] == "once"):
            return found, "PSIS-LOO"
        if self.chosen["sampler"] != "direct":
            return None
        # On a long table the rows in no fold are as many as a fold's own, and one run serves all.
        shared = len(folds.spare) >= _ENOUGH_SPARE * len(rows)
        held = [np.concatenate(folds.held)] if shared else folds.held
        trains = [folds.spare] if shared else map(folds.training, range(len(held)))
        tasks = [
            (self.network_on(rows.take(train)), self.design(rows.inputs[some]))
            for train, some in zip(trains, held, strict=True)
        ]
        drawn = zip(short_chains(self.job, self.sampler(), tasks, len(rows)), held, strict=True)
        parts = [self.mixture(*each).exposed(rows.take(some).exposure) for each, some in drawn]
        return folds.gather(parts, "with short chains" + " on the rows in no fold" * shared)

    def cures(self) -> Cures:
        if self.chosen["sampler"] == "direct":
            stuck = (
                "They have found different networks. A larger n_neurons mixes better, and so does "
                "a fixed, smaller gain. Pooled, such chains often still predict well, but they are "
                "an ensemble and not the posterior: rely on held-out checks."
            )
            short = Cures.short
        else:
            stuck = "The coupled samplers slow down as ρ grows: use sampler='direct'."
            short = f"{Cures.short} Or use sampler='direct'."
        return Cures(short, stuck, "Use target_acceptance=0.95 (--set target_acceptance=0.95).")

    @cached_property
    def diagnosis(self) -> Diagnosis:
        found, rows = self.of_chains, self.observations
        if not self.n_draws:
            return found
        draws, learned = (
            self.stored_draws(),
            "noise" in self.parameters.learned and not rows.weighting,
        )
        left_out = (len(rows) - len(self.network.y)) * (self.chosen["repeats"] == "once")
        found = added(
            found,
            [*low_rho(self.network, draws["scalars"]), *self._reach_findings()],
            notes_on_repeats(rows.inputs, rows.y, left_out, learns_noise=learned),
        )
        if narrower := self.chosen.get("widened_from"):
            widths = f"from {counted(narrower, 'neuron')} to {self.chosen['n_neurons']}"
            note = f"The chains disagreed, so the network was widened {widths}, and started again."
            found = added(found, [], [note])
        if self.chosen["sampler"] == "mala":
            return added(found, [], ["mala is approximate: its error falls as inner_draws grows."])
        return found

    def _reach_findings(self) -> list[Finding]:
        if "variation" in self.parameters.learned:
            return []
        network, drawn = self.network, self.parameters.thinned(-(-self.record.draws // 25))
        rows, gain = spread_rows(len(network.y), 500), drawn["gain"]
        f = evaluate(
            network.activation, network.X[rows], drawn["weights"], drawn["variation"], gain
        )
        reach = network.variation * activate(network.activation, gain.max() * network.prior.reach)
        return short_reach(network, float(reach), f.mean(axis=(0, 1)), network.y[rows])

    def for_audit(self) -> AuditedFit:
        """Return what an audit needs to know of the fit."""
        settings, sampler = self.job.settings, self.chosen["sampler"]
        reflected = sampler == "gibbs" and settings.get("restrict") is None
        overrelaxation = settings["overrelaxation"] if reflected else 0.0
        return AuditedFit(self.network, sampler, overrelaxation, self.stored_draws())

    def summary(self) -> dict[str, Any]:
        names = ("family", "family_reason", "sampler", "sampler_reason", "n_neurons", "rho")
        found = {name: self.chosen[name] for name in names} | {"draws": self.record.draws}
        return found | (
            {"audit": self.audit.verdict, "audit_caution": self.audit.caution} if self.audit else {}
        )

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | ({"audit": self.audit} if self.audit else {})

    def header(self) -> dict[str, Any]:
        return super().header() | {"audit": self.audit and asdict(self.audit)}


def restore(
    tree: xr.DataTree, header: Settings, kind: type[NetworkPosterior] = NetworkPosterior
) -> NetworkPosterior:
    """Return the fit that was saved."""
    audit = header["audit"] and audit_from_dict(header["audit"])
    record = Record(**header["record"])
    return kind.restore(tree, header, family_named, record=record, audit=audit)
