"""A fitted Gaussian process under any family: by NUTS, in closed form, or by Laplace's method."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import xarray as xr

from pystan_mix.chains.posterior import CHECKED_ROWS, ChainedPosterior
from pystan_mix.core.choices import Choices
from pystan_mix.core.draws import ParameterDraws, arrays, draws_dataset
from pystan_mix.core.family import Family
from pystan_mix.core.findings import Calibration, Diagnosis, Finding, added, interrupted
from pystan_mix.core.forecaster import Predictor
from pystan_mix.core.held_out import Checked, Folds
from pystan_mix.core.job import Settings
from pystan_mix.core.model import Model
from pystan_mix.core.posterior import saved_fields
from pystan_mix.core.predictive import Predictive
from pystan_mix.core.priors import Parameter
from pystan_mix.core.rows import Rows
from pystan_mix.diagnostics.calibration import check_forecasts
from pystan_mix.diagnostics.leave_one_out import LEFT_OUT
from pystan_mix.engine.record import Record
from pystan_mix.engine.sampler import Draws
from pystan_mix.gp.on_rows import OnRows
from pystan_mix.gp.on_sums import OnSums
from pystan_mix.gp.settings import Arguments
from pystan_mix.gp.solver import Omitted, Solver
from pystan_mix.gp.specify import specification
from pystan_mix.gp.truncation import Truncation, remarks
from pystan_mix.settings import stream
from pystan_mix.solvers.nuts import Nuts
from pystan_mix.tables import Encoder
from pystan_mix.tables.repeats import notes_on_repeats
from pystan_mix.terms.catalogue import saved_terms, term_groups, term_header
from pystan_mix.words import counted, number

READ_ON = "Repeat the command with --resume, or fit again."
_AT_MODE = 0.3  # posterior sds, along the worst of all directions
_EXACT_STREAM = 2**31
_DIMS = {"coefficients": ("term",), "remainder": ("wave",), "length_scale": ("feature",)}


@dataclass(frozen=True, kw_only=True)
class GPChoices(Choices):
    """What a Gaussian process settles."""

    covariance: str = "squared_exponential"
    trend: bool = False
    neighbours: int = 0  # from which a prediction recovers what the terms omit
    log_evidence: float = 0.0  # at the point estimates, in the units of y
    sds_from_mode: float = 0.0  # at which Newton's method stopped
    length_rows: int = 0  # from which streamed length scales were learned
    rows_repeated: int = 0  # left out as copies
    rows_unread: int = 0  # above 0 only in the checkpoint of a pass that was interrupted


@dataclass(frozen=True, eq=False, kw_only=True)
class GPPosterior(ChainedPosterior):
    """Bhattacharya & Pati's truncated process. Its solver knows how its rows were taken in."""

    model_name = "gp"
    title = "Truncated Gaussian process"

    chosen: GPChoices
    solver: Solver

    @classmethod
    def without_draws(cls, solver: Solver, encoder: Encoder, **fields: Any) -> Self:
        """Return the fit that this solver holds, before anything is drawn."""
        groups = term_groups(solver.model.terms) | solver.datasets()
        groups |= solver.rows.datasets(encoder.output_names)
        return cls(
            family=solver.model.family,
            target=solver.model.target,
            encoder=encoder,
            solver=solver,
            tree=xr.DataTree.from_dict(groups),
            record=Record(fields["job"].seed, 0, 0),
            **fields,
        )

    def with_exact_draws(self, count: int) -> Self:
        """Return the fit with one chain of independent draws from the closed form."""
        rng = stream(self.job.seed, _EXACT_STREAM)
        draws = {name: each[None] for name, each in self.solver.exact_draws(rng, count).items()}
        draws["remainder"] = rng.standard_normal((1, count, self.model.n_normals))
        record = Record(self.job.seed, warmup=0, goal=count, draws=count, stopped="draws")
        return self.with_groups(self.draw_groups(draws), record)

    # What it is.

    @property
    def model(self) -> Model:
        return self.solver.model

    @cached_property
    def arguments(self) -> Arguments:
        return Arguments.of(self.job.settings)

    @property
    def nickname(self) -> str:
        if self.model.has_stated_terms and not self.encoder.width:
            return "stated terms"
        if self.is_linear:
            return "linear model"
        if self.chosen.covariance == "squared_exponential":
            return "Gaussian process"
        return f"{self.chosen.covariance} Gaussian process"

    @property
    def is_linear(self) -> bool:
        return self.chosen.covariance == "linear"

    @property
    def is_exact(self) -> bool:
        """Whether the posterior, given the point estimates, is normal."""
        return self.model.likelihood(self.observations).is_gaussian

    @property
    def has_chains(self) -> bool:
        return "sampler_state" in self.tree.children

    @property
    def finished(self) -> bool:
        return super().finished and not self.chosen.rows_unread

    @property
    def rows_used(self) -> int:
        return self.solver.rows_used

    @property
    def n_terms(self) -> int:
        return self.solver.expansion.width if self.solver.expansion else 0

    # Its draws.

    @property
    def monitored_rows(self) -> int:
        return self.solver.monitored_rows

    def sampler(self) -> Nuts:
        return self.solver.sampler()

    def draw_groups(self, draws: Draws) -> dict[str, xr.Dataset]:
        names = (*_DIMS, *self.model.priors.names)
        posterior = draws_dataset(
            {name: (_DIMS.get(name, ()), draws[name]) for name in names if name in draws}
        )
        if "length_scale" in draws:
            features = np.array(self.encoder.output_names, dtype=object)
            posterior = posterior.assign_coords(feature=features)
        statistics = {name: ((), values) for name, values in draws.items() if name not in names}
        if not statistics:
            return {"posterior": posterior}
        return {"posterior": posterior, "sample_stats": draws_dataset(statistics)}

    def no_draws(self, chains: int) -> Draws:
        return {"coefficients": np.empty((chains, 0, self.model.n_coefficients))}

    def stored_draws(self) -> Draws:
        return arrays(self.tree, "posterior") | arrays(self.tree, "sample_stats")

    @cached_property
    def parameters(self) -> ParameterDraws:
        return ParameterDraws.from_tree(self.tree, self.solver.estimates)

    def identified(self) -> dict[str, np.ndarray]:
        drawn = self.parameters
        words = {name: name.replace("_", " ") for name in self.model.priors.names}
        words["length_scale"] = "length scales"
        return {word: drawn[name] for name, word in words.items() if name in drawn.learned}

    # Its forecasts.

    @property
    def block_rows(self) -> int:
        predicts_from_draws = self.has_chains and (
            self.arguments.samples_lengths or not self.solver.sampled_first()
        )
        return 128 if predicts_from_draws else 512

    def latent(self, rows: Rows, every: int = 1) -> np.ndarray:
        return self.solver.latent(rows, self.parameters.thinned(every))

    def predictor(self) -> Predictor:
        return self.solver.predictor(self.parameters, has_chains=self.has_chains)

    def means(self, rows: Rows) -> np.ndarray:
        means = None if self.has_chains else self.solver.quick_means(rows)
        return super().means(rows) if means is None else means

    def left_out(self) -> Checked:
        checked = check_forecasts(*self.solver.left_out(), LEFT_OUT)
        if not self.chosen.rows_unread:
            return checked
        unread = Calibration(None, "The intervals cannot be checked until all rows are read.")
        return replace(checked, calibration=unread)

    def held_out(self, rows: Rows, folds: Folds) -> tuple[Predictive, str] | None:
        return self.solver.held_out(rows, folds, self.job.current["n_jobs"])

    # What it omits.

    @cached_property
    def omitted(self) -> Omitted:
        return self.solver.omitted(self.parameters)

    @property
    def truncation(self) -> Truncation:
        omitted = self.omitted
        return Truncation(self.n_terms, omitted.share, omitted.design_share, omitted.beside_noise)

    def omitted_by_term(self) -> np.ndarray:
        """Return the share of the prior's variance at some rows that each truncation omits."""
        if self.solver.expansion is None:
            return np.zeros(0)
        columns = self.solver.expansion.columns(self.observations.sample(CHECKED_ROWS))
        return 1 - np.cumsum(np.square(columns).mean(axis=0))

    def remarks(self) -> tuple[list[Finding], list[str]]:
        """Return the findings and the notes that the truncation deserves."""
        if not self.chosen.neighbours:
            return remarks(self.truncation, self.arguments)
        note = (
            f"{self.truncation} Each prediction recovers it from its {self.chosen.neighbours} "
            "nearest rows; what only further rows would tell of it is lost."
        )
        return [], [note]

    # What it says of itself.

    @cached_property
    def diagnosis(self) -> Diagnosis:
        chosen = self.chosen
        if chosen.rows_unread:
            cause = f"The run was interrupted with {chosen.rows_unread:,} rows unread."
            return interrupted(cause, READ_ON)
        diagnosis = self.of_chains if self.has_chains else self._of_newton()
        diagnosis = added(diagnosis, *self.remarks())
        rows = self.observations
        learns_noise = self.model.learns_noise and not rows.weighting
        notes = notes_on_repeats(
            rows.regressors, rows.y, chosen.rows_repeated, learns_noise=learns_noise
        )
        return added(diagnosis, [], notes)

    def _of_newton(self) -> Diagnosis:
        """Say whether the approximation is centred on the mode, which the climb may have missed."""
        distance = self.chosen.sds_from_mode
        if distance <= _AT_MODE:
            return Diagnosis(True, None, None)
        cause = (
            f"Newton's method stopped about {number(distance)} posterior sds short of the mode, so "
            "the approximation is not centred on it."
        )
        cure = "Use method='stan' (--set method=stan), or a simpler family or noise."
        finding = Finding("mode_not_found", "bad", cause, cure, {"sds": distance})
        return added(Diagnosis(False, None, None), [finding])

    @property
    def point_estimates(self) -> str:
        if self.has_chains or (self.is_exact and not self.model.priors.learned.any()):
            return ""
        return f"{self.method_in_words()} method='stan' samples the posterior itself."

    def method_in_words(self) -> str:
        terms = counted(self.n_terms, "term")
        if self.is_linear:
            terms = "a line"
        elif self.chosen.trend:
            terms += " and a line"
        if self.model.has_stated_terms:
            beside = f"{terms}, beside " if self.encoder.width else ""
            terms = f"{beside}the formula's terms"
        if not self.has_chains:
            how = "For want of a closed form, a Laplace approximation"
            if self.is_exact:
                how = "The closed form"
            if self.model.has_stated_terms:
                lengths = "" if self.is_linear else ", but for the length scales"
                return f"{how} on {terms}, averaged over whatever is learned{lengths}."
            return f"{how} on {terms}, at point estimates of whatever is learned."
        first = " and the ".join(self.solver.sampled_first())
        if first:
            return f"NUTS on the {first}, then the coefficients of {terms} given them."
        if not self.model.priors.learned.any():
            return f"NUTS on the coefficients of {terms}."
        return f"NUTS on the coefficients of {terms}, and on any scalars that are learned."

    def summary(self) -> dict[str, Any]:
        lengths = self.solver.length_scales[0].tolist()
        return super().summary() | {
            "covariance": self.chosen.covariance,
            "sampler": self.arguments.method,
            "sampler_reason": self.method_in_words(),
            "n_terms": self.n_terms,
            "truncation": asdict(self.truncation),
            "length_scale": dict(zip(self.encoder.output_names, lengths, strict=True)),
            **self._estimates(),
            "log_evidence": self.chosen.log_evidence,
            "draws": self.record.draws,
        }

    def attributes(self) -> dict[str, Any]:
        lengths = self.solver.length_scales
        return super().attributes() | {
            "n_terms": self.n_terms,
            "truncation": self.truncation,
            "length_scale": (lengths[0] if len(lengths) == 1 else lengths).copy(),
            **self._estimates(),
        }

    def _estimates(self) -> dict[str, float | None]:
        """Return the point estimates, with None for an amplitude or noise that it lacks."""
        estimates = self.solver.estimates
        noise = self.family.noise_of(estimates) if self.family.noise_parameter else None
        return {"amplitude": None, "noise": noise, **estimates}

    def header(self) -> dict[str, Any]:
        parameters = [asdict(parameter) for parameter in self.model.parameters]
        return super().header() | term_header(self.model.terms) | {"parameters": parameters}


def restore(tree: xr.DataTree, header: Settings, family: Family) -> GPPosterior:
    """Return the fit that was saved."""
    fields = saved_fields(tree, header, family, GPChoices)
    chosen = fields["chosen"]
    arguments = Arguments.of(fields["job"].settings)
    parameters = tuple(Parameter(**parameter) for parameter in header["parameters"])
    model = Model(family, fields["target"], saved_terms(tree, header), parameters)
    solver: Solver
    if "statistics" in tree.children:
        solver = OnSums.from_tree(
            tree, model, arguments=arguments, counts_copies_once=chosen.counts_copies_once
        )
    else:
        solver = OnRows.from_tree(
            tree,
            model,
            uses_neighbours=chosen.neighbours > 0,
            counts_copies_once=chosen.counts_copies_once,
            specify=partial(specification, arguments, model, fields["encoder"], chosen.trend),
        )
    return GPPosterior(**fields, solver=solver, record=Record(**header["record"]))
