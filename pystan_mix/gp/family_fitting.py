"""From a table to a Gaussian process that needs every row: any family, trend or weights."""

import numpy as np
import xarray as xr
from scipy import linalg

from pystan_mix.chains import run
from pystan_mix.core.family import Family
from pystan_mix.core.job import Checkpoint, Job
from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.observations import Observations
from pystan_mix.core.posterior import learn_scaling
from pystan_mix.engine.build import kernel_program
from pystan_mix.engine.chains import Record
from pystan_mix.families.normal import NORMAL
from pystan_mix.gp.family_posterior import FamilyGPPosterior, mode_dataset
from pystan_mix.gp.family_sampler import remainders
from pystan_mix.gp.settings import EXACT_DRAWS, MAX_TERMS, Model, check_magnitudes
from pystan_mix.latent.choice import counted_once
from pystan_mix.latent.learning import Wanted, learn
from pystan_mix.settings import check_size, stream
from pystan_mix.theory.gp_rates import gp_rescaling

# Rows × coefficients. Stan reads them as text at each launch, and every gradient visits them all.
MAX_CELLS = {"exact": 1e8, "stan": 2e7}
# n_terms="auto" keeps within so many cells, and these bounds on the terms of all the functions.
_AUTO_CELLS = {"exact": 1e7, "stan": 1.5e6}
_AUTO_TERMS = {"exact": (200, 1500), "stan": (100, 500)}
_EXACT_STREAM = 2**31


def fit(
    job: Job, family: Family, why: str, table: Observations, checkpoint: Checkpoint | None
) -> FamilyGPPosterior:
    """Learn the length scales and find the mode; then sample, or draw from the approximation."""
    settings, model = job.settings, Model.of(job.settings)
    if model.samples_lengths:
        raise ValueError(
            "length_scale='sample' is only for the default normal model, without weights, "
            "censoring or a trend. Use length_scale='learn'."
        )
    encoder, target, rows = learn_scaling(job, table.labelled(), "box", family)
    model.check_table(len(rows), encoder.width)
    once = counted_once(job, family, rows)
    counted = rows.merged(once=once)
    likelihood = Likelihood.of(family, target, counted)
    check_magnitudes(counted.inputs, likelihood.y * (family.of_logarithm is None))
    usual = (
        family == NORMAL
        and rows.censored is None
        and settings["covariance"] == "squared_exponential"
    )
    trend = not usual if settings["trend"] == "auto" else settings["trend"]
    lengths = model.given_lengths(encoder)
    if model.smoothness is not None:
        rate = gp_rescaling(len(rows), model.smoothness, n_inputs=max(encoder.width, 1))
        lengths = np.full(encoder.width, 1 / (np.sqrt(2) * rate))
    most = _most_terms(model, len(counted), family, (1 + encoder.width) * trend)
    wanted = Wanted(
        settings["covariance"],
        trend,
        model.scale,
        lengths,
        model.amplitude,
        model.noise,
        most,
        model.n_terms != "auto",
    )
    features, laplace = learn(likelihood, counted.inputs, wanted)

    logged = np.log(counted.y) - np.log(likelihood.y) if family.of_logarithm else 0
    units = np.sum(
        likelihood.weights * (np.log(target.spread) + logged) * (likelihood.censored == 0)
    )
    chosen = {
        "repeats": "once" if once else "keep",
        "family": family.name,
        "family_reason": why,
        "trend": trend,
    }
    chosen |= {
        "covariance": features.covariance,
        "log_evidence": laplace.log_evidence() - float(units),
    }
    groups = rows.groups(encoder.output_names) | {
        "features": features.dataset(),
        "mode": mode_dataset(features, laplace),
    }
    if model.method == "stan":
        job = job.compiled(kernel_program("gp_family"))
    tree, record = xr.DataTree.from_dict(groups), Record(job.seed, 0, 0)
    found = FamilyGPPosterior(
        job, family, encoder, target, table.without_target, chosen, tree, record
    )
    if model.method == "stan":
        return run.start(found, checkpoint)
    rng, count = (
        stream(job.seed, _EXACT_STREAM),
        EXACT_DRAWS if settings["draws"] == "auto" else settings["draws"],
    )
    normals = rng.standard_normal((len(laplace.coefficients), count))
    offsets = linalg.solve_triangular(laplace.factor, normals, trans="T", lower=True).T
    waves = remainders(rng, count, family.outputs, encoder.width)
    draws = {"coefficients": (laplace.coefficients + offsets)[None], "remainder": waves[None]}
    return found.with_groups(
        found.draw_groups(draws), Record(job.seed, 0, count, count, stopped="draws")
    )


def _most_terms(model: Model, n_rows: int, family: Family, line: int) -> int:
    """Return how many terms each function may have, or refuse a fit that is too large."""
    functions, most = 1 if family.varying else family.outputs, model.n_terms
    if most == "auto":
        most = int(np.clip(_AUTO_CELLS[model.method] / n_rows, *_AUTO_TERMS[model.method]))
        most = max(int(most / np.sqrt(functions)), 30)
    width = min(most, n_rows) + line
    cure = "Lower n_terms, fit a sample of the rows, or use the network."
    check_size(
        f"{n_rows:,} distinct rows of {width:,} terms",
        n_rows * width,
        MAX_CELLS[model.method],
        cure,
    )
    what = f"The covariance of {family.outputs * width:,} coefficients"
    check_size(
        what, (family.outputs * width) ** 2, MAX_TERMS**2, "Lower n_terms, or use the network."
    )
    return most
