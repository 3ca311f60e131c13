"""From a table to a Gaussian process that needs every row: any family, trend or weights."""

import numpy as np
import xarray as xr
from scipy import linalg

from pystan_mix.chains import run
from pystan_mix.core.job import Checkpoint, Job
from pystan_mix.core.likelihood import Likelihood
from pystan_mix.core.observations import Observations
from pystan_mix.core.posterior import learn_scaling
from pystan_mix.engine.build import kernel_program
from pystan_mix.engine.chains import Record
from pystan_mix.families.normal import NORMAL
from pystan_mix.gp.family_plan import wanted_for
from pystan_mix.gp.family_posterior import FamilyGPPosterior, mode_dataset
from pystan_mix.gp.family_sampler import remainders
from pystan_mix.gp.settings import EXACT_DRAWS, Model, check_magnitudes
from pystan_mix.latent.choice import Choice, counted_once
from pystan_mix.latent.forecasts import NEIGHBOURS
from pystan_mix.latent.learning import learn
from pystan_mix.settings import stream

_EXACT_STREAM = 2**31


def fit(
    job: Job, choice: Choice, table: Observations, checkpoint: Checkpoint | None
) -> FamilyGPPosterior:
    """Learn the length scales and find the mode; then sample, or draw from the approximation."""
    settings, model = job.settings, Model.of(job.settings)
    family = choice.alone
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
    check_magnitudes(counted.inputs, likelihood.y * (not family.positive))
    usual = (
        choice.density == NORMAL
        and rows.censored is None
        # A part of the rows that is weighted down would be shrunk as if it were that small.
        and rows.weighting != "sampling"
        and settings["covariance"] == "squared_exponential"
    )
    trend = not usual if settings["trend"] == "auto" else settings["trend"]
    if settings["covariance"] == "linear" and not trend:
        raise ValueError(
            "covariance='linear' is the trend alone, so trend=False leaves nothing. Leave it out."
        )
    wanted = wanted_for(settings, family, encoder, len(counted), trend)
    process = learn(likelihood, counted.inputs, wanted)
    features, laplace = process.features, process.fit

    logged = np.log(counted.y) - np.log(likelihood.y) if family.positive else 0
    units = np.sum(
        likelihood.weights * (np.log(target.spread) + logged) * (likelihood.censored == 0)
    )
    chosen = {
        "repeats": "once" if once else "keep",
        **choice.record(),
        "trend": trend,
    }
    chosen |= {
        "covariance": features.covariance,
        "neighbours": NEIGHBOURS * process.local,
        "capped_noise": process.capped,
        "sds_from_mode": float(np.nan_to_num(laplace.sds_from_mode, nan=1e300)),
        "log_evidence": laplace.log_evidence() - float(units),
    }
    groups = rows.datasets(encoder.output_names) | {
        "features": features.dataset(),
        "mode": mode_dataset(process),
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
