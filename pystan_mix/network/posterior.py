"""A fitted network under any family: its draws, and what they predict."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from pystan_mix.chains import run
from pystan_mix.chains.posterior import ChainedPosterior, plan_of
from pystan_mix.core.choices import Choices
from pystan_mix.core.draws import ParameterDraws, arrays
from pystan_mix.core.family import Family
from pystan_mix.core.findings import Diagnosis, Finding, added
from pystan_mix.core.forecaster import Predictor
from pystan_mix.core.held_out import Folds
from pystan_mix.core.job import Settings
from pystan_mix.core.model import Model, Terms
from pystan_mix.core.model_posterior import as_components
from pystan_mix.core.posterior import saved_fields
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.convergence import Cures
from pystan_mix.diagnostics.leave_one_out import fold_forecasts
from pystan_mix.engine.chains import Plan
from pystan_mix.engine.record import Record
from pystan_mix.engine.sampler import Draws
from pystan_mix.network import stored
from pystan_mix.network.audit.measure import AuditedFit
from pystan_mix.network.audit.results import Audit, audit_from_dict
from pystan_mix.network.coupling.forward import draw_leading
from pystan_mix.network.coupling.reverse import INNER_DEPTH
from pystan_mix.network.folds import Fold, short_chains
from pystan_mix.network.limits import check_coupled, low_rho, short_reach
from pystan_mix.network.model import Network
from pystan_mix.network.neurons import activate
from pystan_mix.network.samplers.direct import Direct, affordable_depth
from pystan_mix.network.samplers.gibbs import Gibbs
from pystan_mix.network.samplers.mala import Mala
from pystan_mix.settings import stream
from pystan_mix.tables.repeats import first_of_each, notes_on_repeats
from pystan_mix.tables.rows import spread_rows
from pystan_mix.terms.catalogue import saved_terms, term_header
from pystan_mix.words import counted

_PREDICTION_DRAWS = 600  # as many effective draws as an automatic run aims for
_PREDICTION_NEURONS = 2**17  # draws × neurons, up to which the paper's model uses every draw
_SINGLE_SIGNAL = 1e4  # V over the noise, up to which rounding is a thousandth of the noise
_PATIENCE = 6  # budgets that a network of automatic width may take
_WIDENING = 4  # the factor by which it is widened, up to these two limits
WIDEST = 256
_MOST_WEIGHTS = 20_000
_SHARP = 0.1  # with less noise, over the sd of y, a wider network mixes no better and fits worse
_ENOUGH_SPARE = 0.75  # of the rows, for those in no fold to serve every fold
_WARMUP_SHARE = 0.35  # of the budget, for the direct sampler
_UNSEEN_STREAM = 2**31 + 10
_XI_STREAM = 2**31 + 30


@dataclass(frozen=True, kw_only=True)
class NetworkChoices(Choices):
    """What a network settles."""

    n_neurons: int
    prior_medians: list[float]
    gain_ceiling: float | None
    trend: bool
    merged_rows: bool  # whether each distinct row is taken once, with its count as a weight
    sampler: str
    sampler_reason: str
    rho: float | None = None  # the largest at any draw
    widened_from: int | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkPosterior(ChainedPosterior):
    """McDonald & Barron's network. `stored` says what its tree holds."""

    model_name = "network"
    title = "Bayesian neural network"

    chosen: NetworkChoices
    terms: Terms  # beside the network
    audit: Audit | None = None

    # The model.

    @property
    def nickname(self) -> str:
        return f"network of {self.chosen.n_neurons}"

    @property
    def model(self) -> Model:
        return self.network.model

    @cached_property
    def network(self) -> Network:
        """What the chains sample."""
        return self.network_on(self.observations)

    def network_on(self, rows: Rows) -> Network:
        """Return the same with other rows."""
        chosen = self.chosen
        settings = self.job.settings
        if chosen.merged_rows:
            rows = rows.merged(once=chosen.counts_copies_once)
        elif chosen.counts_copies_once:
            rows = rows.take(first_of_each(rows.regressors, rows.y))
        model = Model(self.family, self.target, self.terms, self.family.parameters)
        network = Network(
            self.X_of(np.clip(rows.inputs, -1, 1)),
            model.likelihood(rows),
            model.design(rows),
            n_neurons=chosen.n_neurons,
            activation=settings["activation"],
            variation=settings["variation"],
            gain=settings["gain"],
            # A classifier has neither of these arguments.
            noise="learn" if self.family.varying else settings.get("noise", "learn"),
            restrict=settings.get("restrict"),
            rho=settings["rho"],
            kernel=settings["kernel"],
            gain_ceiling=chosen.gain_ceiling,
            prior_medians=chosen.prior_medians,
            prior_log_sd=settings["prior_log_sd"],
            laplace=settings["prior"] == "laplace",
            relevance=settings["prior"] == "relevance",
            trend=chosen.trend,
            bent=True,
        )
        check_coupled(network, settings["sampler"])
        return network

    def X_of(self, inputs: np.ndarray) -> np.ndarray:
        """Return the paper's X: the intercept first, and the whole repeated (Remark 2)."""
        with_intercept = np.column_stack([np.ones(len(inputs)), inputs])
        return np.tile(with_intercept, self.job.settings["replicate"])

    # Its chains.

    def sampler(self) -> Any:
        settings = self.job.settings
        network = self.network
        acceptance = settings["target_acceptance"]
        trajectory = settings["trajectory"]
        depth = INNER_DEPTH if settings["max_depth"] == "auto" else settings["max_depth"]
        if self.chosen.sampler == "gibbs":
            return Gibbs(network, depth, acceptance, settings["overrelaxation"], trajectory)
        if self.chosen.sampler == "mala":
            return Mala(network, depth, acceptance, settings["inner_draws"])
        return self._direct_sampler()

    def _direct_sampler(self) -> Direct:
        settings = self.job.settings
        network = self.network
        acceptance = settings["target_acceptance"]
        trajectory = settings["trajectory"]
        depth = settings["max_depth"]
        if depth == "auto":
            depth = affordable_depth(network)
        plan = plan_of(self.job.current)
        work = _WARMUP_SHARE * plan.budget / plan.chains if plan.warmup == "auto" else math.inf
        return Direct(network, depth, acceptance, trajectory, work, rounds=plan.draws == "auto")

    @property
    def _is_automatic(self) -> bool:
        given = self.job.settings
        return given["n_neurons"] == given["max_time"] == self.job.current["max_time"] == "auto"

    def plan(self) -> Plan:
        return replace(super().plan(), patience=_PATIENCE if self._is_automatic else 1)

    def remedied(self) -> Self | None:
        """Widen. The more neurons there are, the less it matters where any one of them is."""
        chosen = self.chosen
        if not self._is_automatic or chosen.sampler != "direct" or self._is_sharp():
            return None
        wider = min(_WIDENING * chosen.n_neurons, WIDEST)
        n_weights = np.prod(self.network.shape) * wider / chosen.n_neurons
        if wider <= chosen.n_neurons or n_weights > _MOST_WEIGHTS:
            return None
        first_width = chosen.widened_from or chosen.n_neurons
        widened = replace(chosen, n_neurons=wider, widened_from=first_width)
        return replace(self, chosen=widened, record=Record(self.job.seed, 0, 0))

    def _is_sharp(self) -> bool:
        if self.family.noise_parameter is None:
            return False
        noise = np.median(self.family.noise_of(self.parameters.values))
        return bool(noise < _SHARP * self.network.y.std())

    def lengthened(self, settings: Settings) -> Self:
        lengths = {name: settings[name] for name in ("draws", "max_time", "effort")}
        return run.extend(self.with_job(current={**self.job.current, **lengths}), None)

    def draw_groups(self, draws: Draws) -> dict[str, xr.Dataset]:
        names = ["intercept", *self.encoder.output_names]
        copies = range(2, self.job.settings["replicate"] + 1)
        copied = [f"{name} (copy {copy})" for copy in copies for name in names]
        return stored.draw_groups(self.network, draws, names + copied)

    def no_draws(self, chains: int) -> Draws:
        return {
            "weights": np.empty((chains, 0, *self.network.shape)),
            "scalars": np.empty((chains, 0, len(self.network.centre))),
        }

    def stored_draws(self) -> Draws:
        network = self.network
        weights = self.parameters["weights"]
        scalars = stored.scalars_of(network, self.parameters)
        draws = {"weights": weights, "scalars": scalars, **arrays(self.tree, "sample_stats")}
        if self.n_draws and network.couples and "xi_leading" not in draws:
            # A saved file need not hold xi, since it can be drawn given the weights.
            rng = stream(self.job.seed, _XI_STREAM)
            draws["xi_leading"] = draw_leading(rng, network, weights, network.rho_at(scalars))
        return draws

    def with_groups(self, groups: dict[str, xr.Dataset], record: Record) -> Self:
        network = self.network
        fit = super().with_groups(groups, record)
        vars(fit)["network"] = network  # the rows are the same, and its guide is not cheap
        rho = None
        if network.couples:
            rho = float(network.rho_at(fit.stored_draws()["scalars"]).max(initial=0))
        fit = replace(fit, chosen=replace(fit.chosen, rho=rho), audit=None)  # it had fewer draws
        vars(fit)["network"] = network
        return fit

    @cached_property
    def parameters(self) -> ParameterDraws:
        centres = {each.name: each.centre for each in stored.named_scalars(self.network)}
        return ParameterDraws.from_tree(self.tree, centres)

    def identified(self) -> dict[str, np.ndarray]:
        """The trend is not: the network can take over any part of it."""
        identified = {
            parameter.name.replace("_", " "): self.parameters[parameter.name]
            for parameter in stored.named_scalars(self.network)
            if parameter.learned
        }
        if self.network.n_relevances:
            identified["relevances"] = self.parameters["relevance"][..., 1:]
        return identified

    # Its forecasts.

    def latent(self, rows: Rows, every: int = 1) -> np.ndarray:
        return self._latent(rows, self._drawn(every))

    def predictor(self) -> Predictor:
        network = self.network
        every = self.every(_PREDICTION_DRAWS)
        # A mixture of normals is cheap, so there the networks' own cost is what counts.
        is_small = self.n_draws * network.n_neurons <= _PREDICTION_NEURONS
        drawn = self._drawn(1 if network.is_paper_model and is_small else every)
        given = network.given(np.concatenate(drawn["scalars"]))
        precision: type = float
        if network.is_paper_model and not is_small:
            # Single precision is quicker, and among thinned draws its error is lost.
            variation = np.concatenate(drawn["scalars"])[:, 0]
            precision = np.float32 if (variation < _SINGLE_SIGNAL * given["noise"]).all() else float

        def predictor(rows: Rows) -> Predictive:
            return self.model.law(rows, as_components(self._latent(rows, drawn, precision)), given)

        return predictor

    def _drawn(self, every: int) -> Draws:
        """Return the "weights", the "scalars", and the "normals" of the terms' unseen parts."""
        drawn = self.parameters.thinned(every)
        chains, draws = self.parameters.shape
        # Draw by draw, so that lengthening the chains leaves the earlier ones as they were.
        shape = draws, chains, self.model.n_normals
        normals = stream(self.job.seed, _UNSEEN_STREAM).standard_normal(shape)
        return {
            "weights": np.ascontiguousarray(drawn["weights"]),
            "scalars": stored.scalars_of(self.network, drawn),
            "normals": normals[::every].swapaxes(0, 1),
        }

    def _latent(self, rows: Rows, drawn: Draws, precision: type = float) -> np.ndarray:
        network = self.network
        f = network.values(self.X_of(rows.inputs), drawn["weights"], drawn["scalars"], precision)
        f += network.terms_at(rows, drawn["scalars"], drawn["normals"])
        return f

    def held_out(self, rows: Rows, folds: Folds) -> tuple[Predictive, str] | None:
        reweighted = fold_forecasts(self, folds)
        if reweighted is not None:
            return reweighted, "PSIS-LOO"
        # Every sampler has the same posterior, and coupled refits beside terms would be slow.
        if self.chosen.sampler != "direct" and not self.model.has_stated_terms:
            return None
        how = "with short chains"
        splits = [(folds.training(fold), held) for fold, held in enumerate(folds.held)]
        # On a long table the rows in no fold are as many as a fold's own, and one run serves all.
        if len(folds.spare) >= _ENOUGH_SPARE * len(rows):
            how += " on the rows in no fold"
            splits = [(folds.spare, np.concatenate(folds.held))]
        tasks = [
            Fold(self.network_on(rows.take(train)), rows.take(held), self.X_of(rows.inputs[held]))
            for train, held in splits
        ]
        return folds.gather(short_chains(self.job, self._direct_sampler(), tasks, len(rows)), how)

    # What it says of itself.

    def cures(self) -> Cures:
        if self.chosen.sampler == "direct":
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
        if not self.n_draws:
            return self.of_chains
        chosen = self.chosen
        findings = [*low_rho(self.network, self.stored_draws()["scalars"]), *self._reach_findings()]
        rows = self.observations
        left_out = len(rows) - len(self.network.y) if chosen.counts_copies_once else 0
        learns_noise = self.model.learns_noise and not rows.weighting
        notes = notes_on_repeats(rows.regressors, rows.y, left_out, learns_noise=learns_noise)
        if chosen.widened_from:
            widths = f"from {counted(chosen.widened_from, 'neuron')} to {chosen.n_neurons}"
            notes.append(
                f"The chains disagreed, so the network was widened {widths}, and started again."
            )
        return added(self.of_chains, findings, notes)

    def _reach_findings(self) -> list[Finding]:
        """Notice a fixed variation that is too small. A trend or a link would make up for it."""
        network = self.network
        if not network.is_paper_model or network.priors["variation"].learned:
            return []
        drawn = self._drawn(-(-self.record.draws // 25))
        rows = spread_rows(len(network.y), 500)
        f = network.values(network.X[rows], drawn["weights"], drawn["scalars"])[0]
        farthest = drawn["scalars"][..., 1].max() * network.prior.reach
        reach = network.variation * activate(network.activation, farthest)
        return short_reach(network, float(reach), f.mean(axis=(0, 1)), network.y[rows])

    def for_audit(self) -> AuditedFit:
        """Return what an audit needs to know of the fit."""
        sampler = self.chosen.sampler
        reflects = sampler == "gibbs" and self.network.restrict is None
        overrelaxation = self.job.settings["overrelaxation"] if reflects else 0.0
        return AuditedFit(self.network, sampler, overrelaxation, self.stored_draws())

    def summary(self) -> dict[str, Any]:
        return super().summary() | {
            "audit": self.audit.verdict if self.audit else "not run",
            "audit_caution": self.audit.caution if self.audit else "",
            "sampler": self.chosen.sampler,
            "sampler_reason": self.chosen.sampler_reason,
            "n_neurons": self.chosen.n_neurons,
            "rho": self.chosen.rho,
            "draws": self.record.draws,
        }

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | ({"audit": self.audit} if self.audit else {})

    def header(self) -> dict[str, Any]:
        audit = self.audit and asdict(self.audit)
        return super().header() | term_header(self.terms) | {"audit": audit}


def restore(tree: xr.DataTree, header: Settings, family: Family) -> NetworkPosterior:
    """Return the fit that was saved."""
    return NetworkPosterior(
        **saved_fields(tree, header, family, NetworkChoices),
        record=Record(**header["record"]),
        terms=saved_terms(tree, header),
        audit=header["audit"] and audit_from_dict(header["audit"]),
    )
